package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// reservationsIn lists what reservations have to do with a group's wait in one of its queues.
// One that has yet to start is named only if the step could start but for it.
func (e *Engine) reservationsIn(leaf *queue, g *group, s *step, couldStart bool) (reasons []model.Reason) {
	reason := func(code model.Code, r *reservation) model.Reason {
		return model.Reason{Code: code, Text: r.Name, Queue: r.Queue, From: r.Start, Until: r.End}
	}
	stay := e.stayAfterHold(g, s)
	for _, r := range e.standing {
		keepsOut := stay.obstructs(r, e.now) || r.pausedIn == e.version
		isActive := r.stage == model.Active
		isTaken := isActive && (r.isMaintenance() || r.used() > 0)
		isInTheWay := (couldStart && keepsOut) || (!r.couldTake(leaf, g, s) && (isTaken || (isActive && keepsOut)))
		if isInTheWay && slices.ContainsFunc(r.nodes, func(n *node) bool { return n.pool == leaf.pool && e.couldUseInTime(s, n) }) {
			reasons = append(reasons, reason(model.Reserved, r))
			break
		}
	}
	if r := e.reservationFor(leaf, g, s); r != nil && r.stage == model.Accepted {
		reasons = append(reasons, reason(model.AwaitsReservation, r))
	}
	return reasons
}

func (e *Engine) isKeptFromReserved(g *group, s *step) bool {
	stay := e.stayAfterHold(g, s)
	return slices.ContainsFunc(e.standing, func(r *reservation) bool { return stay.obstructs(r, e.now) })
}

// stayAfterHold returns the stay of a step that must first wait for others to leave.
func (e *Engine) stayAfterHold(g *group, s *step) stay {
	return e.stayOf(g, s.pods, e.stamp().Add(holdMargin))
}

// couldUseInTime is like couldUse, once any maintenance is over.
func (e *Engine) couldUseInTime(s *step, n *node) bool {
	takes := func(p *pod) bool { return p.shape.filter.Admits(&n.Node) && n.largeEnough(p.shape) }
	return n.fact().Unusable == "" && slices.ContainsFunc(s.pods, takes)
}

// reservationFor returns the soonest that could take a group's step in one of its queues, or nil.
func (e *Engine) reservationFor(leaf *queue, g *group, s *step) *reservation {
	if i := slices.IndexFunc(e.standing, func(r *reservation) bool { return r.couldTake(leaf, g, s) }); i >= 0 {
		return e.standing[i]
	}
	return nil
}

func (r *reservation) couldTake(leaf *queue, g *group, s *step) bool {
	asked := s.amounts[model.GPU]
	return r.queue != nil && r.queue.contains(leaf) && !g.background && asked > 0 && asked <= r.Grant.GPUs
}
