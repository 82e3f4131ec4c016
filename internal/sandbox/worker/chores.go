package worker

import (
	"context"
	"encoding/json"
	"time"

	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

const (
	tick = 50 * time.Millisecond
	// A sandbox is active while it uses more than 1/busyShare of a processor.
	busyShare = 20
	// retryDelay follows a chore that failed.
	retryDelay = 2 * time.Second
	// For crowdedLife after free room has fallen short, sandboxes are paused after 1/crowdedShare of their idle.pause.
	crowdedLife  = time.Second
	crowdedShare = 100
	// requestDelay spares one that has just woken until its request has come, and one that has a command until it is asked again.
	requestDelay = 2 * time.Second
	// A busy sandbox stands still for at most 1/saveShare of its time while it is saved.
	saveShare = 20
)

// everyTick repeats a chore for as long as the worker lives.
func (w *worker) everyTick(chore func(now time.Time)) {
	w.chores.Go(func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for {
			select {
			case <-w.ctx.Done():
				return
			case <-ticker.C:
				chore(time.Now())
			}
		}
	})
}

// keepHouse steps idle sandboxes down, finishes what is unfinished, and clears the shelves.
func (w *worker) keepHouse(now time.Time) {
	w.mu.Lock()
	for _, r := range w.residents {
		if !r.busy && r.turn.TryLock() {
			if r.busy = r.stale || r.unsaved != nil || r.run != nil && r.run.due(now, w.isCrowded(now)); r.busy {
				w.chores.Go(func() { w.chore(r) })
			}
			r.turn.Unlock()
		}
	}
	w.mu.Unlock()
	w.copies.expire(now)
	w.templates.expire(now)
}

// isCrowded needs mu.
func (w *worker) isCrowded(now time.Time) bool { return now.Sub(w.crowded) < crowdedLife }

// pauseAfter returns how long the run may be idle before it is paused.
func (n *run) pauseAfter(now time.Time, crowded bool) time.Duration {
	usual := time.Duration(n.template.value.Idle.Pause)
	if crowded && now.After(*n.spared.Load()) {
		return usual / crowdedShare
	}
	return usual
}

// due reports whether it is time to sample the run, or to suspend it.
func (n *run) due(now time.Time, crowded bool) bool {
	if n.paused.Load() {
		return now.Sub(*n.lastActive.Load()) >= time.Duration(n.template.value.Idle.Suspend)
	}
	return now.Sub(n.sampled) >= min(n.pauseAfter(now, crowded)/2, 5*time.Second) || n.needsSaving(now)
}

func (n *run) needsSaving(now time.Time) bool {
	return now.Sub(n.saved) >= max(n.template.value.SaveInterval(), saveShare*n.saveTook)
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
	w.mu.Lock()
	crowded := w.isCrowded(now)
	w.mu.Unlock()
	switch {
	case n == nil || !n.due(now, crowded):
		return nil
	case n.paused.Load():
		return w.checkpoint(r, idling)
	case n.needsSaving(now):
		return w.checkpoint(r, precaution)
	}
	if n.sample(now); now.Sub(*n.lastActive.Load()) < n.pauseAfter(now, crowded) || n.Overfull() {
		return nil
	}
	if n.hasCommands(w.ctx) {
		n.touch()
		n.spareFor(requestDelay)
		return nil
	}
	return w.pause(r)
}

// hasCommands asks the guest whether a process that a user started is alive.
func (n *run) hasCommands(ctx context.Context) bool {
	ctx, cancel := n.whileAlive(ctx, 10*time.Second)
	defer cancel()
	text, _ := n.ask(ctx, machine.GuestPort, "/activity", nil) // a guest that cannot tell has none
	var activity guest.Activity
	return json.Unmarshal(text, &activity) == nil && activity.Busy
}
