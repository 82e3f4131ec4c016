package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// A plan names the nodes on which a senior group will start, once the contracts
// and run limits in its way have ended. It holds no room. It only keeps out work
// that would still be in the way by then, and is proved again whenever its nodes change.

// leastGrace is the time that a plan allows for evicted pods to stop, at least.
const leastGrace = time.Minute

// plan is what is derived from the Plan in its group's History.
type plan struct {
	group *group
	nodes bitset.Set
	stale bool
	// freed is what its victims give back to each queue from the group's own up.
	freed []model.Amounts
	// takes is what each queue loses to it, of work with no run limit.
	takes map[*queue]model.Amounts
	// entitled says that its group's queues would then be within their entitlements, and so may reclaim.
	entitled bool
}

// foresee finds, within some nodes, the placement for the step whose victims are soonest gone.
// It leaves that in the trial, and returns when they may go and when they will have.
func (e *Engine) foresee(g *group, s step, l *line, within bitset.Set, planned bool) (p model.Plan, search *search) {
	s.within = intersect(s.within, within)
	search = e.newSearch(g, &s, l, model.RuleSeniority, inTime)
	if search.holdsStart = e.now.Add(leastGrace); planned { // it was given that allowance when it was made
		search.noMargin, search.holdsStart = true, e.now
	}
	if !search.run() {
		return model.Plan{}, search
	}
	p.Due, p.Start = latest(e.now, g.delayEnds()), e.now
	grace := leastGrace
	for i := range e.trial.pieces {
		if pc := &e.trial.pieces[i]; !pc.spared {
			p.Due, grace = latest(p.Due, pc.due), max(grace, pc.seed[0].Grace)
		}
	}
	for _, seat := range e.trial.seats {
		p.Nodes = append(p.Nodes, seat.node.Name)
		for _, other := range seat.node.pods {
			if grace = max(grace, other.Grace); other.state == leaving {
				p.Start = latest(p.Start, other.Deadline)
			}
		}
	}
	slices.Sort(p.Nodes)
	p.Nodes, p.Start = slices.Compact(p.Nodes), latest(p.Start, p.Due.Add(grace))
	return p, search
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
	p, search := e.foresee(g, *s, l, e.unplanned(g.queue.pool), false)
	e.trial.undo(mark{})
	e.rest.wasted += search.visits
	if p.Due.IsZero() {
		return
	}
	if shortfall := e.laneShortfall(g, s); shortfall > 0 {
		due := latest(p.Due, e.laneClears(g.queue.pool, shortfall))
		p.Due, p.Start = due, p.Start.Add(due.Sub(p.Due))
	}
	if !p.Due.After(e.now) {
		return
	}
	// It must pass now the proof that it will be put to later.
	if g.History.Plan = p; e.stillHolds(e.adoptPlan(g)) {
		e.out.Changed, e.unreported[g] = append(e.out.Changed, g.ID), struct{}{}
	} else {
		e.forgetPlan(g)
	}
}

// adoptPlan puts into effect the plan in the group's History, which is yet to be proved.
func (e *Engine) adoptPlan(g *group) *plan {
	g.plan = &plan{group: g, stale: true}
	i, _ := slices.BinarySearchFunc(e.plans, g, func(p *plan, g *group) int { return compareGroups(p.group, g) })
	e.plans = slices.Insert(e.plans, i, g.plan)
	if !e.nodesChanged {
		e.claimNodes(g.plan)
	}
	return g.plan
}

// claimNodes marks the plan's nodes as its own, as far as they exist and are no other's.
func (e *Engine) claimNodes(p *plan) {
	p.nodes = bitset.New(len(e.index))
	for _, name := range p.group.History.Plan.Nodes {
		if n := e.nodes[name]; n != nil && n.pool != nil && (n.plan == nil || n.plan == p) {
			n.plan = p
			p.nodes.Add(n.index)
		}
	}
}

// keep notes what the victims in the trial would free.
func (p *plan) keep(t *trial) {
	p.stale, p.entitled, p.freed, p.takes = false, true, p.freed[:0], map[*queue]model.Amounts{}
	for i := range t.pieces {
		for q := t.pieces[i].group.queue; q != nil; q = q.parent {
			p.takes[q] = q.taken.Minus(q.takenExpiring)
		}
	}
	for q := p.group.queue; q != nil; q = q.parent {
		p.freed = append(p.freed, q.taken)
		asked := p.group.step.amounts
		p.entitled = p.entitled && (q.parent == nil || q.kept().Plus(asked).Within(q.entitlement, asked))
	}
}

