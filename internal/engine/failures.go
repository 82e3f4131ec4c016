package engine

import (
	"time"

	"allot.sh/allot/internal/model"
)

const (
	// A group whose bind fails waits firstBackoff, and twice as long after each further failure.
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
	// spareFor is how long a group is left alone after an eviction was refused.
	spareFor = 30 * time.Second
)

// backoff keeps a group whose binds fail from winning the same room in every pass.
type backoff struct {
	pod   model.PodID
	cause string
	delay time.Duration
	until time.Time
}

// BindFailed reports that a pod of a Start is not bound and will not be. It
// gives up its room, and its group is not tried for a while.
func (e *Engine) BindFailed(id model.PodID, cause string, now time.Time) {
	p := e.pods[id]
	if !e.BindCancelled(id) || p.group == nil {
		return
	}
	b := &p.group.backoff
	if !now.Before(b.until) { // the failures of one step count once
		b.delay = min(max(firstBackoff, 2*b.delay), maxBackoff)
		b.pod, b.cause, b.until = id, cause, now.Add(b.delay)
	}
}

// BindCancelled reports that a pod of a Start was not even tried. It returns
// whether the engine was still expecting the bind.
func (e *Engine) BindCancelled(id model.PodID) bool {
	p := e.pods[id]
	if p == nil || p.state != binding {
		return false
	}
	at := p.node
	e.setState(p, p.stateAfter(waiting), nil)
	e.forgetIfUnused(at)
	e.roomFreed = true
	return true
}

// EvictionFailed reports that an eviction was refused. Its group is spared for a
// while, and the claim that counted on its room is planned again.
func (e *Engine) EvictionFailed(id model.PodID, now time.Time) {
	if e.EvictionCancelled(id) && e.pods[id].group != nil {
		e.pods[id].group.sparedUntil = now.Add(spareFor)
	}
}

// EvictionCancelled reports that an eviction was not even tried. It returns
// whether the engine was still expecting it.
func (e *Engine) EvictionCancelled(id model.PodID) bool {
	p := e.pods[id]
	if p == nil || p.state != leaving || !p.Deadline.IsZero() {
		return false
	}
	for _, b := range e.guardsOf(p) {
		b.spent = max(0, b.spent-1)
	}
	e.setState(p, bound, p.node)
	e.dropMoves(func(m *move) bool { return m.victim == id })
	e.roomFreed = true
	return true
}
