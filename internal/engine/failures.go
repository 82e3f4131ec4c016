package engine

import (
	"time"

	"allot.sh/allot/internal/model"
)

const (
	// A group whose bind fails waits firstBackoff, and twice as long after each further failure.
	firstBackoff = time.Second
	maxBackoff   = 5 * time.Minute
	// respite is how long a group is left alone after an eviction was refused.
	respite = 30 * time.Second
)

// BindFailed reports that a pod of a Start is not bound and will not be. It
// gives up its room, and its group is not tried for a while.
func (e *Engine) BindFailed(id model.PodID, cause string, now time.Time) {
	p := e.pods[id]
	expected := e.BindCancelled(id)
	if !expected || p.group == nil {
		return
	}
	b := &p.group.History.Backoff
	if now.Before(b.Until) {
		return // the failures of one step count once
	}
	delay := min(max(firstBackoff, 2*b.Delay), maxBackoff)
	*b = model.Backoff{Pod: id, Cause: cause, Delay: delay, Until: now.Add(delay)}
	e.historyChanged(p.group)
}

// forgiveFailedBinds ends the backoff of a group whose pods are all bound.
func (e *Engine) forgiveFailedBinds(g *group) {
	allBound := g.unplaced() == 0 && g.counts[binding] == 0 && g.counts[bound] > 0
	if allBound && g.History.Backoff.Delay != 0 {
		g.History.Backoff = model.Backoff{}
		e.historyChanged(g)
	}
}

// BindCancelled reports that a pod of a Start was not even tried. It returns
// whether the engine was still expecting the bind.
func (e *Engine) BindCancelled(id model.PodID) bool {
	p := e.pods[id]
	if p == nil || p.state != binding {
		return false
	}
	e.unseat(p, p.stateAfter(waiting))
	e.retryAll()
	return true
}

// EvictionFailed reports that an eviction was refused. Its group is left alone for a
// while, and the claim that counted on its room is planned again.
func (e *Engine) EvictionFailed(id model.PodID, now time.Time) {
	p := e.pods[id]
	expected := e.EvictionCancelled(id)
	if expected && p.group != nil {
		p.group.History.Respite = now.Add(respite)
		e.historyChanged(p.group)
	}
}

// respiteEnds returns until when the group is left alone. A refusal that its guards may have caused counts only until they yield.
func (g *group) respiteEnds(guardsYield time.Time) time.Time {
	end := g.History.Respite
	if refusedAt := end.Add(-respite); refusedAt.Before(guardsYield) && guardsYield.Before(end) {
		return guardsYield
	}
	return end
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
	e.retryAll()
	return true
}
