//go:build node && linux

package service_test

import (
	"bytes"
	"crypto/sha256"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func TestWorkIsKept(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	r.worker("one", 16, "")
	usual := agent("usual")
	usual.Limits = sandbox.Limits{}
	r.define(usual)
	small := agent("small")
	small.Limits.Disk = resource.MustParse("8Mi")
	r.define(small)

	r.run("a process that takes 600 MiB is killed, and nothing else", func(r rig) {
		r.begin("usual", "a")
		code, err := r.Ada.Exec(r.Context(), "a", guest.Exec{Process: guest.Process{Command: []string{"/agent", "hold", "600"}}}, io.Discard, io.Discard)
		if err != nil || code != 137 {
			r.Fatalf("it ends with %d: %v", code, err)
		}
		r.Lost("a", "ran out of memory")
		r.count("a", 2)
		r.expectWork("a")
	})
	r.run("a file of 600 MiB survives the store, which has it once", testLargeFile)
	r.run("a command that exits starts again", func(r rig) {
		r.begin("usual", "a")
		r.endServer("a", "/exit")
		r.Until("the loss is known", func() bool { return r.Get("a").Losses > 0 })
		r.Lost("a", "exited with status 5")
		r.Expect("a", "/count", "1 2")
		r.expectWork("a")
	})
	r.run("memory that no process holds costs a boot", func(r rig) {
		r.begin("small", "a")
		r.endServer("a", "/strand")
		r.Until("it has been booted", func() bool { return strings.Contains(r.Get("a").LastLoss, "booted afresh") })
		r.Lost("a", "ran out of memory")
		r.Expect("a", "/count", "1 2")
		r.expectWork("a")
	})
	r.run("the limits are shown, and hold", func(r rig) {
		r.begin("small", "a")
		for _, folder := range []string{"/", "/tmp/"} {
			r.Expect("a", "/df?"+folder, "8")
			r.Refused(r.Ada.WriteFile(r.Context(), "a", folder+"large", false, bytes.NewReader(make([]byte, 9<<20))), fault.DiskFull, "no space")
		}
		var meminfo strings.Builder
		r.Must(r.Ada.ReadFile(r.Context(), "a", "/proc/meminfo", &meminfo))
		if total := strings.Fields(meminfo.String())[:2]; total[0] != "MemTotal:" || total[1] != "131072" {
			r.Fatalf("it has %v", total)
		}
		r.count("a", 2)
	})
	r.run("a restart keeps the files, awake or asleep", func(r rig) {
		r.begin("small", "a")
		r.restart("a")
		r.Expect("a", "/count", "1 2")
		r.Suspend("a", sandbox.Stored)
		r.Expect("a", "/count", "2 3")
		r.Suspend("a", sandbox.Stored)
		r.restart("a")
		r.Expect("a", "/count", "1 4")
		r.expectWork("a")
	})
	r.run("files can be reached even if the command no longer starts", func(r rig) {
		r.begin("small", "a")
		r.Expect("a", "/remove?/agent", "<nil>")
		r.restart("a")
		r.Lost("a", "is not ready")
		r.expectWork("a")
	})
}

// begin creates a sandbox with some work in it: a count of 1, and the files that expectWork reads.
func (r rig) begin(template, name string) {
	r.Helper()
	r.create(template, name)
	r.work(name)
}

func (r rig) work(name string) {
	r.Helper()
	r.count(name, 1)
	r.Must(r.Ada.WriteFile(r.Context(), name, "/work/notes", false, strings.NewReader("notes")))
	r.Must(r.Ada.WriteFile(r.Context(), name, "/tmp/build/script", true, strings.NewReader("script")))
}

func (r rig) expectWork(name string) {
	r.Helper()
	r.expectFile(name, "/work/notes", "notes")
	r.expectFile(name, "/tmp/build/script", "script")
}

func (r rig) restart(name string) { //nolint:unparam // like the other helpers, it names its sandbox
	r.Helper()
	_, err := r.Ada.Restart(r.Context(), name)
	r.Must(err)
}

// endServer sends a request that its server does not survive. It is a POST, since a GET that gets no answer may be sent again.
func (r rig) endServer(name, path string) {
	r.Helper()
	r.Refused(r.Ada.Request(r.Context(), name, http.MethodPost, path, strings.NewReader("once"), io.Discard), fault.Unreachable, "does not answer")
}

func testLargeFile(r rig) {
	const size = 600 << 20
	r.begin("usual", "a")
	sent, got, before := sha256.New(), sha256.New(), r.storeSize()
	r.Must(r.Ada.WriteFile(r.Context(), "a", "/tmp/large", false, io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent)))
	r.Suspend("a", sandbox.Stored)
	r.Must(r.Ada.ReadFile(r.Context(), "a", "/tmp/large", got))
	if stored := r.storeSize() - before; !bytes.Equal(sent.Sum(nil), got.Sum(nil)) || stored > size*11/10 {
		r.Fatalf("it was %x and is %x, and takes %d MiB of the store", sent.Sum(nil), got.Sum(nil), stored>>20)
	}
	r.count("a", 2)
}

func (r rig) storeSize() (size int64) {
	r.Must(filepath.Walk(r.Store, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}

func TestABusySandboxIsSaved(t *testing.T) {
	r := start(t, sandboxtest.Options{Lease: 5 * time.Second})
	first := r.worker("one", 4, "")
	busy := agent("busy")
	busy.SaveEvery = sandbox.Duration(100 * time.Millisecond)
	r.define(busy)
	r.Create("busy", "a")
	socket := r.socket("a")
	r.work("a")
	// The first to be recorded may have been taken before the work was done, and so may one that was waiting for its upload.
	seen := map[string]bool{}
	r.Until("it has been saved", func() bool {
		record, err := r.DB.Sandbox(r.Context(), "ada", "a")
		r.Must(err)
		seen[record.Snapshot] = true
		return len(seen) > 2
	})
	r.expectEcho(socket)

	r.Must(first.Kill())
	r.worker("two", 4, "")
	r.Await("a", sandbox.Stored)
	r.Lost("a", "its worker was lost")
	r.count("a", 2)
	r.expectWork("a")
}
