package engine

import "allot.sh/allot/internal/model"

// The minimum of a semi-preemptible group is its core, and is protected. A core
// must fit the quota when it starts, but it can grow afterwards: the minimum is
// raised, or a large pod takes a small one's place. So a queue's cores are
// protected only for as long as its quota covers them, with all else that is.

// markCore flags the pods that make up a semi-preemptible group's minimum, and
// returns their size. While the minimum is not met, that is all that it has.
func (g *group) markCore() model.Amounts {
	core, complete := g.minimum()
	for p := range g.pods() {
		p.core = !complete && p.state.allocated()
	}
	if !complete {
		return g.allocated
	}
	for _, p := range core {
		p.core = true
	}
	return totalCharge(core)
}

// reviewCores gives cores their protection or takes it away, wherever a queue's pledges have changed.
func (e *Engine) reviewCores() {
	e.dirty.cores = false
	for g := range e.semis {
		q := g.queue
		exposed := q != nil && !q.ghost && !q.pledged.Within(q.Quota, g.charge.pledged)
		if exposed != g.coreExposed {
			g.coreExposed = exposed
			e.touch(g)
			e.retryAll()
		}
	}
	e.refreshGroups()
}

// hasCore reports whether the group is semi-preemptible, and its minimum is protected.
func (g *group) hasCore() bool { return g.preemptibility == model.SemiPreemptible && !g.coreExposed }

// Core returns the pods that are protected as a semi-preemptible group's minimum, in the order in which they start.
func (e *Engine) Core(id model.GroupID) (core []model.PodID) {
	if g := e.groups[id]; g != nil && g.hasCore() {
		for _, p := range g.podsInOrder() {
			if p.core && !p.standIn {
				core = append(core, p.ID)
			}
		}
	}
	return core
}
