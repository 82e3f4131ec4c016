package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// A plan names the nodes on which a senior group will start, once the contracts
// and run limits in its way have ended. It holds no room. It only keeps out work
// that would still be in the way by then (backfill.go), and is proved again in every round.

// leastGrace is the time that a plan allows for evicted pods to stop, at least.
const leastGrace = time.Minute

// plan is what is derived from the Plan in its group's History.
type plan struct {
	group *group
	nodes bitset.Set
	// freed is what its victims give back to each queue from the group's own up.
	freed []model.Amounts
	// takes is what each queue loses to it, of work with no run limit.
	takes map[*queue]model.Amounts
	// entitled says that its group's queues would then be within their entitlements, and so may reclaim.
	entitled bool
	stakes   stakes
}

// bidAhead returns the bid with which a group looks for a plan.
func (e *Engine) bidAhead(g *group, s step, within bitset.Set) bid {
	s.within = intersect(s.within, within)
	b := e.newBid(g, &s, model.RuleSeniority, inTime)
	b.holdsStart = e.now.Add(leastGrace)
	return b
}

// bidForPlan returns the bid with which a group's plan is proved. It is more lenient
// than the one that made it, so that a promise is not broken by time alone.
func (e *Engine) bidForPlan(p *plan) bid {
	g := p.group
	prices := e.priced(&g.step, g.queue.pool)
	b := e.bidAhead(g, prices[len(prices)-1], p.nodes)
	b.promised, b.holdsStart = true, e.now
	return b
}

// endsByDue reports whether the bid proves a plan, and the group will have reached its run limit when that is due.
func (b *bid) endsByDue(g *group) bool {
	end := b.endsAt(g)
	return b.promised && !end.IsZero() && !end.After(b.claimant.History.Plan.Due)
}

// foresee finds the placement whose victims are soonest gone, and leaves it in the
// trial. It returns when they may go and when they will have, or a zero plan.
func (s *search) foresee() (p model.Plan) {
	if !s.run() {
		return p
	}
	p.Due, p.Start = model.Later(s.now, s.claimant.delayEnds()), s.now
	grace := leastGrace
	for i := range s.trial.pieces {
		if pc := &s.trial.pieces[i]; !pc.spared {
			p.Due = model.Later(p.Due, pc.from)
			grace = max(grace, pc.seed[0].grace())
		}
	}
	for _, seat := range s.trial.seats {
		p.Nodes = append(p.Nodes, seat.node.Name)
		for _, other := range seat.node.pods {
			grace = max(grace, other.grace())
			if other.state == leaving {
				p.Start = model.Later(p.Start, other.Deadline)
			}
		}
	}
	slices.Sort(p.Nodes)
	p.Nodes = slices.Compact(p.Nodes)
	p.Start = model.Later(p.Start, p.Due.Add(grace))
	return p
}

func intersect(a, b bitset.Set) bitset.Set {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return bitset.Set(nil).Intersect(a, b)
}

// makePlan gives a senior group that has just failed to start a plan, if its wait has a bound.
func (e *Engine) makePlan(g *group, s *step, l *line) {
	p := e.draftPlan(g, s, l, e.now)
	for e.crossesReservation(g, &p) { // which the next draft keeps clear of
		p = e.draftPlan(g, s, l, p.Start)
	}
	e.awaitClosing(g, 0)
	if p.Due.Equal(e.now) {
		e.awaitClosing(g, p.Start.Sub(e.now))
	}
	if !p.Due.After(e.now) {
		return
	}
	// It must pass now the proof that it will be put to later.
	g.History.Plan = p
	e.adoptPlan(g)
	if proved, metBinding := e.prove(g.plan); !proved {
		l.searchAgain = l.searchAgain || metBinding
		e.forgetPlan(g)
		return
	}
	e.historyChanged(g)
	e.unreported.set(g, true)
}

