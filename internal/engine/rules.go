package engine

import (
	"time"

	"allot.sh/allot/internal/model"
)

// This file says when a search for victims is worth making, and victims.go who
// may be one. How they are chosen is in search.go.

// obstacles records what stood between a line and its victims, for its verdict.
type obstacles struct {
	delayed        bool          // by its own preemption delay
	protectedUntil time.Time     // the soonest end of a minimum runtime that was in the way
	guard          string        // a disruption budget that was
	lane           bool          // the debug lane
	plan           model.GroupID // a senior group whose nodes it kept off
}

// mayEvict is the quick test of whether a search under the rule could succeed, and is due.
func (e *Engine) mayEvict(g *group, s *step, rule model.Rule, l *line) bool {
	var possible bool
	switch q := g.queue; rule {
	case model.RuleConsolidation:
		q.pool.rank()
		possible = q.pool.settings.GPUStrategy == model.BinPack && q.pool.settings.CPUStrategy == model.BinPack &&
			!s.protected && !g.free && s.gpus > 0 && s.gpus <= q.pool.freeGPUs && q.overLimit(s) == nil
	case model.RuleReclaim:
		possible = e.hasClaim(q, s)
	case model.RuleBudget:
		possible = g.contract > 0 && q.couldRotate(s, l.turn.class == debugWork)
	case model.RulePreempt:
		possible = !g.NeverPreempts && q.tier(g.Priority) > 0
	case model.RuleSeniority:
		possible = e.due(g) || g.goesFirst() || q.overtakers > 0 && s.amounts[model.GPU] <= q.couldFree(g, s)
	}
	switch {
	case !possible:
	case e.now.Before(g.delayEnds()):
		l.obstacles.delayed = true
	default:
		return !e.putOff(l)
	}
	return false
}

// putOff reports whether the line's searches must wait until the engine has rested.
func (e *Engine) putOff(l *line) bool {
	if !l.searched || !e.resting() || e.due(l.head()) {
		return false
	}
	l.owed, e.rest.owed = true, true
	return true
}

// couldRotate reports whether a step with a contract could find its GPUs among free ones and those that yield to it.
func (q *queue) couldRotate(s *step, debug bool) bool {
	yielding := q.yielding(debug)
	return yielding > 0 && s.amounts[model.GPU] > 0 && s.amounts[model.GPU] <= yielding+q.pool.spareGPUs()
}

// yielding returns the most GPUs that a leaf's work with a contract could take on the strength of its budgets.
func (q *queue) yielding(debug bool) int64 {
	gpus := q.uncontracted
	if debug {
		gpus += q.lapsed
	}
	for own := q; own.parent != nil; own = own.parent {
		for _, other := range own.parent.children {
			if other != own && own.rivals(other) {
				if gpus += other.uncontracted; debug || own.displaces(other) {
					gpus += other.lapsed
				}
			}
		}
	}
	return gpus
}

// couldFree returns no less than the GPUs that a leaf's senior group could have at once.
func (q *queue) couldFree(g *group, s *step) int64 {
	gpus := q.pool.spareGPUs() + q.overtaking
	if q.tier(g.Priority) > 0 {
		gpus += q.allocated[model.GPU] - q.protected[model.GPU]
	}
	if g.contract > 0 {
		gpus += q.yielding(false)
	}
	for own := q; own.parent != nil; own = own.parent {
		owed := own.guarantees(s)
		for _, other := range own.parent.children {
			if other != own && other.overdrawn(own, owed, s) {
				gpus += other.allocated[model.GPU] - other.protected[model.GPU]
			}
		}
	}
	return gpus
}

// spareGPUs is what is neither allocated nor held, on shared GPUs too.
func (p *pool) spareGPUs() int64 {
	p.rank()
	return max(p.freeGPUs, p.root.fair[model.GPU]-p.root.allocated[model.GPU])
}

// overdrawn reports whether the queue holds more than it may keep from a sibling that asks for the step.
// Between rivals, only a guarantee is reclaimed.
func (q *queue) overdrawn(own *queue, owed bool, s *step) bool {
	return (owed || !own.rivals(q)) && q.allocated != q.protected && !q.allocated.Within(q.mayKeep(owed), s.amounts)
}

// hasClaim reports whether the step keeps its leaf within its fair share, while
// some queue beside its path to the root holds more than it may keep.
func (e *Engine) hasClaim(leaf *queue, s *step) bool {
	for _, r := range [...]model.Resource{model.GPU, model.CPU, model.Memory} {
		if asked := s.amounts[r]; asked > 0 && leaf.allocated[r]+asked > leaf.fair[r] {
			return false
		}
	}
	for own := leaf; own.parent != nil; own = own.parent {
		owed := own.guarantees(s)
		for _, other := range own.parent.children {
			if other != own && other.overdrawn(own, owed, s) {
				return true
			}
		}
	}
	return false
}

// guarantees reports whether the queue's quota covers what it holds and the step too.
func (q *queue) guarantees(s *step) bool {
	return q.allocated.Plus(s.amounts).Within(q.Quota, s.amounts)
}

// guaranteed reports whether the queue's quota covers all the GPUs that it holds.
func (q *queue) guaranteed() bool { return q.allocated[model.GPU] <= q.Quota[model.GPU] }

// mayKeep returns what the queue is safe in holding: only its quota against a
// sibling that asks for its own, and otherwise its entitlement.
func (q *queue) mayKeep(againstQuota bool) model.Amounts {
	if !againstQuota {
		return q.entitlement
	}
	return model.Amounts{min(q.Quota[model.CPU], q.Limit[model.CPU]), min(q.Quota[model.Memory], q.Limit[model.Memory]), min(q.Quota[model.GPU], q.Limit[model.GPU])}
}
