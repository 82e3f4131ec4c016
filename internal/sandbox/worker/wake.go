package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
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
		l, err := w.reserve(order.Template.Need(), order.Displace)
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
		r.name, r.losses = grant.Name, grant.Losses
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
	n, from, err := w.load(ctx, r, spec, stored, l)
	if errors.Is(err, errBadCopy) { // which has been thrown away
		n, from, err = w.load(ctx, r, spec, stored, l)
	}
	if err != nil {
		w.vacate(l)
		return err
	}
	id := from.Index.ID
	own := strings.HasPrefix(path.Base(id), r.id)
	// gVisor takes its time and its random numbers from the host.
	if !own || spec.Runtime != sandbox.GVisor {
		greeting := guest.Greeting{Name: r.name, Time: time.Now(), Entropy: []byte(rand.Text()), Own: own}
		patient, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if _, err := n.ask(patient, machine.GuestPort, "/greet", greeting); err != nil {
			w.end(n)
			return fault.Unreachable.Errorf("the restored sandbox does not answer: %v", err)
		}
	}
	if r.golden = from.template.value.golden.Index; r.unsaved == nil {
		if r.parent = from.Index; own { // no fork is likely to want it
			w.copies.lapse(id)
		}
	}
	r.run = n
	n.touch()
	w.change(func() { r.awake = n })
	go w.watch(r.id, n)
	w.Log.Debug("restored", "sandbox", r.name, "took", time.Since(began))
	return nil
}

// load starts a machine from the sandbox's latest snapshot.
func (w *worker) load(ctx context.Context, r *resident, spec link.Template, stored string, l *lot) (*run, source, error) {
	from, err := w.find(ctx, r, spec, stored)
	if err != nil {
		return nil, source{}, err
	}
	n, err := w.start(ctx, from.template, l, from.Dir, func() error { return w.check(ctx, r, from) })
	if from.item != nil {
		w.copies.release(from.item, time.Now().Add(time.Duration(spec.Idle.Store)))
	}
	return n, from, err
}

// start starts a machine from a folder, or boots it. It takes over the template, and on success the lot.
func (w *worker) start(ctx context.Context, t *item[*template], l *lot, dir string, check func() error) (*run, error) {
	m, err := t.value.machine(ctx, l.gpus)
	if err != nil {
		w.templates.release(t, time.Now().Add(templateLife))
		return nil, err
	}
	n := newRun(m, t, l)
	if err = n.open(w.ctx); err == nil {
		err = m.Start(ctx, dir, check)
	}
	if err != nil {
		w.halt(n)
		return nil, err
	}
	return n, nil
}
