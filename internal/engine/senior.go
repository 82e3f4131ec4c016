package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// A queue's senior group is the first of its blocked groups that would start once
// the queue's own work of no higher priority, and all lawful victims, were gone.
// Later work may still use free room, and is then an overtaker: a lawful victim
// for it. Where its wait has a bound, it has a plan too (plan.go).
//
// Finding the senior takes a search, so none is named until that could matter.

// goesFirst reports whether the group has a contract, needs more than a node and has never started. Smaller
// work can start in any gap and it cannot, so it goes first within its priority, and as a senior needs no margin.
func (g *group) goesFirst() bool {
	return g.contract > 0 && g.History.Started.IsZero() && !g.running && g.step.amounts[model.GPU] > g.oneNode
}

// couldBeSenior is the part of being eligible that takes no search.
func (e *Engine) couldBeSenior(g *group) bool {
	q, s := g.queue, &g.step
	if g.running || g.counts[held] > 0 || g.NeverPreempts || g.roams() || q.overQuota(s) != nil ||
		!s.amounts.Within(q.pool.root.fair, s.amounts) {
		return false
	}
	for at := q; at.parent != nil; at = at.parent {
		bound := at.entitlement
		switch {
		case at.budget == nil:
		case g.contract > 0:
			bound = at.Limit
		default:
			bound = at.mayKeep(true)
		}
		if !s.amounts.Within(bound, s.amounts) {
			return false
		}
	}
	return e.couldFit(s.pods[0], q.pool)
}

// noteOvertaking is called as a group takes room. Room that was held for it was judged when it was taken.
func (e *Engine) noteOvertaking(g *group) {
	if g.line == nil {
		return
	}
	at := g.History.Overtook
	if g.placed()+g.counts[held] == 0 {
		at = time.Time{}
	}
	if at.IsZero() && e.overtakes(g) {
		at = e.now
	}
	if !at.Equal(g.History.Overtook) {
		g.History.Overtook, e.out.Changed = at, append(e.out.Changed, g.ID)
	}
}

// overtakes reports whether the group, by taking room now, passes one that may have seniority over it.
func (e *Engine) overtakes(g *group) bool {
	if g.Preemptibility == model.NonPreemptible || g.mending() || g.Preemptibility == model.SemiPreemptible && !g.running {
		return false
	}
	for l := range g.queue.stalled.All() {
		other := l.head()
		if l.Compare(g.line) >= 0 {
			break
		}
		if !g.yieldsTo(other) && other.outranks(g) && e.couldBeSenior(other) {
			return true
		}
	}
	return false
}

// yieldsTo reports whether the group must make way for another of its queue in any case, having neither contract nor guarantee.
func (g *group) yieldsTo(other *group) bool {
	return g.free && other.contract > 0 && g.queue.Quota[model.GPU] == 0
}

// outranks reports whether the group comes before what another of its queue starts next.
func (g *group) outranks(other *group) bool {
	return g.Priority > other.Priority || g.Priority == other.Priority && (other.running || other.free && !g.free || g.goesFirst() || compareGroups(g, other) < 0 && !other.goesFirst())
}

// overtook reports whether the group took room while the other waited.
func (g *group) overtook(other *group) bool {
	at := g.History.Overtook
	return !at.IsZero() && g.Priority <= other.Priority && !latest(other.Created, other.History.Evicted).After(at)
}

// overtook reports whether all of the piece started while the other group waited, and is behind it.
// The times of binds are known only to the second.
func (pc *piece) overtook(other *group) bool {
	g := pc.group
	if (!g.running || !g.History.Started.Before(g.History.Overtook)) && (g.free && !other.free || other.goesFirst() || compareGroups(other, g) < 0) {
		return true
	}
	return !pc.whole() && !pc.holds && pc.seed[0].Bound.After(g.started()) && pc.seed[0].Bound.Add(time.Second).After(g.History.Overtook)
}

// seniorityMatters reports whether a senior group of the line could have victims or a plan that it would otherwise lack.
func (l *line) seniorityMatters() bool {
	q := l.queue
	return q.overtakers > 0 || l.first || q.pool.root.bounded > 0 || !l.obstacles.protectedUntil.IsZero() || l.head().plan != nil
}

// standsFor reports whether the head of the line is its queue's senior, or could take over from it.
func (e *Engine) standsFor(l *line) bool {
	senior := l.queue.senior
	vacant := senior == nil || senior.line == l || l.Compare(senior.line) < 0 || !e.couldBeSenior(senior)
	return vacant && l.turn.class != debugWork && e.couldBeSenior(l.head())
}

// elect makes the head of a line that could not be served its queue's senior, if it is eligible.
// One with a plan is, for as long as checkPlans can prove it.
func (e *Engine) elect(g *group, s *step, l *line) bool {
	q := g.queue
	if !e.standsFor(l) || g.plan == nil && !e.eligible(g, s, l) {
		// An older group may have joined the senior's line ahead of it.
		if q.senior == g || q.senior != nil && q.senior.line == l && q.senior.plan == nil {
			e.resign(q)
		}
		return false
	}
	if q.senior != g {
		if q.senior != nil {
			e.resign(q)
		}
		q.senior, e.unreported[g] = g, struct{}{}
	}
	return true
}

// resign leaves the queue without a senior. The groups behind it may now stand.
func (e *Engine) resign(q *queue) {
	g := q.senior
	q.senior, e.claimsChanged, e.windfall = nil, true, true
	e.resignations++
	e.dropPlan(g)
	if g.unplaced() > 0 {
		e.unreported[g] = struct{}{}
	}
}

// eligible reports whether the step would fit if all that could ever make way for it did.
func (e *Engine) eligible(g *group, s *step, l *line) bool {
	search := e.newSearch(g, s, l, model.RuleSeniority, atBest)
	defer func() { e.rest.wasted += search.visits }()
	if !search.couldSeat() {
		return false
	}
	// Counting is exact for equal pods that care for nothing but room.
	first := s.pods[0]
	if !g.root.located && !first.sociable() && !first.shape.stocked && len(first.shape.ports)+len(first.shape.Named) == 0 &&
		!slices.ContainsFunc(s.pods, func(p *pod) bool { return p.shape != first.shape }) {
		return true
	}
	defer e.trial.undo(mark{})
	pl := placer{Engine: e, pool: g.queue.pool, views: laterOnly, search: search}
	return pl.placeStep(g, s) == nil
}
