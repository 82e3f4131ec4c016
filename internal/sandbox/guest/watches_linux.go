package guest

import (
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxWatches = 64
	maxChanges = 4096
)

// watch keeps the latest changes in a folder.
type watch struct {
	Watch
	container *container
	notifier  *notifier
	// followers is guarded by the mu of watches.
	followers int

	mu sync.Mutex
	// changes are the last before the offset end. taken is how far takeChanges has come.
	changes    []Change
	end, taken int64
	// changed is closed and replaced by each change. It is nil once there will be no more.
	changed chan struct{}
}

func (w *watch) note(kind, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end++
	w.changes = append(w.changes[max(0, len(w.changes)+1-maxChanges):], Change{Type: kind, Name: name, Offset: w.end})
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *watch) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.changed)
	w.changed = nil
}

// since returns the changes after an offset. The caller holds mu.
func (w *watch) since(offset int64) []Change {
	changes, start := []Change{}, w.end-int64(len(w.changes))
	if offset < start {
		changes, offset = append(changes, Change{Type: Dropped, Offset: start}), start
	}
	return append(changes, w.changes[min(offset, w.end)-start:]...)
}

func (w *watch) addEntries(changes []Change) {
	d := newDescriber()
	for i, c := range changes {
		if c.Type == Removed || c.Type == Renamed || c.Type == Dropped {
			continue
		}
		if e, err := d.describe(filepath.Join(w.Path, c.Name)); err == nil {
			changes[i].Entry = &e
		}
	}
}

// watches are in the order in which they were last used.
type watches struct {
	mu  sync.Mutex
	all []*watch
}

// add makes room, if need be, by ending the watch that has gone unread the longest.
func (t *watches) add(w *watch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.all) == maxWatches {
		i := slices.IndexFunc(t.all, func(old *watch) bool { return old.followers == 0 })
		if i < 0 {
			return fault.Conflict.Errorf("the sandbox has %d watches already, which is the most", maxWatches)
		}
		t.all[i].notifier.close()
		t.all = slices.Delete(t.all, i, i+1)
	}
	t.all = append(t.all, w)
	return nil
}

// use returns a watch, which is not ended for room until release is called.
func (t *watches) use(id string) (w *watch, release func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w, err = t.remove(id); err != nil {
		return nil, nil, err
	}
	t.all = append(t.all, w)
	w.followers++
	return w, func() { t.mu.Lock(); defer t.mu.Unlock(); w.followers-- }, nil
}

// remove needs mu.
func (t *watches) remove(id string) (*watch, error) {
	i := slices.IndexFunc(t.all, func(w *watch) bool { return w.ID == id })
	if i < 0 {
		return nil, fault.NotFound.Errorf("there is no watch %.80q", id)
	}
	w := t.all[i]
	t.all = slices.Delete(t.all, i, i+1)
	return w, nil
}

func (g *guest) startWatch(out http.ResponseWriter, r *http.Request, t target) error {
	recursive, err := flagParameter(r, "recursive")
	if err == nil {
		err = mustBeFolder(t.path)
	}
	if err != nil {
		return err
	}
	w := &watch{Watch: Watch{ID: NewID(), Path: t.path}, container: g.keeper.containerOf(r), changed: make(chan struct{})}
	if w.notifier, err = newNotifier(t.path, recursive, w.note); err != nil {
		return err
	}
	if err := g.watches.add(w); err != nil {
		w.notifier.close()
		return err
	}
	go func() {
		defer w.finish()
		defer w.notifier.close()
		_ = w.container.inside(func() error { w.notifier.run(); return nil }) // the watch just ends
	}()
	fault.WriteJSON(out, http.StatusCreated, w.Watch)
	return nil
}

func (g *guest) endWatch(out http.ResponseWriter, r *http.Request) error {
	g.watches.mu.Lock()
	defer g.watches.mu.Unlock()
	w, err := g.watches.remove(r.PathValue("id"))
	if err == nil {
		w.notifier.close()
	}
	return done(out, err)
}

func (g *guest) takeChanges(out http.ResponseWriter, r *http.Request) error {
	w, release, err := g.watches.use(r.PathValue("id"))
	if err != nil {
		return err
	}
	defer release()
	w.mu.Lock()
	changes := w.since(w.taken)
	w.taken = w.end
	w.mu.Unlock()
	_ = w.container.inside(func() error { w.addEntries(changes); return nil }) // the changes are of use without them
	fault.WriteJSON(out, http.StatusOK, List[Change]{changes})
	return nil
}

func (g *guest) followWatch(out http.ResponseWriter, r *http.Request) error {
	offset, err := numberParameter(r, "offset", 0, 0)
	if err != nil {
		return err
	}
	w, release, err := g.watches.use(r.PathValue("id"))
	if err != nil {
		return err
	}
	defer release()
	for send := startLines[Change](out); ; {
		w.mu.Lock()
		changes, changed := w.since(offset), w.changed
		offset = w.end
		w.mu.Unlock()
		_ = w.container.inside(func() error { w.addEntries(changes); return nil }) // the changes are of use without them
		if gone := slices.ContainsFunc(changes, func(c Change) bool { return !send(c) }); gone || changed == nil {
			return nil
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			panic(http.ErrAbortHandler) // an answer that ends says that the watch has
		}
	}
}
