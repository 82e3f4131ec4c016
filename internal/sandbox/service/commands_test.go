//go:build node && linux

package service_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func TestCommandsAndFiles(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	w := r.worker("one", 8, "")
	r.defineBusyBox("busybox", time.Hour)
	r.Must(failureOf(r.Ada.Create(r.Context(), sandbox.Creation{Name: "a", Template: "busybox", Env: map[string]string{"SECRET": "d", "WORD": "open"}})))
	r.run("a process has input, signals and an end", testProcessLife)
	r.run("output that nobody reads is bounded", testUnreadOutput)
	r.run("a terminal", testTerminal)
	r.run("the guest cannot be killed", testStrayKills)
	r.run("what a user left in the background is activity", testActivity)
	r.run("files", testFileCalls)
	r.run("watches", testWatches)
	r.run("the CLI runs commands", testCLICommands)
	r.run("the CLI at a terminal", testCLITerminal)
	r.run("the CLI copies folders", testCLICopies)
	r.run("only those who ask get 100 Continue", testContinue)
	r.run("a command outlives its connection", func(r rig) { testCuts(r, w) })
}

// defineBusyBox makes a template with a shell, whose command leaves a daemon behind.
func (r rig) defineBusyBox(name string, pause time.Duration) {
	root := r.TempDir()
	busybox, err := exec.LookPath("busybox")
	r.Must(errors.Join(err, os.Chmod(root, 0o755), os.Mkdir(root+"/bin", 0o755), os.Mkdir(root+"/etc", 0o755), rootfs.Copy(busybox, root+"/bin/busybox"),
		os.WriteFile(root+"/etc/passwd", []byte("root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/home/ada:/bin/sh\n"), 0o644)))
	for program := range strings.FieldsSeq("sh cat seq sleep stty setsid env head mkdir mv rm chmod ln tty md5sum yes stat") {
		r.Must(os.Symlink("busybox", filepath.Join(root, "bin", program)))
	}
	t := sandboxtest.Template(name)
	t.Idle.Pause = sandbox.Duration(pause)
	t.Port, t.Command, t.Ready.Command = 0, shellCommand("setsid sleep 9999 &").Command, shellCommand("sleep 9999 &").Command
	_, err = r.Ada.CreateTemplate(r.Context(), t, func(w io.Writer) error { return rootfs.Write(w, root) })
	r.Must(err)
}

func shellCommand(script string) guest.Exec {
	return guest.Exec{Process: guest.Process{Command: []string{"sh", "-c", script}}}
}

// expectScript runs a script in the sandbox a.
func (r rig) expectScript(script, want string) {
	r.Helper()
	var got strings.Builder
	if code, err := r.Ada.Exec(r.Context(), "a", shellCommand(script), &got, &got); err != nil || code != 0 || got.String() != want {
		r.Fatalf("%s gives the status %d and %q, want %q: %v", script, code, &got, want, err)
	}
}

func (r rig) startProcess(e guest.Exec) guest.Status {
	r.Helper()
	p, err := r.Ada.Guest("a").Start(r.Context(), e)
	r.Must(err)
	return p
}

// transcript is output that a test waits for.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (r rig) awaitText(t *transcript, want string) {
	r.Helper()
	defer func() {
		if r.Failed() {
			r.Logf("the output is %q", t)
		}
	}()
	r.Until("the output has "+want, func() bool { return strings.Contains(t.String(), want) })
}

// meanwhile runs a function in the background, and returns one that waits for it.
func meanwhile(do func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return func() error { return <-result }
}

func exitsWith(want int) func(int, error) error {
	return func(code int, err error) error {
		if err == nil && code != want {
			return fmt.Errorf("the exit code is %d, want %d", code, want)
		}
		return err
	}
}

