//go:build node && linux

package service_test

import (
	"io"
	"os/exec"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// copyPrograms copies this machine's Python, Node and shell into the folders main, node and shell, each under /bin.
const copyPrograms = `
import encodings.idna, http.server, os, re, shutil, ssl, subprocess, sys, urllib.request
def copy(root, programs, files):
    files |= set(re.findall(r"(/\S+) \(0x", subprocess.run(["ldd", *programs.values(), *files], capture_output=True, text=True).stdout))
    for source, target in [(path, path) for path in files] + [(path, "/bin/" + name) for name, path in programs.items()]:
        os.makedirs(os.path.dirname(root + target), exist_ok=True)
        shutil.copy2(source, root + target)
files = {getattr(module, name, None) or "" for module in list(sys.modules.values()) for name in ("__file__", "__cached__")}
copy("main", {"python3": sys.executable, "bash": shutil.which("bash")}, set(filter(os.path.isfile, files)))
os.makedirs("main" + os.path.dirname(os.__file__) + "/lib-dynload", exist_ok=True)
copy("shell", {"bash": shutil.which("bash")}, set())
copy("node", {"node": shutil.which("node")}, set())
print(sys.base_prefix, end="")
`

// Python first uses OpenSSL on a thread, and Node on its first, so that each kind of heap is searched.
const (
	pythonServer = `
import ssl, urllib.request, threading
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = urllib.request.urlopen("http://127.0.0.1:8081").read() + b" " + ssl.RAND_bytes(16).hex().encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)
server = threading.Thread(target=HTTPServer(("", 8080), Handler).serve_forever)
server.start()
server.join()
`
	nodeServer = `require("http").createServer((_, out) => out.end(require("crypto").randomBytes(16).toString("hex"))).listen(8081, "127.0.0.1")`
)

func testCopiesReseed(r rig) {
	copying := exec.CommandContext(r.Context(), "python3", "-I", "-S", "-c", copyPrograms)
	copying.Dir, copying.Stderr = r.TempDir(), r.Output()
	home, err := copying.Output()
	r.Must(err)
	folder := func(name string) func(io.Writer) error {
		return func(w io.Writer) error { return rootfs.Write(w, copying.Dir+"/"+name) }
	}
	t := agent("interpreters")
	t.Command, t.Env, t.Ready.Path = []string{"python3", "-S", "-c", pythonServer}, map[string]string{"PYTHONHOME": string(home)}, "/"
	t.AfterCopy = []string{"bash", "-c", "echo $(</run/allot/name) >>/copies"}
	// Node's program is larger than this, and must not count.
	limits := sandbox.ContainerLimits{Memory: resource.MustParse("80Mi")}
	t.Containers = []sandbox.Container{{Name: "node", Command: []string{"node", "-e", nodeServer}, Port: 8081, User: "1000", Limits: limits}}
	t.Limits.Memory = resource.MustParse("256Mi")
	_, err = r.Ada.RequestTemplate(r.Context(), sandbox.TemplateRequest{Template: t}, client.Roots{"": folder("main"), "node": folder("node")})
	r.Must(err)

	seen := map[string]string{}
	draw := func(name string) {
		text, err := r.Try(name, "/")
		r.Must(err)
		words := strings.Fields(text + " " + r.readIn(r.Ada.Guest(name), guest.GenerationFile))
		for i, what := range []string{"Node's bytes", "Python's bytes", "the generation"} {
			if other := seen[words[i]]; other != "" {
				r.Errorf("%s and %s both have %s as %s", other, name, words[i], what)
			}
			seen[words[i]] = name
		}
	}
	r.create("interpreters", "a")
	r.create("interpreters", "b")
	draw("a")
	draw("b")
	r.forkA("c")
	r.forkA("d")
	draw("c")
	draw("d")
	r.Suspend("c", sandbox.Local)
	r.expectFile("c", "/copies", "a\nc\n")

	// A shell waits for input, and a command with no port may end.
	for name, command := range map[string][]string{"shell": {"bash"}, "done": {"bash", "-c", "true"}} {
		t := agent(name)
		t.Command, t.Port = command, 0
		_, err := r.Ada.CreateTemplate(r.Context(), t, folder("shell"))
		r.Must(err)
		r.create(name, name)
		var out strings.Builder
		count := guest.Process{Command: []string{"bash", "-c", `n=0; for p in /proc/[0-9]*; do n=$((n+1)); done; echo $n`}}
		_, err = r.Ada.Exec(r.Context(), name, guest.Exec{Process: count}, &out, &out)
		if stayed := out.String() != "2\n"; err != nil || name == "shell" && !stayed || r.Get(name).Losses > 0 {
			r.Fatalf("%s has %q processes, and is %+v: %v", name, &out, r.Get(name), err)
		}
	}
}
