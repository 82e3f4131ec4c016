package worker

import (
	"time"
)

const (
	tick = 50 * time.Millisecond
	// A sandbox is active while it uses more than 1/busyShare of a processor.
	busyShare = 20
	// retryDelay follows a chore that failed.
	retryDelay = 2 * time.Second
)

// keepHouse steps idle sandboxes down, finishes what is unfinished, and clears the shelves.
func (w *worker) keepHouse() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-w.ctx.Done():
			return
		case now := <-ticker.C:
			w.mu.Lock()
			for _, r := range w.residents {
				if !r.busy && r.turn.TryLock() {
					if r.busy = r.stale || r.unsaved != nil || r.run != nil && r.run.due(now); r.busy {
						w.chores.Go(func() { w.chore(r) })
					}
					r.turn.Unlock()
				}
			}
			w.mu.Unlock()
			w.copies.expire(now)
			w.templates.expire(now)
		}
	}
}

// due reports whether it is time to sample the run, or to suspend it.
func (n *run) due(now time.Time) bool {
	idle := n.template.value.Idle
	if n.paused.Load() {
		return now.Sub(*n.lastActive.Load()) >= time.Duration(idle.Suspend)
	}
	return now.Sub(n.sampled) >= min(time.Duration(idle.Pause)/2, 5*time.Second)
}

// sample counts a request, a connection to the outside or real work as activity.
func (n *run) sample(now time.Time) {
	cpu := n.CPUTime()
	worked := !n.sampled.IsZero() && cpu-n.cpu > now.Sub(n.sampled)/busyShare
	if worked || n.requests.Load() > 0 || n.proxy != nil && n.proxy.Busy() {
		n.touch()
	}
	n.sampled, n.cpu = now, cpu
}

func (w *worker) chore(due *resident) {
	r, leave := w.visit(due.id)
	defer leave()
	err := w.inTurn(r.id, w.stepDown)
	if saveErr := w.save(r); err == nil {
		err = saveErr
	}
	if err != nil && w.ctx.Err() == nil {
		w.Log.Warn("cannot step a sandbox down", "id", r.id, "error", err)
		select {
		case <-w.ctx.Done():
		case <-time.After(retryDelay):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	due.busy = false
}

func (w *worker) stepDown(r *resident) error {
	n, now := r.run, time.Now()
	if n == nil || !n.due(now) {
		return nil
	}
	if n.paused.Load() {
		return w.checkpoint(r)
	}
	if n.sample(now); now.Sub(*n.lastActive.Load()) >= time.Duration(n.template.value.Idle.Pause) {
		return w.pause(r)
	}
	return nil
}
