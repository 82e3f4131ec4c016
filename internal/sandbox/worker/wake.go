package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"path/filepath"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// wake makes a sandbox run. It calls admitted once nothing but a fault can stop that.
// Those who ask meanwhile wait for its turn, and so share one restore.
func (w *worker) wake(order link.Order, admitted func()) error {
	return w.inTurn(order.Sandbox, func(r *resident) error {
		if r.run != nil {
			if err := w.thaw(r); err != nil || !r.stale {
				return err
			}
			return w.report(r)
		}
		// Otherwise the claim might name an older snapshot than the latest.
		if r.stale {
			if err := w.report(r); err != nil {
				return err
			}
		}
		l, err := w.reserve(order.Template.Need())
		if err != nil {
			return err
		}
		var grant link.Grant
		if err := w.call(link.ClaimPath, w.write(r), &grant); err != nil {
			w.vacate(l)
			r.stale = fault.CodeOf(err) != fault.Elsewhere // it may have gone through
			return err
		}
		admitted()
		r.name = grant.Name
		if err := w.restore(r, order.Template, grant.Snapshot, l); err != nil {
			_ = w.report(r) // lets go of it, now or later
			return err
		}
		if r.stale {
			return w.report(r)
		}
		return nil
	})
}

func (w *worker) thaw(r *resident) error {
	n := r.run
	// Under mu, so that it is not chosen as a victim in between.
	w.mu.Lock()
	defer w.mu.Unlock()
	if n.doomed.Load() {
		return fault.Full.Errorf("the sandbox is making room for another")
	}
	n.touch()
	r.stale = r.stale || n.paused.Load()
	return n.setPaused(false)
}

// restore gives the lot to a new run of the sandbox, or vacates it.
func (w *worker) restore(r *resident, spec link.Template, stored string, l *lot) error {
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout)
	defer cancel()
	began := time.Now()
	if err := w.occupy(l); err != nil {
		w.vacate(l)
		return err
	}
	w.starts <- struct{}{}
	defer func() { <-w.starts }()
	from, err := w.find(ctx, r, spec, stored)
	if errors.Is(err, errBadCopy) { // which has been thrown away
		from, err = w.find(ctx, r, spec, stored)
	}
	if err != nil {
		w.vacate(l)
		return err
	}
	id := from.Index.ID
	own := strings.HasPrefix(path.Base(id), r.id)
	if from.item != nil {
		defer w.copies.release(from.item, time.Now().Add(time.Duration(spec.Idle.Store)))
	}
	n, err := w.start(ctx, from.template, l, from.Dir)
	if err != nil {
		return err
	}
	// gVisor takes its time and its random numbers from the host.
	if !own || spec.Runtime != sandbox.GVisor {
		greeting := guest.Greeting{Name: r.name, Time: time.Now(), Entropy: []byte(rand.Text())}
		patient, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if _, err := n.ask(patient, machine.GuestPort, "/greet", greeting); err != nil {
			w.end(n)
			return fault.Unreachable.Errorf("the restored sandbox does not answer: %v", err)
		}
	}
	if r.golden = from.template.value.golden.Index; r.unsaved == nil {
		if r.parent = from.Index; own { // no fork is likely to want it
			w.copies.drop(id)
		}
	}
	r.run = n
	n.touch()
	w.change(func() { r.awake = n })
	go w.watch(r.id, n)
	w.Log.Debug("restored", "sandbox", r.name, "took", time.Since(began))
	return nil
}

// start starts a machine from a folder, or boots it. The run takes over the template and the lot, even if it fails.
func (w *worker) start(ctx context.Context, t *item[*template], l *lot, dir string) (*run, error) {
	m, err := t.value.machine(ctx, l.gpus)
	if err != nil {
		w.vacate(l)
		w.templates.release(t, time.Now().Add(templateLife))
		return nil, err
	}
	n := newRun(m, t, l)
	if err = n.open(w.ctx); err == nil {
		err = m.Start(ctx, dir)
	}
	if err != nil {
		w.end(n)
		return nil, err
	}
	return n, nil
}

// source is a checked copy of a snapshot, and its template. The caller releases both.
type source struct {
	snapshot.Copy
	item     *item[snapshot.Copy] // nil for the template's own snapshot
	template *item[*template]
}

var errBadCopy = fault.Damaged.Errorf("the worker's disk does not keep what is written to it")

// find returns the sandbox's latest snapshot: the one not yet saved, a local copy, or else the store's.
func (w *worker) find(ctx context.Context, r *resident, spec link.Template, stored string) (s source, err error) {
	if s.template, err = w.template(ctx, spec); err != nil {
		return source{}, err
	}
	fetched := false
	switch {
	case r.unsaved != nil:
		s.item = w.copies.share(r.unsaved)
	case stored != spec.Snapshot:
		s.item, err = w.copies.take(stored, func() (c snapshot.Copy, err error) {
			fetched = true
			err = w.withDisk(func() error {
				c, err = w.Store.Fetch(ctx, stored, w.newPath(), s.template.value.golden)
				return err
			})
			return c, err
		})
	}
	if s.Copy = s.template.value.golden; s.item != nil {
		s.Copy = s.item.value
	}
	if err == nil && !fetched {
		if err = s.Verify(ctx); fault.CodeOf(err) == fault.Damaged {
			w.Log.Warn("throwing a local snapshot away", "snapshot", s.Index.ID, "error", err)
			switch {
			case r.unsaved != nil:
				w.discardUnsaved(r)
				w.lose(r, err.Error())
			case s.item != nil:
				w.copies.drop(stored)
			default:
				w.templates.drop(spec.ID)
			}
			err = errBadCopy
		}
	}
	if err != nil {
		if s.item != nil {
			w.copies.release(s.item, time.Time{})
		}
		w.templates.release(s.template, time.Now().Add(templateLife))
	}
	return s, err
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
