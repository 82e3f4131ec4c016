//go:build node && linux

package service_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

// replaceRunsc has the workers that start from now on use a runsc with other bytes.
func (r rig) replaceRunsc(change func(program []byte) []byte) {
	path, err := exec.LookPath("runsc")
	r.Must(err)
	program, err := os.ReadFile(path)
	r.Must(cmp.Or(err, os.Remove(filepath.Join(r.Dir, "runsc")), os.WriteFile(filepath.Join(r.Dir, "runsc"), change(program), 0o755)))
}

func rebuilt(program []byte) []byte { return append(program, 0) }

// anotherVersion makes a runsc that refuses the memory which the first one saved.
func anotherVersion(program []byte) []byte {
	return bytes.ReplaceAll(program, []byte("VERSION_MISSING"), []byte("VERSION_ANOTHER"))
}

func TestUpgradeOfRunsc(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	w := r.worker("one", 4, "")
	r.define(agent("agent"))
	r.Create("agent", "a", "unused")
	r.work("a")

	t.Log("a rebuilt runsc keeps the memory")
	r.Must(w.stop())
	r.replaceRunsc(rebuilt)
	w = r.worker("two", 4, "")
	r.count("a", 2)

	t.Log("while a worker can restore the memory, the sandbox goes there")
	r.replaceRunsc(anotherVersion)
	r.worker("three", 4, "")
	r.Suspend("a", sandbox.Stored)
	r.count("a", 3)

	t.Log("a runsc that cannot keeps the files, and says so")
	r.Must(w.stop())
	r.Lost("a", "booted afresh. Its files are kept")
	r.Expect("a", "/count", "1 4")
	r.expectWork("a")
	r.Suspend("a", sandbox.Stored)
	r.Expect("a", "/count", "2 5")

	t.Log("the template still makes sandboxes")
	r.count("unused", 1)
	r.begin("agent", "new")
	r.Suspend("new", sandbox.Stored)
	r.count("new", 2)
}

// release is the commit whose stored sandboxes must open.
const release = "d100473"

// buildRelease puts that commit's service and guest in a folder, unless this is no clone with its history.
func buildRelease(dir string) error {
	if exec.CommandContext(context.Background(), "git", "cat-file", "-e", release).Run() != nil {
		return nil
	}
	const script = `set -e
		source=$0/source && mkdir -p "$source"
		git -C ../../.. archive "$1" go.mod go.sum api internal cmd/allot-shim | tar -x -C "$source"
		cp -R testdata/release "$source/cmd" && cd "$source"
		go build -ldflags=-s -o .. ./cmd/release && CGO_ENABLED=0 go build -ldflags=-s -o .. ./cmd/allot-shim`
	if output, err := exec.CommandContext(context.Background(), "sh", "-c", script, dir, release).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w: %s", release, err, output)
	}
	return nil
}

// serveRelease runs the release on a folder while a function uses it, and then stops it as Ctrl-C would.
func serveRelease(t *testing.T, dir string, use func(r rig)) {
	program := filepath.Join(os.Getenv(programsVariable), release, "release")
	if _, err := os.Stat(program); err != nil {
		t.Skipf("this clone lacks the commit %s", release)
	}
	const address = "127.0.0.1:8470" // the tests have a network of their own
	r := rig{&sandboxtest.Rig{T: t}}
	r.Ada.URL, r.Ada.Token = "http://"+address, "the-token-of-ada"
	r.Must(cmp.Or(os.Mkdir(filepath.Join(dir, "tenants"), 0o700), os.WriteFile(filepath.Join(dir, "tenants", "ada"), []byte(r.Ada.Token), 0o600)))
	cmd := exec.CommandContext(t.Context(), program, dir, address)
	cmd.Stderr = t.Output()
	r.Must(cmd.Start())
	defer func() { r.Must(cmp.Or(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())) }()
	r.Until("the release answers", func() bool { _, err := r.Ada.Sandboxes(t.Context()); return err == nil })
	use(r)
}

func TestUpgradeFromTheRelease(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "sb") //nolint:usetesting // a worker's path must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	serveRelease(t, dir, func(r rig) {
		r.define(agent("agent"))
		r.Create("agent", "a", "b", "c", "unused")
		for _, name := range []string{"a", "b", "c"} {
			r.work(name)
		}
	})
	r := start(t, sandboxtest.Options{Store: filepath.Join(dir, "store"), Records: filepath.Join(dir, "records.db")})
	w := r.worker("one", 4, "")

	t.Log("its sandboxes wake with their memory")
	r.count("a", 2)
	r.expectWork("a")
	r.Suspend("a", sandbox.Stored)
	r.count("a", 3)

	t.Log("their guest runs commands, and says what it cannot do")
	r.expectCLI(7, "^0hello$", "exec -i -e GREETING=hello a -- /agent cat")
	r.expectCLI(0, `^\.\.\.$`, "cp a:/count -")
	r.expectCLI(1, "allot sandbox restart", "exec -t a -- /agent cat")
	r.expectCLI(1, "allot sandbox restart", "ps a")

	t.Log("its template's new sandboxes have their files on disk")
	r.Expect("unused", "/df?/tmp", "4096")

	t.Log("and so have the old ones after a restart")
	r.restart("a")
	r.Expect("a", "/count", "1 4")
	r.Expect("a", "/df?/tmp", "4096")
	r.Expect("a", "/mode?/tmp/build/script", "-rwxr-xr-x")
	r.Expect("a", "/mode?/tmp", "dtrwxrwxrwx")
	r.Suspend("a", sandbox.Stored)
	r.expectWork("a")

	t.Log("running out of memory keeps the files, though the old guest kills nothing")
	r.endServer("b", "/hog")
	r.Lost("b", "ran out of memory, and was booted afresh")
	r.expectWork("b")

	t.Log("once it has been saved again, its files outlive its runsc")
	r.count("c", 2)
	r.Must(w.stop())
	r.replaceRunsc(anotherVersion)
	r.worker("two", 4, "")
	r.Lost("c", "booted afresh")
	r.Expect("c", "/count", "1 3")
	r.expectWork("c")
}
