package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

const (
	// maxRounds bounds how often one pass goes back to the lines that it has
	// blocked, because its own decisions freed room.
	maxRounds = 8
	// maxRobbed bounds how often one pass takes holds from a group. Binds and
	// evictions cannot be undone within a pass, so this is what makes it end.
	maxRobbed = 64
	// maxOptions bounds how many other subgroups a step falls back on.
	maxOptions = 8
)

// Pass decides all that can be decided at this time. Its cost follows what has
// changed since the last pass: with no change, it does nothing.
func (e *Engine) Pass(now time.Time) model.Decisions {
	e.advance(now)
	e.disturbed = e.unsettled()
	e.catchUp()
	e.readLedger()
	for round := 0; round < maxRounds && e.unsettled(); round++ {
		e.version, e.disturbed = e.version+1, false
		e.catchUp()
		e.stopExpired()
		e.drainNodes()
		e.catchUp()
		e.checkPlans()
		e.settleHolds()
		e.reopenLines()
		claims, resigned := len(e.out.Claims), e.resignations
		e.serveLines()
		e.cleanUpGangs()
		e.catchUp()
		// Starts change what can be reclaimed only once they are confirmed. Holds do at once.
		e.claimsChanged = len(e.out.Claims) > claims || e.resignations > resigned
	}
	e.takeRest()
	e.bookRates()
	e.closeIdleDevices()

	out := e.takeDecisions()
	if out.Wake = e.nextWake(); e.unsettled() {
		out.Wake = model.Sooner(out.Wake, now.Add(time.Millisecond))
	}
	return out
}

func (e *Engine) unsettled() bool {
	return e.nodesChanged || e.queuesChanged || e.sharesStale || e.roomFreed || e.claimsChanged ||
		len(e.touched)+len(e.expiring) > 0 || e.disturbed || e.rest.owed && !e.resting()
}

// catchUp derives what follows from the facts that have changed.
func (e *Engine) catchUp() {
	if e.queuesChanged {
		e.buildTrees()
	}
	if e.nodesChanged {
		e.indexNodes()
		e.indexDrainsAndPlans()
		e.measureLargest()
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
	// It may have taken over from the senior whose plan kept it out.
	if kept := l.obstacles.plan; !served && kept != "" && e.groups[kept].plan == nil {
		l.obstacles = obstacles{}
		served = e.tryHomes(l.head(), l)
	}
	l.searched = !served
	e.refreshGroups()
	return served
}

// trySteps attempts the group's step, and then those that could stand in for it.
func (e *Engine) trySteps(g *group, l *line, evict bool) bool {
	return g.tryOptions(&g.step, waitingPods, func(s *step) (bool, *pod) { return e.attempt(g, s, l, evict) })
}

// attempt tries each way of placing a step, cheapest first, and commits to the
// first that works. Otherwise it names a pod that stood in the way.
func (e *Engine) attempt(g *group, next *step, l *line, evict bool) (served bool, culprit *pod) {
	if i := slices.IndexFunc(next.pods, func(p *pod) bool { return !e.couldFit(p, g.queue.pool) }); i >= 0 {
		return false, next.pods[i]
	}
	steps := slices.DeleteFunc(e.priced(next, g.queue.pool), func(s step) bool { return g.queue.overQuota(&s) != nil })

	culprit = next.pods[0]
	var claims []step // as they may be placed once others have left
	for _, s := range steps {
		if e.laneShortfall(g, &s) > 0 && !e.due(g) {
			l.obstacles.lane = true
			continue
		}
		now, ok := e.aroundPlans(g, s, l, true)
		if ok && g.queue.overLimit(&s) == nil && g.mayStart(&s) && e.placeInFreeRoom(g, &now, bothViews) == nil {
			e.start(g)
			return true, nil
		}
		if s, ok = e.aroundPlans(g, s, l, false); !ok {
			continue
		}
		if claims = append(claims, s); g.queue.overLimit(&s) != nil {
			continue
		}
		if culprit = e.placeInFreeRoom(g, &s, laterOnly); culprit == nil {
			e.claim(g, model.NoRule)
			return true, nil
		}
	}
	if !evict {
		return false, culprit
	}
	if e.evictFor(g, claims, l, model.RuleConsolidation, model.RuleReclaim, model.RuleBudget, model.RulePreempt) {
		return true, nil
	}
	if len(steps) > 0 && next == &g.step && e.claimAsSenior(g, &steps[len(steps)-1], claims, l) {
		return true, nil
	}
	return false, culprit
}

// claimAsSenior evicts those who overtook the group, if it is its queue's senior. Failing that, it plans the step's start.
func (e *Engine) claimAsSenior(g *group, s *step, claims []step, l *line) bool {
	if !l.seniorityMatters() || e.putOff(l) || !e.elect(g, s, l) {
		return false
	}
	if e.evictFor(g, claims, l, model.RuleSeniority) {
		return true
	}
	if g.plan == nil {
		e.makePlan(g, s, l)
	}
	return false
}

// evictFor claims room for one of the steps under the first of the rules that gives it any.
func (e *Engine) evictFor(g *group, steps []step, l *line, rules ...model.Rule) bool {
	for _, rule := range rules {
		for i := range steps {
			if s := &steps[i]; e.mayEvict(g, s, rule, l) && e.findVictims(g, s, rule, l) {
				e.claim(g, rule)
				return true
			}
		}
	}
	return false
}
