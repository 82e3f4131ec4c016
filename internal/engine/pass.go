package engine

import (
	"slices"
	"time"
)

const (
	// maxRounds bounds how often one pass goes back to the lines that it has
	// blocked, because its own decisions freed room.
	maxRounds = 8
	// maxOptions bounds how many other subgroups a step falls back on.
	maxOptions = 8
)

// Pass decides all that can be decided at this time. Its cost follows what has
// changed since the last pass: with no change, it does nothing.
func (e *Engine) Pass(now time.Time) Decisions {
	e.advance(now)
	for round := 0; round < maxRounds && e.unsettled(); round++ {
		e.version++
		e.catchUp()
		e.settleHolds()
		e.reopenLines()
		claims := len(e.out.Claims)
		e.serveLines()
		e.cleanUpGangs()
		e.catchUp()
		// Starts change what can be reclaimed only once they are confirmed. Holds do at once.
		e.claimsChanged = len(e.out.Claims) > claims
	}
	e.takeRest()
	e.closeIdleDevices()

	out := e.takeDecisions()
	if out.Wake = e.nextWake(); e.unsettled() {
		out.Wake = sooner(out.Wake, now.Add(time.Millisecond))
	}
	return out
}

func (e *Engine) unsettled() bool {
	return e.nodesChanged || e.queuesChanged || e.sharesStale || e.roomFreed || e.claimsChanged ||
		len(e.touched) > 0 || e.rest.owed && !e.resting()
}

// catchUp derives what follows from the facts that have changed.
func (e *Engine) catchUp() {
	if e.queuesChanged {
		e.buildTrees()
	}
	if e.nodesChanged {
		e.indexNodes()
	}
	e.pools = slices.DeleteFunc(e.pools, func(p *pool) bool { return len(p.nodes)+len(p.root.children) == 0 })
	e.refreshGroups()
	e.learnMixes()
	if e.sharesStale {
		e.cutShares()
	}
}

// serveLines tries every open line, in order.
func (e *Engine) serveLines() {
	reopenings := 0
	for l := e.nextLine(); l != nil; l = e.nextLine() {
		e.windfall = false
		if !e.serve(l) {
			e.block(l)
		} else if e.windfall && reopenings < maxRounds {
			// The lines that came before this one have the first right to it.
			reopenings++
			e.reopen(true)
		}
	}
}

// serve finds a place for the step at the head of the line, and reports whether it did.
func (e *Engine) serve(l *line) bool {
	l.owed, l.obstacles = false, obstacles{}
	served := e.tryHomes(l.head(), l)
	l.searched = !served
	e.refreshGroups()
	return served
}

// trySteps attempts the group's step and then, if it has subgroups that others could stand in for, those.
func (e *Engine) trySteps(g *group, l *line, evict bool) bool {
	served, culprit := e.attempt(g, &g.step, l, evict)
	var passedOver []*part
	for !served && len(g.root.children) > 0 && len(passedOver) < maxOptions {
		culprit.part.passedOver, passedOver = true, append(passedOver, culprit.part)
		other := g.nextStep(waitingPods)
		if len(other.pods) == 0 {
			break
		}
		served, culprit = e.attempt(g, &other, l, evict)
	}
	for _, x := range passedOver {
		x.passedOver = false
	}
	return served
}

// attempt tries each way of placing a step, cheapest first, and commits to the
// first that works. Otherwise it names a pod that stood in the way.
func (e *Engine) attempt(g *group, next *step, l *line, evict bool) (served bool, culprit *pod) {
	if i := slices.IndexFunc(next.pods, func(p *pod) bool { return !e.couldFit(p, g.queue.pool) }); i >= 0 {
		return false, next.pods[i]
	}
	steps := slices.DeleteFunc(e.priced(next, g.queue.pool), func(s step) bool { return g.queue.overQuota(&s) != nil })

	culprit = next.pods[0]
	for i := range steps {
		s := &steps[i]
		if g.queue.overLimit(s) != nil {
			continue
		}
		if g.mayStart(s) && e.placeInFreeRoom(g, s, bothViews) == nil {
			e.start(g)
			return true, nil
		}
		if culprit = e.placeInFreeRoom(g, s, laterOnly); culprit == nil {
			e.claim(g, NoEviction)
			return true, nil
		}
	}
	for _, rule := range [...]Rule{Consolidate, Reclaim, Preempt} {
		for i := range steps {
			if s := &steps[i]; evict && e.mayEvict(g, s, rule, l) && e.findVictims(g, s, rule, l) {
				e.claim(g, rule)
				return true, nil
			}
		}
	}
	return false, culprit
}
