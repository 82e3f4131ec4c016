package worker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// suspend steps a sandbox down. Unless it is only paused, its state is in the store on success.
func (w *worker) suspend(order link.Order) error {
	r, leave := w.visit(order.Sandbox)
	defer leave()
	err := w.inTurn(r.id, func(r *resident) error {
		switch {
		case r.run == nil:
			return w.report(r) // the records may think that it is held
		case order.To == sandbox.Paused:
			r.run.seal(patience)
			return cmp.Or(r.run.open(w.ctx), w.pause(r))
		}
		return w.checkpoint(r)
	})
	if err != nil || order.To == sandbox.Paused {
		return err
	}
	if err := w.save(r); err != nil || order.To != sandbox.Stored {
		return err
	}
	return w.inTurn(r.id, func(r *resident) error {
		w.copies.drop(order.Snapshot)
		if r.parent != nil {
			w.copies.drop(r.parent.ID)
		}
		_, _ = w.heartbeat() // so that the caller sees the copy gone; the next one would tell too
		return nil
	})
}

func (w *worker) pause(r *resident) error {
	if err := r.run.setPaused(true); err != nil {
		return err
	}
	defer w.change(func() {}) // a parked request may now have its room
	return w.report(r)
}

// checkpoint turns a run into a local snapshot, which a chore then saves. If that fails
// the sandbox runs on, or else the error says that it was lost.
func (w *worker) checkpoint(r *resident) error {
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout)
	defer cancel()
	n := r.run
	spec := n.template.value.Template
	r.stale = true
	c, err := w.capture(ctx, n, spec.ID+"/"+r.id+"-"+sandbox.NewID())
	if err != nil {
		code := fault.CodeOf(err)
		if n.open(w.ctx) == nil && n.answers(ctx) {
			n.touch() // so that it is not tried again at once
			return code.Errorf("cannot suspend the sandbox, which is still running: %v", err)
		}
		w.stop(r)
		w.lose(r, fmt.Sprintf("a checkpoint failed: %v", err))
		_ = w.report(r)
		return code.Errorf("cannot suspend the sandbox, which has gone back to its latest snapshot: %v", err)
	}
	w.discardUnsaved(r)
	r.unsaved, _ = w.copies.take(c.Index.ID, func() (snapshot.Copy, error) { return c, nil })
	r.keep = n.lastActive.Load().Add(time.Duration(spec.Idle.Store))
	w.stop(r)
	_ = w.report(r) // it is held either way
	return nil
}

// capture seals a run and writes its snapshot.
func (w *worker) capture(ctx context.Context, n *run, id string) (c snapshot.Copy, err error) {
	if err := n.setPaused(false); err != nil {
		n.seal(0)
		return c, err
	}
	n.seal(patience)
	err = w.withDisk(func() error {
		dir := w.newPath()
		if err = os.Mkdir(dir, 0o700); err == nil {
			err = n.Checkpoint(ctx, dir)
		}
		if err == nil {
			c, err = snapshot.Scan(id, dir)
		}
		if err != nil {
			_ = os.RemoveAll(dir)
		}
		return err
	})
	return c, err
}

// answers probes the guest, because a runtime may say that it runs when it no longer does.
func (n *run) answers(ctx context.Context) bool {
	ctx, cancel := n.whileAlive(ctx, 30*time.Second)
	defer cancel()
	_, err := n.ask(ctx, machine.GuestPort, "/health", nil)
	return err == nil
}

// whileAlive returns a context that ends with the machine, or after a time.
func (n *run) whileAlive(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	go func() {
		select {
		case <-n.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// save uploads a sandbox's latest snapshot, and lets go of the sandbox unless it has woken meanwhile.
func (w *worker) save(r *resident) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.turn.Lock()
	defer r.turn.Unlock()
	// The parent's chunks are safe from collection only once the records name it.
	if r.stale {
		if err := w.report(r); err != nil {
			return err
		}
	}
	if r.unsaved == nil {
		return nil
	}
	it := w.copies.share(r.unsaved)
	defer w.copies.release(it, time.Time{})
	local, golden, parent := it.value, r.golden, r.parent
	r.turn.Unlock()
	index, err := w.Store.Upload(w.ctx, local, golden, parent)
	r.turn.Lock()
	if code := fault.CodeOf(err); code == fault.Damaged && r.unsaved == it {
		if w.discardUnsaved(r); r.run == nil {
			w.lose(r, err.Error())
			_ = w.report(r)
		}
		return err
	} else if err != nil {
		return code.Errorf("the snapshot is only on the worker %s, which keeps trying: %v", w.Name, err)
	}
	r.parent, r.fresh = index, index.ID
	if r.unsaved == it && r.run == nil {
		it.value.Index, r.unsaved = index, nil
		w.copies.release(it, r.keep)
	} else if r.unsaved == it {
		w.discardUnsaved(r)
	}
	return w.report(r)
}
