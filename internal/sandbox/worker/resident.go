package worker

import (
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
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

// lose notes a loss. Its cause also says what is kept.
func (w *worker) lose(r *resident, cause string) {
	w.Log.Warn("a sandbox has had a loss", "sandbox", r.name, "id", r.id, "cause", fmt.Sprintf("%.300s", cause))
	if r.loss != "" {
		cause = r.loss + "; then " + cause
	}
	r.loss, r.stale = fmt.Sprintf("%.4000s", cause), true
}

// goBack notes the loss of all that has happened since the latest snapshot.
func (w *worker) goBack(r *resident, why string) {
	w.lose(r, why+", so it went back to its latest snapshot")
}

// latest returns the ID of the sandbox's latest snapshot, given that of its latest in the store.
func (r *resident) latest(stored string) string {
	if r.unsaved != nil {
		return r.unsaved.id
	}
	return stored
}

func (r *resident) newSnapshotID() string {
	t := r.run.template.value
	return link.SnapshotID(t.ID, r.id+"-"+sandbox.NewID(), t.runtime.Version())
}

// made reports whether a snapshot is of this sandbox, and not of one that it is a copy of.
func (r *resident) made(snapshot string) bool { return strings.HasPrefix(path.Base(snapshot), r.id) }

func (w *worker) setUnsaved(r *resident, c snapshot.Copy) {
	w.discardUnsaved(r)
	r.unsaved, _ = w.copies.take(c.Index.ID, func() (snapshot.Copy, error) { return c, nil })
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