func (e *Engine) dropPlan(g *group) {
	if g.plan != nil {
		e.forgetPlan(g)
		e.out.Changed, e.roomFreed, e.unreported[g] = append(e.out.Changed, g.ID), true, struct{}{}
	}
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

// checkPlans drops the plans that no longer hold. Their groups plan again when they are next served.
func (e *Engine) checkPlans() {
	for _, p := range slices.Clone(e.plans) {
		g := p.group
		if g.line == nil || g.queue.senior != nil && g.queue.senior != g {
			e.dropPlan(g)
			continue
		}
		// Shares and limits depend on other nodes than its own.
		if p.stale || g.contract == 0 || g.queue.limited() || !e.now.Before(g.History.Plan.Start) {
			g.queue.senior = g
			if !e.stillHolds(p) {
				e.resign(g.queue)
			}
		}
	}
}

func (e *Engine) stillHolds(p *plan) bool {
	g, promised := p.group, &p.group.History.Plan
	if !e.now.Before(promised.Start) || !e.couldBeSenior(g) {
		return false
	}
	defer e.trial.undo(mark{})
	steps := e.priced(&g.step, g.queue.pool)
	found, search := e.foresee(g, steps[len(steps)-1], &line{}, p.nodes, true)
	if found.Due.IsZero() || found.Due.After(latest(promised.Due, e.now)) {
		return search.unsure
	}
	p.keep(&e.trial)
	return true
}

// limited reports whether a limit of the queue, or of one above it, can ever bind.
func (q *queue) limited() bool {
	all := q.pool.root.fair
	for q != nil && all.Within(q.Limit, all) {
		q = q.parent
	}
	return q != nil
}

// due reports whether the group has a plan whose time has come.
func (e *Engine) due(g *group) bool { return g.plan != nil && !e.now.Before(g.History.Plan.Due) }

// unplanned returns the pool's nodes that are in no plan; nil if that is all.
func (e *Engine) unplanned(in *pool) bitset.Set {
	return e.outside(in, func(*plan) bool { return true })
}

// outside returns the pool's nodes without those of some plans; nil if that leaves all.
func (e *Engine) outside(in *pool, keepsOut func(*plan) bool) (nodes bitset.Set) {
	for _, p := range e.plans {
		if p.group.queue != nil && p.group.queue.pool == in && keepsOut(p) {
			if nodes == nil {
				nodes = bitset.Full(len(e.index))
			}
			nodes.RemoveAll(p.nodes)
		}
	}
	return nodes
}

// aroundPlans confines a step to the nodes on which it would delay no senior group. It
// fails if the step would take what one needs of a limit. Unless it starts at once, there
// is no telling when its protections end.
func (e *Engine) aroundPlans(g *group, s step, l *line, atOnce bool) (_ step, ok bool) {
	if len(e.plans) == 0 || g.mending() {
		return s, true
	}
	ok = true
	s.within = intersect(s.within, e.outside(g.queue.pool, func(p *plan) bool {
		if p.group == g || !e.inTheWay(g, &s, l, p.group, atOnce) {
			return false
		}
		ok, l.obstacles.plan = ok && p.leavesRoom(g, &s), p.group.ID
		return true
	}))
	return s, ok
}

// inTheWay reports whether the step, which has no better place in the order, could outlast a senior group's plan.
func (e *Engine) inTheWay(g *group, s *step, l *line, senior *group, atOnce bool) bool {
	promised := &senior.History.Plan
	if goesBefore(g, s, l, senior) {
		return false
	}
	if slices.ContainsFunc(s.pods, func(p *pod) bool { return promised.Due.Add(p.Grace).After(promised.Start) }) {
		return true
	}
	if atOnce && g.RunLimit > 0 && !e.now.Add(e.timeLeft(g)).After(promised.Due) {
		return false
	}
	if s.protected {
		return true
	}
	safe, lawful, owed := exposure(g, s, senior)
	switch {
	case g.running && g.contract > 0:
		return !lawful || g.contractEnd().After(promised.Due)
	case g.running || safe == 0:
		return !lawful && !owed
	}
	return !lawful || !atOnce || e.now.Add(safe).After(promised.Due)
}

// exposure returns for how long after a start a preemptible step is safe from a senior group, whether
// it could then be its victim, and whether it could not because its own queue is owed the room.
func exposure(g *group, s *step, senior *group) (safe time.Duration, lawful, owed bool) {
	own, other := parting(senior.queue, g.queue)
	if own == nil {
		return max(g.contract, g.queue.preemptMinRuntime()), senior.outranks(g) || g.yieldsTo(senior), false
	}
	safe = max(g.contract, other.reclaimMinRuntime())
	keeps, lawful := other.entitlement, senior.plan.entitled
	if own.rivals(other) {
		keeps, lawful = other.mayKeep(true), senior.contract > 0 && (g.free || own.standing < other.standing)
	}
	lasting := other.allocated.Minus(other.expiring).Minus(senior.plan.takes[other])
	if g.RunLimit == 0 {
		lasting = lasting.Plus(s.amounts)
	}
	over := !lasting.Within(keeps, s.amounts) || !s.amounts.Within(keeps, s.amounts)
	return safe, lawful && over, other.allocated.Plus(s.amounts).Within(keeps, s.amounts)
}

// goesBefore reports whether the step is better placed than a senior group: it could take the room from it.
func goesBefore(g *group, s *step, l *line, senior *group) bool {
	own, other := parting(g.queue, senior.queue)
	switch {
	case l.turn.class == debugWork:
		return true
	case own == nil:
		return g.Priority > senior.Priority && !g.free || senior.free && !g.free
	case own.guarantees(s) && s.amounts[model.GPU] > 0 && !other.guarantees(&senior.step):
		return true
	}
	return own.rivals(other) && g.contract > 0 && own.displaces(other)
}

// leavesRoom reports whether the plan's group stays within the limits and quotas that it shares with the step.
func (p *plan) leavesRoom(g *group, s *step) bool {
	theirs := &p.group.step
	both := s.amounts.Plus(theirs.amounts)
	for q, i := p.group.queue, 0; q != nil && i < len(p.freed); q, i = q.parent, i+1 {
		if q.contains(g.queue) && (!q.allocated.Minus(p.freed[i]).Plus(both).Within(q.Limit, s.amounts) ||
			s.protected && theirs.protected && !q.protected.Plus(both).Within(q.Quota, s.amounts)) {
			return false
		}
	}
	return true
}
