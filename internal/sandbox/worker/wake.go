package worker

import (
	"context"
	"errors"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

// wake makes a sandbox run. It calls admitted once nothing but a fault can stop that.
// Those who ask meanwhile wait for its turn, and so share one restore.
func (w *worker) wake(order link.Order, admitted func()) error {
	return w.inTurn(order.Sandbox, func(r *resident) (err error) {
		before := r.run
		if before != nil {
			err = w.thaw(r, order.Displace, admitted)
		} else {
			err = w.claim(r, order, admitted)
		}
		if err != nil {
			return err
		}
		if justBooted := r.run != before && r.run.wasBooted(); order.Afresh && !justBooted {
			admitted()
			if err := w.reboot(r); err != nil {
				_ = w.report(r)
				return err
			}
		}
		r.run.spareFor(requestDelay)
		if r.stale {
			return w.report(r)
		}
		return nil
	})
}

// claim makes a sandbox that is asleep this worker's, and starts it.
func (w *worker) claim(r *resident, order link.Order, admitted func()) error {
	// Otherwise the claim might name an older snapshot than the latest.
	if r.stale {
		if err := w.report(r); err != nil {
			return err
		}
	}
	l, err := w.reserve(order.Template.Need(), r.latest(order.Snapshot), order.Displace)
	if err != nil {
		return err
	}
	w.change(func() { w.young[l] = time.Now() })
	var grant link.Grant
	if err := w.call(link.ClaimPath, w.write(r), &grant); err != nil {
		w.vacate(l)
		r.stale = fault.CodeOf(err) != fault.Elsewhere // it may have gone through
		return err
	}
	admitted()
	r.name, r.losses = grant.Name, grant.Losses
	order.Snapshot = grant.Snapshot
	if err = w.occupy(l); err == nil {
		err = w.revive(r, order, l)
	}
	if err != nil {
		w.vacate(l)
		_ = w.report(r) // lets go of it, now or later
	}
	return err
}

// revive starts a run of the sandbox, from its latest snapshot. On success the run has the lot.
func (w *worker) revive(r *resident, order link.Order, l *lot) error {
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout)
	defer cancel()
	began := time.Now()
	n, from, err := w.load(ctx, r, order, l)
	if errors.Is(err, errBadCopy) { // which has been thrown away
		n, from, err = w.load(ctx, r, order, l)
	}
	if err != nil {
		return err
	}
	own := r.made(from.id)
	// gVisor takes its time and its random numbers from the host.
	if !own || n.wasBooted() || order.Template.Runtime != sandbox.GVisor {
		if err := w.greet(ctx, n, r.name, own); err != nil {
			w.halt(n)
			return fault.Unreachable.Errorf("the restored sandbox does not answer: %v", err)
		}
	}
	if r.golden = n.template.value.golden.Index; r.unsaved == nil {
		r.parent = from.stored()
	}
	if own { // no fork is likely to want it
		w.copies.lapse(from.id)
	}
	r.run, r.keep = n, time.Time{}
	n.touch()
	w.change(func() { r.awake = n })
	go w.watch(r.id, n)
	go w.listen(n.ctx, r.id, n)
	w.Log.Debug("restored", "sandbox", r.name, "took", time.Since(began))
	return nil
}

// reboot boots a running sandbox afresh, with its files. After a failure it runs on if its files could not be saved, and otherwise is asleep.
func (w *worker) reboot(r *resident) error {
	n := r.run
	spec := n.template.value.Template
	if spec.Disk() == 0 {
		return fault.Invalid.Errorf("the runtime %s keeps files in memory, so a boot would lose them", spec.Runtime)
	}
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout)
	defer cancel()
	n.seal(0)
	c, err := w.capture(ctx, n, r.newSnapshotID(), n.SaveFiles)
	if err != nil {
		return errors.Join(err, w.reopen(r))
	}
	w.setUnsaved(r, c)
	r.stale = true
	w.leave(r)
	if n.doomed.Load() { // its room is another's, and its next call boots it
		w.end(n)
		return fault.Full.Errorf("the sandbox has made room for another")
	}
	w.halt(n)
	if err = w.revive(r, link.Order{Template: spec}, n.lot); err != nil {
		w.vacate(n.lot)
	}
	return err
}