// draftPlan returns the soonest plan on the nodes that are open to a start at some time.
func (e *Engine) draftPlan(g *group, s *step, l *line, start time.Time) model.Plan {
	defer e.trial.undo(mark{})
	search := &search{bid: e.bidAhead(g, *s, intersect(e.unplanned(g.queue.pool), e.openToPlan(g, s, start))), line: l}
	p := search.foresee()
	e.waste(search.visits)
	if shortfall := e.laneShortfall(g, s); shortfall > 0 && !p.Due.IsZero() {
		due := model.Later(p.Due, e.laneClears(g.queue.pool, shortfall))
		p.Due, p.Start = due, p.Start.Add(due.Sub(p.Due))
	}
	return p
}

// adoptPlan puts into effect the plan in the group's History, which is yet to be proved.
func (e *Engine) adoptPlan(g *group) {
	g.plan = &plan{group: g}
	i, _ := slices.BinarySearchFunc(e.plans, g, func(p *plan, g *group) int { return compareGroups(p.group, g) })
	e.plans = slices.Insert(e.plans, i, g.plan)
	if !e.dirty.nodes {
		e.markNodes(g.plan)
	}
}

// markNodes marks the plan's nodes as its own, as far as they exist and are no other's.
func (e *Engine) markNodes(p *plan) {
	p.nodes = bitset.New(len(e.index))
	for _, name := range p.group.History.Plan.Nodes {
		n := e.nodes[name]
		if n != nil && n.pool != nil && n.plan == nil {
			n.plan = p
			p.nodes.Add(n.index)
		}
	}
}

func (e *Engine) dropPlan(g *group) {
	if g.plan == nil {
		return
	}
	e.forgetPlan(g)
	e.historyChanged(g)
	e.unreported.set(g, true)
	e.retryAll()
}

func (e *Engine) forgetPlan(g *group) {
	for _, name := range g.History.Plan.Nodes {
		if n := e.nodes[name]; n != nil && n.plan == g.plan {
			n.plan = nil
		}
	}
	e.plans = without(e.plans, g.plan)
	g.plan, g.History.Plan = nil, model.Plan{}
}

// checkPlans leaves each queue with the senior whose plan still holds, or with none.
// A group that loses its plan makes another when it is next served.
func (e *Engine) checkPlans() {
	for _, q := range e.backlogged {
		q.senior = nil
	}
	for _, p := range slices.Clone(e.plans) {
		g := p.group
		if g.line != nil && g.queue.senior == nil && e.stands(p) {
			g.queue.senior = g
		} else {
			e.dropPlan(g)
		}
	}
}

// stands reports whether a plan is kept. Pods that are being bound are judged once they are bound.
func (e *Engine) stands(p *plan) bool {
	proved, metBinding := e.prove(p)
	return proved || metBinding
}

// prove reports whether the plan's victims will still be gone in time, and notes what they would free.
func (e *Engine) prove(p *plan) (proved, metBinding bool) {
	promised := &p.group.History.Plan
	if !e.now.Before(promised.Start) || !e.couldBeSenior(p.group) || e.crossesReservation(p.group, promised) {
		return false, false
	}
	defer e.trial.undo(mark{})
	search := &search{bid: e.bidForPlan(p), line: &line{}}
	found := search.foresee()
	if found.Due.IsZero() || found.Due.After(model.Later(promised.Due, e.now)) {
		return false, search.metBinding
	}
	p.noteVictims(&e.trial)
	p.stakes = search.stakes()
	return true, search.metBinding
}

func (p *plan) noteVictims(t *trial) {
	p.entitled, p.freed, p.takes = true, p.freed[:0], map[*queue]model.Amounts{}
	for i := range t.pieces {
		for q := t.pieces[i].group.queue; q != nil; q = q.parent {
			p.takes[q] = q.taken.Minus(q.takenExpiring)
		}
	}
	asked := p.group.step.amounts
	for q := p.group.queue; q != nil; q = q.parent {
		p.freed = append(p.freed, q.taken)
		if q.parent != nil && !q.kept().Plus(asked).Within(q.entitlement, asked) {
			p.entitled = false
		}
	}
}

// due reports whether the group has a plan whose time has come.
func (e *Engine) due(g *group) bool { return g.plan != nil && !e.now.Before(g.History.Plan.Due) }
