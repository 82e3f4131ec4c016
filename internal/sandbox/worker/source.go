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

// source is a copy of a snapshot, and its template. The caller releases both.
type source struct {
	snapshot.Copy
	item     *item[snapshot.Copy] // nil for the template's own snapshot
	template *item[*template]
	fetched  bool // just now, and so checked
}

var errBadCopy = fault.Damaged.Errorf("the worker's disk does not keep what is written to it")

// find returns the sandbox's latest snapshot: the one not yet saved, a local copy, or else the store's.
func (w *worker) find(ctx context.Context, r *resident, spec link.Template, stored string) (s source, err error) {
	if s.template, err = w.template(ctx, spec); err != nil {
		return source{}, err
	}
	switch {
	case r.unsaved != nil:
		s.item = w.copies.share(r.unsaved)
	case stored != spec.Snapshot:
		s.item, err = w.copies.take(stored, func() (c snapshot.Copy, err error) {
			s.fetched = true
			err = w.withDisk(func() error {
				c, err = w.Store.Fetch(ctx, stored, w.newPath(), s.template.value.golden)
				return err
			})
			return c, err
		})
	}
	if err != nil {
		w.templates.release(s.template, time.Now().Add(templateLife))
		return source{}, err
	}
	if s.Copy = s.template.value.golden; s.item != nil {
		s.Copy = s.item.value
	}
	return s, nil
}

// check throws a source away if it is damaged, and then returns errBadCopy.
func (w *worker) check(ctx context.Context, r *resident, s source) error {
	if s.fetched {
		return nil
	}
	err := s.Verify(ctx)
	if fault.CodeOf(err) != fault.Damaged {
		return err
	}
	w.Log.Warn("throwing a local snapshot away", "snapshot", s.Index.ID, "error", err)
	switch {
	case r.unsaved != nil:
		w.discardUnsaved(r)
		w.lose(r, err.Error())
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
