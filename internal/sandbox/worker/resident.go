package worker

import (
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// resident is a sandbox that the worker holds, or that someone is asking about.
type resident struct {
	id string
	// saving orders uploads, so that a wake-up need not wait for one. It is taken before turn.
	saving sync.Mutex
	// turn is held for every change of state, and guards the fields below it.
	turn sync.Mutex

	name    string
	losses  int                  // that the records know of
	run     *run                 // set while it is awake
	unsaved *item[snapshot.Copy] // its latest snapshot, while that is not in the store
	golden  *snapshot.Index      // its template's snapshot
	parent  *snapshot.Index      // its latest snapshot in the store, if known
	keep    time.Time            // until when a copy of that is wanted

	// What the records have yet to be told.
	stale       bool
	fresh, loss string

	// Guarded by the worker's mu.
	users int
	awake *run // run again, for choosing whom to suspend
	busy  bool // with a chore
}

// visit returns a sandbox's resident, which lasts at least until leave is called.
func (w *worker) visit(id string) (r *resident, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r = w.residents[id]; r == nil {
		r = &resident{id: id}
		w.residents[id] = r
	}
	r.users++
	return r, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		// With no user left, nobody has its turn.
		if r.users--; r.users == 0 && r.run == nil && r.unsaved == nil && !r.stale {
			delete(w.residents, id)
		}
	}
}

// inTurn calls a function with a sandbox's resident and its turn.
func (w *worker) inTurn(id string, do func(*resident) error) error {
	r, leave := w.visit(id)
	defer leave()
	r.turn.Lock()
	defer r.turn.Unlock()
	return do(r)
}

// each calls a function for every resident, a few at a time.
func (w *worker) each(do func(*resident)) {
	w.mu.Lock()
	residents := slices.Collect(maps.Values(w.residents))
	w.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(4 * runtime.NumCPU())
	for _, r := range residents {
		group.Go(func() error { do(r); return nil })
	}
	_ = group.Wait()
}

func (w *worker) write(r *resident) link.Write {
	return link.Write{Sandbox: r.id, Worker: w.id, Serial: w.serial.Add(1)}
}

// report tells the records how the sandbox is. If they cannot be reached, a chore tries again.
func (w *worker) report(r *resident) error {
	state := sandbox.Stored
	switch {
	case r.run != nil && r.run.paused.Load():
		state = sandbox.Paused
	case r.run != nil:
		state = sandbox.Running
	case r.unsaved != nil:
		state = sandbox.Saving
	case r.parent != nil && w.copies.has(r.parent.ID):
		state = sandbox.Local
	}
	err := w.call(link.ReportPath, link.Report{Write: w.write(r), State: state, Snapshot: r.fresh, Loss: r.loss}, nil)
	switch fault.CodeOf(err) {
	case fault.Elsewhere: // it has been deleted, or was let go already
		w.forget(r)
		return nil
	case "":
		if r.loss != "" {
			r.losses++
		}
		r.fresh, r.loss = "", ""
	}
	r.stale = err != nil
	return err
}

// lose notes that the sandbox goes back to its latest snapshot.
func (w *worker) lose(r *resident, why string) {
	w.Log.Warn("a sandbox goes back to its latest snapshot", "sandbox", r.name, "id", r.id, "cause", why)
	r.loss, r.stale = why, true
}

// forget throws away all that the worker has of a sandbox.
func (w *worker) forget(r *resident) {
	w.stop(r)
	w.discardUnsaved(r)
	r.stale, r.fresh, r.loss, r.parent = false, "", "", nil
}

func (w *worker) discardUnsaved(r *resident) {
	if r.unsaved != nil {
		w.copies.drop(r.unsaved.id)
		w.copies.release(r.unsaved, time.Time{})
		r.unsaved = nil
	}
}

func (w *worker) drop(id string) {
	_ = w.inTurn(id, func(r *resident) error { w.forget(r); return nil })
}
