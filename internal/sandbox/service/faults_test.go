//go:build node && linux

package service_test

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

// smallDisk mounts a file system, and returns a function that fills it and one that empties it again.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(cmp.Or(os.MkdirAll(dir, 0o700), syscall.Mount("small", dir, "tmpfs", 0, "size=128m")))
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	filler := filepath.Join(dir, "filler")
	return func() { _ = os.WriteFile(filler, make([]byte, 128<<20), 0o600) }, func() { must(os.Remove(filler)) }
}

// damage flips a byte in the middle of the newest file that matches a pattern.
func (r rig) damage(pattern string) {
	r.Helper()
	paths, _ := filepath.Glob(pattern)
	var newest string
	var changed time.Time
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(changed) {
			newest, changed = path, info.ModTime()
		}
	}
	content, err := os.ReadFile(newest)
	r.Must(err)
	content[len(content)/2] ^= 1
	r.Must(os.WriteFile(newest, content, 0o600))
}

func TestDiskFaults(t *testing.T) {
	store := t.TempDir()
	fillStore, freeStore := smallDisk(t, store)
	r := start(t, sandboxtest.Options{Store: store})
	fillDisk, freeDisk := smallDisk(t, filepath.Join(r.Dir, "one"))
	w := r.worker("one", 4, "")
	r.define(agent("agent"))

	r.run("a full disk leaves the sandbox running", func(r rig) {
		r.create("agent", "a")
		r.count("a", 1)
		fillDisk()
		_, err := r.Ada.Suspend(r.Context(), "a", sandbox.Local)
		r.Refused(err, fault.DiskFull, "still running: the disk of the worker one is full")
		r.count("a", 2)
		freeDisk()
		r.Suspend("a", sandbox.Stored)
		r.count("a", 3)
	})
	r.run("a full store leaves the snapshot on the worker", func(r rig) {
		r.create("agent", "a")
		r.count("a", 1)
		fillStore()
		_, err := r.Ada.Suspend(r.Context(), "a", sandbox.Local)
		r.Refused(err, fault.DiskFull, "only on the worker one")
		r.Await("a", sandbox.Saving)
		r.count("a", 2)
		_, err = r.Ada.Suspend(r.Context(), "a", sandbox.Local)
		r.Refused(err, fault.DiskFull, "only on the worker one")
		freeStore()
		r.Await("a", sandbox.Local)
		r.Suspend("a", sandbox.Stored)
		r.count("a", 3)
	})
	r.run("a checkpoint that destroys the sandbox reports the loss", func(r rig) {
		r.create("agent", "a")
		r.count("a", 1)
		r.Suspend("a", sandbox.Local)
		r.count("a", 2)
		sabotage := filepath.Join(r.Dir, "sabotage")
		r.Must(os.WriteFile(sabotage, nil, 0o600))
		_, err := r.Ada.Suspend(r.Context(), "a", sandbox.Local)
		r.Must(os.Remove(sabotage))
		r.Refused(err, fault.Internal, "has gone back to its latest snapshot")
		r.Lost("a", "a checkpoint failed")
		r.count("a", 2)
		response, err := r.Ada.Do(r.Context(), http.MethodGet, "/v1/sandboxes/a/http/count", nil, nil)
		r.Must(err)
		defer response.Body.Close()
		if losses := response.Header.Get(sandbox.LossesHeader); losses != "1" {
			r.Fatalf("the response tells of %q losses", losses)
		}
	})
	r.run("a damaged local snapshot is fetched again", func(r rig) {
		r.create("agent", "a")
		r.count("a", 1)
		r.Suspend("a", sandbox.Local)
		r.damage(filepath.Join(w.dir, "copies", "*", "pages.img"))
		before := r.restores()
		if r.count("a", 2); r.restores()-before != 1 || r.Get("a").Losses > 0 {
			r.Fatalf("after %d restores it is %+v", r.restores()-before, r.Get("a"))
		}
	})
	r.run("a damaged chunk is never restored", func(r rig) {
		r.create("agent", "a")
		r.count("a", 1)
		r.Suspend("a", sandbox.Stored)
		r.damage(filepath.Join(store, "v1", "*", "*.pack"))
		before := r.restores()
		_, err := r.Try("a", "/count")
		r.Refused(err, fault.Damaged, "fails its checksum")
		if state := r.Get("a").State; r.restores() != before || state != sandbox.Stored {
			r.Fatalf("after %d restores it is %s", r.restores()-before, state)
		}
	})
}

func TestWorkerFaults(t *testing.T) {
	r := start(t, sandboxtest.Options{Lease: 5 * time.Second})
	first := r.worker("one", 4, "")
	r.define(agent("agent"))
	r.Create("agent", "asleep", "awake")
	r.count("asleep", 1)
	r.count("awake", 1)
	r.Suspend("asleep", sandbox.Local)
	r.Suspend("awake", sandbox.Local)
	r.count("awake", 2)
	expectLosses := func(name string, losses int, worker string) {
		t.Helper()
		if s := r.Get(name); s.Losses != losses || s.Worker != worker {
			t.Fatalf("got %+v, want %d losses and the worker %s", s, losses, worker)
		}
	}

	t.Log("a killed worker takes its machines with it, and loses only what was awake")
	second := r.worker("two", 4, "")
	machines := descendants(first.Pid)
	r.Must(first.Kill())
	r.Until("its machines have gone", func() bool {
		for pid := range machines {
			if _, alive := ticksOf(pid); alive {
				return false
			}
		}
		return len(machines) > 2
	})
	r.count("asleep", 2)
	r.Lost("awake", "its worker was lost")
	r.count("awake", 2)
	expectLosses("asleep", 0, "two")
	expectLosses("awake", 1, "two")

	t.Log("a worker that hangs has its machines frozen before another runs them")
	r.Suspend("asleep", sandbox.Stored)
	r.Suspend("awake", sandbox.Local)
	r.Expect("awake", "/spin", "spinning")
	third := r.worker("three", 4, "")
	spun := second.ticks()
	r.Must(second.Signal(syscall.SIGSTOP))
	r.Await("awake", sandbox.Stored)
	frozen := second.ticks()
	r.Lost("awake", "its worker was lost")
	r.count("awake", 3)
	time.Sleep(300 * time.Millisecond)
	if frozen == spun || second.ticks() != frozen {
		t.Fatalf("the first copy had used %d ticks, then %d when its lease ended, and now %d", spun, frozen, second.ticks())
	}
	r.Must(second.Signal(syscall.SIGCONT))
	r.AwaitWorker("two")
	if left := descendants(second.Pid); len(left) != 1 {
		t.Fatalf("beside its fence, the worker that came back still has %v", left)
	}
	r.count("awake", 4)
	expectLosses("awake", 2, "three")

	t.Log("a gateway that is away for longer than a lease costs nothing")
	r.StopGateway()
	time.Sleep(r.Lease + time.Second)
	r.StartGateway()
	r.count("awake", 5)

	t.Log("a worker that is told to stop suspends its sandboxes first")
	r.Must(third.stop())
	r.count("awake", 6)
	expectLosses("awake", 2, "two")
}
