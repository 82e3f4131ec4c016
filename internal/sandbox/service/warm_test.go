//go:build node && linux

package service_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/sandboxtest"
	"allot.sh/allot/internal/sandbox/service"
)

func TestASavedSandboxStaysWarmUntilItsRoomIsNeeded(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	r.worker("one", 1, "")
	drowsy := agent("drowsy")
	drowsy.Idle = sandbox.Idle{Pause: sandbox.Duration(time.Second), Suspend: sandbox.Duration(time.Second), Store: sandbox.Duration(time.Hour)}
	r.define(drowsy)
	r.Create("drowsy", "a", "b")
	r.count("a", 1)
	r.Await("a", sandbox.Local)
	before := r.restores()
	if r.count("a", 2); r.restores() != before {
		t.Fatal("it was restored")
	}
	r.Await("a", sandbox.Local)
	r.count("b", 1)
	if r.count("a", 3); r.restores() != before+2 {
		t.Fatalf("two sandboxes took turns with room for one, and there were %d restores", r.restores()-before)
	}
}

func TestBursts(t *testing.T) {
	r := start(t, sandboxtest.Options{ParkTimeout: 30 * time.Second})
	w := r.worker("one", 8, "", func(w *service.Worker) { w.Spares = 1 })

	r.run("a template that is in use has a spare", func(r rig) {
		r.define(agent("agent"))
		r.begin("agent", "a")
		r.begin("agent", "b")
		r.Until("the spare is ready", func() bool {
			workers, err := r.DB.Workers(r.Context())
			return err == nil && workers[0].Warm == 1
		})
		// Now nothing can be restored.
		images, _ := filepath.Glob(filepath.Join(w.dir, "copies", "*", "pages.img"))
		r.Must(cmp.Or(os.Remove(images[0]), os.Rename(r.Store, r.Store+".away")))
		r.begin("agent", "c")
		r.expectFile("c", "/run/allot/name", "c\n")
		r.Must(os.Rename(r.Store+".away", r.Store))
		r.begin("agent", "d")
	})
	r.run("idle sandboxes leave the room that they do not use", func(r rig) {
		patient := agent("patient")
		patient.Idle.Pause = sandbox.Duration(time.Minute) // longer than a request parks
		r.define(patient)
		var requests sync.WaitGroup
		for i := range 12 {
			name := fmt.Sprint("s", i)
			r.create("patient", name)
			requests.Go(func() {
				if got, err := r.Try(name, "/count"); got != "1 1" {
					r.Errorf("%s answers %q: %v", name, got, err)
				}
			})
		}
		requests.Wait()
	})
}
