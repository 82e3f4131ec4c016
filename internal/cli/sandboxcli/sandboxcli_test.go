package sandboxcli

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func TestStoppingTheServiceAsItStartsIsNoFailure(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("ALLOT_SANDBOX_RECORDS", "")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	args := strings.Fields("serve --worker=false --dir state --listen 127.0.0.1:0 --listen-workers 127.0.0.1:0")
	var stderr strings.Builder
	if status := run(stopped, args, nil, io.Discard, &stderr); status != 0 {
		t.Errorf("it exits with %d: %s", status, stderr.String())
	}
}

func TestSandboxCommands(t *testing.T) {
	r := sandboxtest.Start(t, sandboxtest.Options{})
	r.Worker("one", "", 8)
	t.Setenv("ALLOT_SANDBOX_URL", r.Ada.URL)
	t.Setenv("ALLOT_SANDBOX_TOKEN", r.Ada.Token+"\n")
	t.Chdir(t.TempDir())
	r.Must(os.Mkdir("root", 0o755))
	r.Must(os.WriteFile("kept", []byte("kept"), 0o644))
	const template = "\ufeffname: counter\r\nroot: root\r\nport: 80\r\nlimits: {memory: 128Mi}\r\nidle: {pause: 1h}\r\n"
	for _, step := range []struct{ args, stdin, want string }{
		{"template create -f -", template, "counter created"},
		{"template create -f -", template, `the template "counter" exists already`},
		{"template create -f -", "name: a\nprot: 80", `unknown field "prot"`},
		{"template create -f -", "name: a\nroot: absent", "absent: no such file"},
		{"template create -f -", "name: caf\xe9", "-: line 1, column 10: not valid text"},
		{"template get", "", "counter gvisor default 1 128Mi 0 -"},
		{"create counter a --count 2 --start", "", "a-1 counter running one 0"},
		{"request a-0 /count", "", "1"},
		{"fork a-0 b -o json", "", `"state": "local"`},
		{"request b count", "", "2"},
		{"request a-0 /echo -d -", "data", `POST /echo "" data`},
		{"exec b -- anything", "", "hi"},
		{"exec b --container db -- anything", "", `the template counter has no helper container "db"`},
		{"logs b -c db", "", "no helper container"},
		{"cp -c db b:/file kept", "", "no helper container"},
		{"suspend b absent --to stored", "", `b suspended allot: absent: there is no sandbox "absent"`},
		{"list -o wide", "", "b counter stored - 0"},
		{"cp absent:/file kept", "", "there is no sandbox"},
		{"cp kept other", "", "exactly one"},
		{"create counter c -e KEY=a,b --metadata user=ada --lifetime 1000h --on-expiry suspend", "", "c counter stored"},
		{"list --metadata user=ada -o wide", "", "- suspend in 41d user=ada"},
		{"expire c --max-unused 2h", "", "c changed"},
		{"get c -o wide", "", "- delete if unused for 120m user=ada"},
		{"expire c", "", "or else --never"},
		{"expire c --lifetime 0", "", "not a positive duration"},
		{"create counter d -e KEY", "", `--env: "KEY" is not NAME=VALUE`},
		{"quota", "", "sandboxes 4 10000 templates 1 100"},
		{"delete c a-0 a-1 b", "", "b deleted"},
		{"template delete counter", "", "counter deleted"},
	} {
		var output strings.Builder
		run(t.Context(), strings.Fields(step.args), strings.NewReader(step.stdin), &output, &output)
		if got := strings.Join(strings.Fields(output.String()), " "); !strings.Contains(got, step.want) {
			t.Errorf("%s gives %q, want %q", step.args, got, step.want)
		}
	}
	if text, _ := os.ReadFile("kept"); string(text) != "kept" {
		t.Errorf("a failed copy left %q", text)
	}
}
