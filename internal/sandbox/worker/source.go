package worker

import (
	"context"
	"path/filepath"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// source is a copy of a snapshot's memory, and its template. The caller releases it.
type source struct {
	snapshot.Copy
	id       string               // as the records have it
	item     *item[snapshot.Copy] // unless it is the template's own snapshot
	start    *start               // if it is
	template *item[*template]
	fetched  bool // just now, and so checked
}

func (s source) isTemplate() bool { return s.start != nil }

// stored returns the index that the store has under the source's id.
func (s source) stored() *snapshot.Index {
	if s.isTemplate() {
		return s.template.value.golden.Index
	}
	return s.Index
}

var errBadCopy = fault.Damaged.Errorf("the worker's disk does not keep what is written to it")

// find returns the sandbox's latest snapshot: the one not yet saved, a local copy, or else the store's.
func (w *worker) find(ctx context.Context, r *resident, spec link.Template, stored string) (s source, err error) {
	if s.template, err = w.template(ctx, spec); err != nil {
		return source{}, err
	}
	switch s.id = r.latest(stored); {
	case r.unsaved != nil:
		s.item = w.copies.share(r.unsaved)
	case stored == spec.Snapshot:
		s.start = s.template.value.start.Load()
		s.Copy = s.start.Copy
		return s, nil
	default:
		s.item, err = w.copies.take(stored, func() (snapshot.Copy, error) {
			s.fetched = true
			return w.fetch(ctx, stored, snapshot.Memory, s.template.value.golden)
		})
	}
	if err != nil {
		w.release(s)
		return source{}, err
	}
	s.Copy = s.item.value
	return s, nil
}

func (w *worker) release(s source) {
	if s.item != nil {
		w.copies.release(s.item, time.Now().Add(time.Duration(s.template.value.Idle.Store)))
	}
	w.templates.release(s.template, time.Now().Add(templateLife))
}

func (w *worker) fetch(ctx context.Context, id string, part snapshot.Part, seed snapshot.Copy) (c snapshot.Copy, err error) {
	err = w.withDisk(func() error {
		c, err = w.Store.Fetch(ctx, id, part, w.newPath(), seed)
		return err
	})
	return c, err
}

// check throws a source away if its memory is damaged, and then returns errBadCopy.
func (w *worker) check(ctx context.Context, r *resident, s source) error {
	switch {
	case s.fetched:
		return nil
	case s.isTemplate():
		return w.throwAway(r, s, s.start.check(ctx))
	}
	return w.throwAway(r, s, s.Verify(ctx, snapshot.Memory))
}

// throwAway does so if the error says that the source is damaged.
func (w *worker) throwAway(r *resident, s source, err error) error {
	if fault.CodeOf(err) != fault.Damaged {
		return err
	}
	w.Log.Warn("throwing a local snapshot away", "snapshot", s.Index.ID, "error", err)
	switch {
	case r.unsaved != nil:
		w.discardUnsaved(r)
		w.goBack(r, err.Error())
	case s.item != nil:
		w.copies.drop(s.item.id)
	default:
		w.templates.drop(s.template.id)
	}
	return errBadCopy
}

func (w *worker) newPath() string { return filepath.Join(w.Dir, sandbox.NewID()) }

// withDisk tries again, if the disk is full, without the copies that the store has too.
func (w *worker) withDisk(write func() error) error {
	err := write()
	if fault.CodeOf(err) == fault.DiskFull && w.copies.expire(forever) {
		err = write()
	}
	if fault.CodeOf(err) == fault.DiskFull {
		return fault.DiskFull.Errorf("the disk of the worker %s is full: %v", w.Name, err)
	}
	return err
}