func testProcessLife(r rig) {
	ctx, g := r.Context(), r.Ada.Guest("a")
	e := shellCommand("cat; echo $WORD$SECRET >&2; sleep 9999")
	e.Env, e.Tag, e.Stdin, e.OpenStdin = map[string]string{"WORD": "close"}, "mine", []byte("one "), true
	p := r.startProcess(e)
	if all, err := g.Processes(ctx); err != nil || len(all) != 1 || all[0].Tag != "mine" || !maps.Equal(all[0].Env, e.Env) || all[0].ExitCode != nil {
		r.Fatalf("the processes are %+v: %v", all, err)
	}
	for range 2 {
		response, err := r.Ada.Do(ctx, http.MethodPost, "/v1/sandboxes/a/processes/"+p.ID+"/input?piece=same", nil, strings.NewReader("two "))
		r.Must(err)
		r.Must(errors.Join(fault.Of(response), response.Body.Close()))
	}
	r.Must(g.Input(ctx, fmt.Sprint(p.PID), []byte("three")))
	// The two streams are pipes with no order between them, so stderr may begin only once stdout has been read.
	r.Until("it has echoed its input", func() bool {
		p, err := g.Process(ctx, p.ID)
		return err == nil && p.Output == int64(len("one two three"))
	})
	r.Must(g.CloseInput(ctx, p.ID))
	r.Refused(g.Input(ctx, p.ID, []byte("four")), fault.Conflict, "no more input")
	r.Refused(g.Resize(ctx, p.ID, guest.Size{}), fault.Invalid, "no terminal")
	r.Refused(g.Signal(ctx, p.ID, -1), fault.Invalid, "from 1 to 64")
	var stdout, stderr transcript
	ended := meanwhile(func() error { return exitsWith(143)(g.Attach(ctx, p.ID, 4, client.Print(&stdout, &stderr))) })
	r.awaitText(&stderr, "closed\n")
	r.Must(g.Signal(ctx, p.ID, 15))
	r.Must(ended())
	if p, err := g.Process(ctx, p.ID); err != nil || *p.ExitCode != 143 || p.Signal != 15 || stdout.String() != "two three" {
		r.Fatalf("it is %+v, and wrote %q: %v", p, &stdout, err)
	}
	r.Refused(g.Signal(ctx, p.ID, 9), fault.Conflict, "has ended")
	_, err := g.Attach(ctx, p.ID, 999, nil)
	r.Refused(err, fault.Conflict, "past the 20 bytes")
	_, err = g.Attach(ctx, "absent", 0, nil)
	r.Refused(err, fault.NotFound, "no process")
}

func testUnreadOutput(r rig) {
	g, p := r.Ada.Guest("a"), r.startProcess(shellCommand("head -c 3000000 /dev/zero"))
	r.Until("it has ended", func() bool { p, err := g.Process(r.Context(), p.ID); return err == nil && p.ExitCode != nil })
	var stdout, stderr strings.Builder
	r.Must(exitsWith(0)(g.Attach(r.Context(), p.ID, 0, client.Print(&stdout, &stderr))))
	if stdout.Len() != guest.MaxOutput || !strings.Contains(stderr.String(), fmt.Sprint(3000000-guest.MaxOutput, " bytes of output were dropped")) {
		r.Fatalf("got %d bytes and %q", stdout.Len(), &stderr)
	}
	// A caller with no name sends no receipts, and gets only the lines that it always has.
	response, err := r.Ada.Do(r.Context(), http.MethodPost, "/v1/sandboxes/a/exec", nil, strings.NewReader(`{"command": ["head", "-c", "3000000", "/dev/zero"]}`))
	r.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if lines := bytes.Count(text, []byte("\n")); err != nil || bytes.Count(text, []byte(`{"stdout":`)) != lines-1 || !bytes.HasSuffix(text, []byte(`"offset":3000000}`+"\n"+`{"exitCode":0}`+"\n")) {
		r.Fatalf("the answer ends with %q: %v", text[max(0, len(text)-80):], err)
	}
}

func testTerminal(r rig) {
	ctx, g := r.Context(), r.Ada.Guest("a")
	e := shellCommand("tty; stty size; read line; stty size; echo got $line >&2; cat; echo waiting; exec cat")
	e.Terminal, e.User = &guest.Size{Rows: 30, Columns: 100}, "ada"
	p := r.startProcess(e)
	var screen transcript
	ended := meanwhile(func() error { return exitsWith(130)(g.Attach(ctx, p.ID, 0, client.Print(&screen, io.Discard))) })
	r.awaitText(&screen, "/dev/pts/0\r\n30 100\r\n")
	r.Must(failureOf(r.Ada.Suspend(ctx, "a", sandbox.Local))) // the reader wakes it at once
	r.Must(errors.Join(g.Resize(ctx, p.ID, guest.Size{Rows: 40, Columns: 120}), g.Input(ctx, p.ID, []byte("word\r"))))
	r.awaitText(&screen, "40 120\r\ngot word\r\n")
	r.Must(g.CloseInput(ctx, p.ID))
	r.awaitText(&screen, "waiting")
	r.Must(g.Input(ctx, p.ID, []byte("again\r")))
	r.awaitText(&screen, "again\r\nagain\r\n")
	r.Must(g.Input(ctx, p.ID, []byte{3}))
	r.Must(ended())
}

func testStrayKills(r rig) {
	r.create("busybox", "b")
	script := "for signal in $(seq 64); do kill -$signal 1; done; kill -9 -1; echo alive"
	for _, script := range []string{script, "echo alive"} {
		var got strings.Builder
		if _, err := r.Ada.Exec(r.Context(), "b", shellCommand(script), &got, &got); err != nil || got.String() != "alive\n" {
			r.Fatalf("%s gives %q: %v", script, &got, err)
		}
	}
}

