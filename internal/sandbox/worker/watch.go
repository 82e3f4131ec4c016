package worker

import (
	"context"
	"encoding/json"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

const (
	// maxKills is how many processes are killed for memory before the sandbox is booted afresh.
	maxKills = 8
	// killTimeout bounds the guest's answer, and releaseTimeout the wait for a killed process's memory.
	killTimeout    = 20 * time.Second
	releaseTimeout = time.Second
	// lossInterval keeps a guest from flooding the records.
	lossInterval = 200 * time.Millisecond
)

// during calls a function in a sandbox's turn, unless a run of it is over by then, and reports what that changes.
func (w *worker) during(id string, n *run, do func(*resident)) {
	_ = w.inTurn(id, func(r *resident) error {
		if r.run != n || w.ctx.Err() != nil {
			return nil
		}
		if do(r); r.stale {
			return w.report(r)
		}
		return nil
	})
}

// watch reports the loss if a machine ends by itself.
func (w *worker) watch(id string, n *run) {
	select {
	case <-n.stopped:
	case <-n.Done():
		w.during(id, n, func(r *resident) {
			w.stop(r)
			w.goBack(r, n.Err().Error())
		})
	}
}

// listen reports the losses that a guest finds itself, until the run is sealed.
func (w *worker) listen(open context.Context, id string, n *run) {
	for open.Err() == nil {
		cause, err := n.askLoss(open, "/loss?wait=true")
		switch {
		case cause != "":
			w.during(id, n, func(r *resident) { w.loseProcess(r, cause) })
		case err == nil || fault.CodeOf(err) == fault.Invalid:
			return // this guest has no such call
		}
		time.Sleep(lossInterval)
	}
}

func (n *run) askLoss(ctx context.Context, path string) (cause string, err error) {
	text, err := n.ask(ctx, machine.GuestPort, path, struct{}{})
	var loss guest.Loss
	_ = json.Unmarshal(text, &loss) // what is no loss has no cause
	return loss.Cause, err
}

func (w *worker) loseProcess(r *resident, cause string) {
	r.run.expectRestart()
	w.lose(r, cause)
}

// guardMemory looks for sandboxes that are past their memory limit.
func (w *worker) guardMemory(time.Time) {
	running := map[string]*run{}
	w.mu.Lock()
	for id, r := range w.residents {
		if r.awake != nil && !r.awake.paused.Load() {
			running[id] = r.awake
		}
	}
	w.mu.Unlock()
	for id, n := range running {
		if n.Overfull() && n.relieving.CompareAndSwap(false, true) {
			w.chores.Go(func() {
				defer n.relieving.Store(false)
				w.during(id, n, w.relieve)
			})
		}
	}
}

// relieve brings a sandbox back under its memory limit, and loses as little as it can: some processes, or else all of them.
func (w *worker) relieve(r *resident) {
	if r.run.paused.Load() || w.killForMemory(r) {
		return
	}
	const cause = "it ran out of memory"
	if err := w.reboot(r); err == nil {
		w.lose(r, cause+", and was booted afresh. Its files are kept, and its processes are gone.")
	} else if r.run != nil {
		w.stop(r)
		w.goBack(r, cause+", and its files could not be saved ("+err.Error()+")")
	} else {
		w.lose(r, cause+", and was stopped. Its files are kept, and its processes are gone.")
	}
}

// killForMemory has the guest kill what is to blame, and reports whether the sandbox is then within its limit.
func (w *worker) killForMemory(r *resident) bool {
	n := r.run
	for kills := 0; n.Overfull(); kills++ {
		if kills == maxKills {
			return false
		}
		var cause string
		_ = n.WithHeadroom(func() (err error) {
			ctx, cancel := n.whileAlive(w.ctx, killTimeout)
			defer cancel()
			if cause, err = n.askLoss(ctx, "/relieve"); cause != "" {
				n.awaitRelease()
			}
			return err
		})
		if cause == "" {
			return !n.Overfull()
		}
		w.loseProcess(r, cause)
	}
	return true
}

// awaitRelease waits while the memory of a process that has gone is still being given back.
func (n *run) awaitRelease() {
	least, fell := n.Memory(), time.Now()
	for n.Overfull() && time.Since(fell) < releaseTimeout {
		time.Sleep(10 * time.Millisecond)
		if now := n.Memory(); now < least {
			least, fell = now, time.Now()
		}
	}
}
