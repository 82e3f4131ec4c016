package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// load starts a machine from the sandbox's latest snapshot, by the quickest way that keeps the most of it.
func (w *worker) load(ctx context.Context, r *resident, order link.Order, l *lot) (*run, source, error) {
	asked := time.Now()
	if l.warm == nil {
		w.starts <- struct{}{}
		defer func() { <-w.starts }()
	}
	from, err := w.find(ctx, r, order.Template, order.Snapshot)
	if err != nil {
		return nil, source{}, err
	}
	defer w.release(from)
	if from.isTemplate() {
		from.template.value.demand.note(asked)
	}
	n := w.thawWarm(l, from.id)
	switch {
	case n != nil:
	case from.isTemplate():
		n, err = w.startNew(ctx, r, from, l)
	case !from.Index.Has(snapshot.Memory), order.Afresh && from.Index.Disk > 0:
		n, err = w.bootWithFiles(ctx, r, from, l)
	default:
		n, err = w.resume(ctx, r, from, l)
	}
	return n, from, err
}

// foreignError is why memory that another runtime saved could not be restored.
type foreignError struct{ error }

// restore starts a machine with the memory of a snapshot. It tries even that of another runtime, since most builds are alike.
func (w *worker) restore(ctx context.Context, r *resident, from source, l *lot) (*run, error) {
	n, err := w.start(ctx, from.template, l, plan{origin: from.Index.Origin, memory: from.Dir, check: func() error { return w.check(ctx, r, from) }})
	if t := from.template.value; t.MadeBy(from.Index.ID) == t.runtime.Version() {
		return n, err
	}
	if err == nil && !n.answers(ctx) {
		w.halt(n)
		n, err = nil, errors.New("it does not answer")
	}
	if fault.CodeOf(err) == fault.Internal && ctx.Err() == nil {
		return nil, foreignError{err}
	}
	return n, err
}

// resume restores a sandbox's own snapshot or, if this runtime cannot, boots it with its files.
func (w *worker) resume(ctx context.Context, r *resident, from source, l *lot) (*run, error) {
	n, err := w.restore(ctx, r, from, l)
	refusal, foreign := errors.AsType[foreignError](err)
	switch {
	case !foreign:
		return n, err
	case !from.Index.Has(snapshot.Files):
		return nil, fault.Conflict.Errorf("the worker %s cannot restore the sandbox, whose files are in its memory. It needs a worker like the one that saved it, %s: %v",
			w.Name, from.template.value.MadeBy(from.id), refusal)
	}
	if n, err = w.bootWithFiles(ctx, r, from, l); err == nil {
		w.lose(r, fmt.Sprintf("its memory was saved by another build of its runtime, or on another processor, so it was booted afresh. "+
			"Its files are kept, and its processes are gone. The runtime said: %v", refusal))
	}
	return n, err
}

// bootWithFiles boots a machine with the files of a snapshot. It runs even if the template's command fails, so that they can be reached.
func (w *worker) bootWithFiles(ctx context.Context, r *resident, from source, l *lot) (*run, error) {
	files := from.Copy
	if damage := files.Verify(ctx, snapshot.Files); damage != nil && r.unsaved != nil {
		return nil, w.throwAway(r, from, damage)
	} else if damage != nil { // or else the copy never had them
		var err error
		if files, err = w.fetch(ctx, from.id, snapshot.Files, snapshot.Copy{}); err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(files.Dir) }()
	}
	n, err := w.start(ctx, from.template, l, plan{origin: from.template.value.origin(), files: files.Dir})
	if err != nil {
		return nil, err
	}
	if err := n.launch(ctx); err != nil && n.answers(ctx) {
		w.lose(r, fmt.Sprintf("it was booted afresh with its files, and is not ready: %v", err))
	} else if err != nil {
		w.halt(n)
		return nil, fmt.Errorf("the sandbox does not boot: %w", err)
	}
	return n, nil
}

// startNew starts a sandbox that has never run. If its template's snapshot has an earlier guest, or this runtime
// cannot restore it, the worker boots the template again and keeps that snapshot in its place.
func (w *worker) startNew(ctx context.Context, r *resident, from source, l *lot) (*run, error) {
	t := from.template.value
	if t.isOutdated(from.Index) {
		n, err := w.renew(ctx, from.template, l)
		if err == nil {
			return n, nil
		}
		w.Log.Warn("a template no longer boots, so its sandboxes get its earlier guest", "template", t.Name, "error", err)
		t.unbootable.Store(true)
	}
	n, err := w.restore(ctx, r, from, l)
	if err != nil && from.start.checked.Swap(false) { // it may have been damaged since
		err = cmp.Or(w.check(ctx, r, from), err)
	}
	if _, foreign := errors.AsType[foreignError](err); foreign {
		return w.renew(ctx, from.template, l)
	}
	return n, err
}

func (w *worker) renew(ctx context.Context, it *item[*template], l *lot) (*run, error) {
	t := it.value
	n, fresh, err := w.boot(ctx, it, l, link.SnapshotID(t.ID, "boot", t.runtime.Version()))
	if err != nil {
		return nil, err
	}
	t.setStart(fresh)
	if err := n.open(w.ctx); err != nil {
		w.halt(n)
		return nil, err
	}
	return n, nil
}

// plan says what a machine starts from: a snapshot's memory, its files, or neither.
type plan struct {
	origin        snapshot.Origin
	memory, files string       // folders
	check         func() error // of the memory
}

// start starts a machine in a lot.
func (w *worker) start(ctx context.Context, t *item[*template], l *lot, p plan) (*run, error) {
	config := t.value.config()
	config.GPUs, config.Disk, config.Files = l.gpus, p.origin.Disk, p.files
	m, err := t.value.machine(ctx, config)
	if err != nil {
		return nil, err
	}
	n := newRun(m, p.origin, p.memory, w.templates.share(t), l)
	if n.wasBooted() {
		p.check = func() error { return nil }
	}
	if err = n.open(w.ctx); err == nil {
		err = m.Start(ctx, p.memory, p.check)
	}
	if err != nil {
		w.halt(n)
		return nil, err
	}
	return n, nil
}
