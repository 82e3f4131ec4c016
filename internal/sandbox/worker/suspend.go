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

// suspend steps a sandbox down, or only saves it. Unless it is only paused, its state is in the store on success.
func (w *worker) suspend(order link.Order) error {
	r, leave := w.visit(order.Sandbox)
	defer leave()
	err := w.inTurn(r.id, func(r *resident) error {
		switch {
		case r.run == nil:
			return w.report(r) // the records may think that it is held
		case order.To == sandbox.Paused:
			r.run.seal(patience)
			return cmp.Or(w.reopen(r), w.pause(r))
		case order.To == sandbox.Running:
			return w.checkpoint(r, forking)
		}
		return w.checkpoint(r, stopping)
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
	w.shrink(r.run)
	return w.report(r)
}

// reopen undoes a seal.
func (w *worker) reopen(r *resident) error {
	err := r.run.open(w.ctx)
	go w.listen(r.run.ctx, r.id, r.run)
	return err
}

// purpose is what a snapshot is taken for.
type purpose int

const (
	stopping   purpose = iota // the machine ends
	idling                    // the machine is kept warm
	forking                   // the sandbox carries on, with its connections, and the copy stays for its forks
	precaution                // the sandbox carries on, and nobody is likely to want the copy
)

// checkpoint takes a local snapshot of a run, which a chore then saves. If that fails
// the sandbox runs on, or else the error says that it was lost.
func (w *worker) checkpoint(r *resident, why purpose) error {
	ctx, cancel := context.WithTimeout(w.ctx, stepTimeout)
	defer cancel()
	n, began := r.run, time.Now()
	wasPaused, ends := n.paused.Load(), why == stopping || why == idling
	// It stays paused to all others, since it has only a paused sandbox's room.
	err := n.SetPaused(false)
	if ends {
		n.seal(patience)
	}
	var c snapshot.Copy
	if err == nil {
		w.killForMemory(r) // or else the snapshot might not fit the machine that restores it
		c, err = w.capture(ctx, n, r.newSnapshotID(), n.Checkpoint)
	}
	r.stale, n.saved, n.saveTook = true, time.Now(), time.Since(began)
	if err != nil {
		return w.survive(ctx, r, err, ends)
	}
	w.setUnsaved(r, c)
	life := time.Duration(n.template.value.Idle.Store)
	switch why {
	case precaution:
		r.keep = time.Time{}
	case forking:
		r.keep = time.Now().Add(life)
	case stopping, idling:
		r.keep = n.lastActive.Load().Add(life)
	}
	switch {
	case !ends:
		err = n.SetPaused(wasPaused)
	case why == idling && time.Now().Before(r.keep):
		w.leave(r)
		n.paused.Store(false)
		w.keepWarm(n, c.Index.ID, c.Dir)
	default:
		w.stop(r)
	}
	_ = w.report(r) // it is held either way
	return err
}

// survive deals with a checkpoint that failed.
func (w *worker) survive(ctx context.Context, r *resident, failure error, sealed bool) error {
	n, code := r.run, fault.CodeOf(failure)
	if (!sealed || w.reopen(r) == nil) && n.answers(ctx) && n.SetPaused(n.paused.Load()) == nil {
		n.touch() // so that it is not tried again at once
		return code.Errorf("cannot save the sandbox, which is still running: %v", failure)
	}
	w.stop(r)
	w.goBack(r, fmt.Sprintf("a checkpoint failed: %v", failure))
	_ = w.report(r)
	return code.Errorf("cannot save the sandbox, which has gone back to its latest snapshot: %v", failure)
}

// capture has a run write a snapshot.
func (w *worker) capture(ctx context.Context, n *run, id string, write func(context.Context, string) error) (c snapshot.Copy, err error) {
	err = w.withDisk(func() error {
		dir := w.newPath()
		if err = os.Mkdir(dir, 0o700); err == nil {
			err = write(ctx, dir)
		}
		if err == nil {
			c, err = snapshot.Scan(id, dir)
		}
		if err != nil {
			_ = os.RemoveAll(dir)
			return err
		}
		c.Index.Origin = n.origin
		return nil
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
			w.goBack(r, err.Error())
			_ = w.report(r)
		}
		return err
	} else if err != nil {
		return code.Errorf("the snapshot is only on the worker %s, which keeps trying: %v", w.Name, err)
	}
	r.parent, r.fresh = index, index.ID
	if r.unsaved == it {
		it.value.Index, r.unsaved = index, nil
		w.copies.release(it, r.keep)
	}
	return w.report(r)
}