// The template's own daemons run all along, and must not keep the sandbox awake.
func testActivity(r rig) {
	r.defineBusyBox("drowsy", 100*time.Millisecond)
	r.create("drowsy", "b")
	e := shellCommand(`setsid env -i /bin/sh -c "/bin/sleep 2; echo finished > /work" >/dev/null 2>&1 &`)
	r.Must(exitsWith(0)(r.Ada.Exec(r.Context(), "b", e, io.Discard, io.Discard)))
	r.Must(failureOf(r.Ada.Resume(r.Context(), "b"))) // so that its record tells of no earlier pause
	r.Until("it has stepped down", func() bool { return r.Get("b").State != sandbox.Running })
	r.expectFile("b", "/work", "finished\n")
}

func testContinue(r rig) {
	const script = `
		const url = process.env.URL + "/v1/sandboxes/a", headers = {Authorization: "Bearer " + process.env.TOKEN};
		const call = async (method, path, body) => (await fetch(url + path, {method, headers, body})).text();
		await call("PUT", "/files?path=/sent", "by node");
		process.stdout.write(await call("POST", "/exec", JSON.stringify({command: ["cat", "/sent"]})));`
	r.Suspend("a", sandbox.Local)
	node := exec.CommandContext(r.Context(), "node", "--input-type=module", "-e", script)
	node.Env = append(os.Environ(), "URL="+r.Ada.URL, "TOKEN="+r.Ada.Token)
	if got, err := node.CombinedOutput(); err != nil || !bytes.Contains(got, []byte(`{"stdout":"Ynkgbm9kZQ==",`)) {
		r.Fatalf("node gives %s: %v", got, err)
	}
	conn, err := new(net.Dialer).DialContext(r.Context(), "tcp", strings.TrimPrefix(r.Ada.URL, "http://"))
	r.Must(err)
	defer func() { _ = conn.Close() }()
	fmt.Fprintf(conn, "PUT /v1/sandboxes/a/files?path=/sent HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n", r.Ada.Token)
	answers := bufio.NewReader(conn)
	for _, step := range []struct {
		send string
		want int
	}{{"", http.StatusContinue}, {"hi", http.StatusNoContent}} {
		fmt.Fprint(conn, step.send)
		response, err := http.ReadResponse(answers, nil)
		r.Must(err)
		if response.Body.Close(); response.StatusCode != step.want {
			r.Fatalf("got %s, want %d", response.Status, step.want)
		}
	}
}

// testCuts copies far more than a guest keeps through cat, with a reader that stands still during each cut.
func testCuts(r rig, w process) {
	ctx, g := r.Context(), r.Ada.Guest("a")
	gone, leave := context.WithCancel(ctx)
	var id string
	e := shellCommand("read line; exit $line")
	e.OpenStdin = true
	_, _ = g.Exec(gone, e, func(e guest.Event) error { id = e.Process.ID; leave(); return nil })

	var sent []byte
	for i := range 900_000 {
		sent = fmt.Appendln(sent, i)
	}
	cuts := []func() error{
		func() error {
			_, err := r.Ada.Create(ctx, sandbox.Creation{Name: "fork", From: "a"})
			return err
		},
		func() error { _, err := r.Ada.Suspend(ctx, "a", sandbox.Stored); return err },
		func() error {
			err := w.stop()
			r.StopGateway()
			r.StartGateway()
			r.Cleanup(r.StopGateway)
			r.worker("two", 8, "")
			return err
		},
	}
	var got []byte
	var fed func() error
	r.Must(exitsWith(0)(g.Exec(ctx, guest.Exec{Process: guest.Process{Command: []string{"cat"}}, OpenStdin: true}, func(e guest.Event) error {
		if e.Process != nil {
			fed = meanwhile(func() error { return errors.Join(g.Input(ctx, e.Process.ID, sent), g.CloseInput(ctx, e.Process.ID)) })
		}
		if got = append(got, e.Stdout...); len(cuts) == 0 || len(got) < (4-len(cuts))*1_200_000 {
			return nil
		}
		defer func() { cuts = cuts[1:] }()
		return cuts[0]()
	})))
	if err := fed(); err != nil || !slices.Equal(got, sent) {
		r.Fatalf("got %d bytes for %d, or other ones: %v", len(got), len(sent), err)
	}
	for name, code := range map[string]int{"a": 5, "fork": 6} {
		r.Must(r.Ada.Guest(name).Input(ctx, id, fmt.Appendln(nil, code)))
		r.Must(exitsWith(code)(r.Ada.Guest(name).Attach(ctx, id, guest.End, client.Print(io.Discard, io.Discard))))
	}
}
