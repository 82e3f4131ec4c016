# Copies this interpreter, and what the workload imports, beneath a folder. Prints the interpreter's path.
import encodings.idna, http.server, os, re, shutil, subprocess, sys

root, python = sys.argv[1], os.path.realpath(sys.executable)
files = {python}
for module in list(sys.modules.values()):
    files |= {getattr(module, name, None) or "" for name in ("__file__", "__cached__")}
files = {path for path in files if os.path.isfile(path)}
programs = [path for path in files if path == python or path.endswith(".so")]
files |= set(re.findall(r"(/\S+) \(0x", subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout))
for path in files:
    os.makedirs(root + os.path.dirname(path), exist_ok=True)
    shutil.copy2(path, root + path)
os.makedirs(root + os.path.dirname(os.__file__) + "/lib-dynload", exist_ok=True)
print(python)
