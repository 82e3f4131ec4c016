package sandboxcli

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"allot.sh/allot/internal/cli"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

// TestMain lets the test binary be either program, by the name under which it is run.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "allot", "kubectl-allot", "kubectl_complete-allot":
		os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	case "allot-sandbox", "kubectl-allot-sandbox":
		os.Exit(Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	m.Run()
}

// installation is an unpacked archive, and the only folder on PATH, with links to the archive's allot.
type installation struct {
	*testing.T
	archive, onPath string
}

func install(t *testing.T) installation {
	in := installation{T: t, archive: t.TempDir(), onPath: t.TempDir()}
	self, err := os.Executable()
	in.must(err)
	program, err := os.ReadFile(self)
	in.must(err)
	allot := filepath.Join(in.archive, "allot")
	in.must(os.WriteFile(allot, program, 0o700))
	in.must(os.Symlink(self, filepath.Join(in.archive, "allot-sandbox")))
	for _, name := range []string{"allot", "kubectl-allot", "kubectl_complete-allot"} {
		in.must(os.Symlink(allot, filepath.Join(in.onPath, name)))
	}
	t.Setenv("PATH", in.onPath)
	return in
}

func (in installation) must(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

// command splits a line at each space, so that one at its end gives the empty word that a shell completes.
func (in installation) command(line string) *exec.Cmd {
	words := strings.Split(line, " ")
	return exec.CommandContext(in.Context(), words[0], words[1:]...)
}

func (in installation) expect(line, stdin string, wantStatus int, want string) {
	in.Helper()
	cmd := in.command(line)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantStatus || !strings.Contains(string(output), want) {
		in.Errorf("%q gave %v, want status %d and %q in:\n%s", line, err, wantStatus, want, output)
	}
}

func TestHelpAndCompletionReachTheSandboxProgram(t *testing.T) {
	in := install(t)
	for line, want := range map[string]string{
		"allot --help":                            "\n  sandbox ",
		"allot sandbox":                           "  allot sandbox [command]",
		"allot sandbox cp --help":                 "  allot sandbox cp FROM TO",
		"allot help sandbox":                      "  allot sandbox [command]",
		"allot help sandbox template create":      "  allot sandbox template create -f FILE",
		"kubectl-allot sandbox cp -h":             "  kubectl allot sandbox cp FROM TO",
		"allot __complete sandbox":                "sandbox\tRun many idle agents",
		"allot __complete sandbox fo":             "fork\tCopy a sandbox",
		"allot __complete help sandbox fo":        "fork\tCopy a sandbox",
		"allot __completeNoDesc sandbox get -o ":  "table\nwide\njson\nyaml\n",
		"kubectl_complete-allot sandbox cre":      "create\tCreate sandboxes",
		"allot __complete submit sandbox --gpu-m": "--gpu-memory\t",
	} {
		in.expect(line, "", 0, want)
	}
	in.expect("allot sandbox frok", "", 1, `allot: unknown command "frok" for "allot sandbox"`)
}

func TestStreamsAndSignalsReachTheSandboxProgram(t *testing.T) {
	r := sandboxtest.Start(t, sandboxtest.Options{})
	t.Setenv("ALLOT_SANDBOX_URL", r.Ada.URL)
	t.Setenv("ALLOT_SANDBOX_TOKEN", r.Ada.Token)
	t.Setenv("ALLOT_SANDBOX_RECORDS", "")
	in := install(t)
	in.expect("allot sandbox get -o json", "", 0, `"items"`)
	in.expect("allot sandbox template create -f -", "prot: 80", 1, `unknown field "prot"`)

	t.Chdir(t.TempDir())
	serve := in.command("allot sandbox serve --worker=false --dir state --listen 127.0.0.1:0 --listen-workers 127.0.0.1:0")
	log, err := serve.StderrPipe()
	in.must(err)
	in.must(serve.Start())
	first, err := bufio.NewReader(log).ReadString('\n')
	in.must(err)
	in.must(serve.Process.Signal(syscall.SIGTERM))
	rest, _ := io.ReadAll(log)
	if err := serve.Wait(); err != nil {
		t.Errorf("after SIGTERM the service ended with %v:\n%s%s", err, first, rest)
	}
}

func TestTheSandboxProgramMayBeOnPathOrMissing(t *testing.T) {
	in := install(t)
	in.must(os.Rename(filepath.Join(in.archive, "allot-sandbox"), filepath.Join(in.onPath, "allot-sandbox")))
	in.expect("allot sandbox cp --help", "", 0, "  allot sandbox cp FROM TO")

	in.must(os.Remove(filepath.Join(in.onPath, "allot-sandbox")))
	const advice = "allot-sandbox, which is neither beside allot nor on the PATH: run `make install`"
	in.expect("allot sandbox get", "", 1, advice)
	in.expect("allot help sandbox", "", 1, advice)
	in.expect("allot --help", "", 0, "\n  sandbox ")
}
