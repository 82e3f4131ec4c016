package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// obstacles records what stood between a line and its victims, for its verdict.
type obstacles struct {
	delayed        bool          // by its own preemption delay
	protectedUntil time.Time     // the soonest end of a minimum runtime that was in the way
	guard          string        // a disruption budget that was
	guardedUntil   time.Time     // when the first of those yields
	paused         bool          // its queue was
	wouldTakeBack  model.GroupID // a victim whose quota would have let it
}

func (l *line) forgetObstacles() {
	if l.obstacles != (obstacles{}) {
		l.obstacles = obstacles{}
		l.queue.backlog.exact = false
	}
}

// serve finds a place for the step at the head of the line, and reports whether it did.
func (e *Engine) serve(l *line) bool {
	l.searchAgain = l.head().step.mingles() // with less room, its first pods may go where the rest can follow
	l.forgetObstacles()
	plans := slices.Clone(e.plans)
	served := e.tryHomes(l.head(), l)

	// It may have taken over from the senior whose plan kept it out.
	planDropped := slices.ContainsFunc(plans, func(p *plan) bool { return p.group.plan != p })
	if !served && planDropped {
		served = e.tryHomes(l.head(), l)
	}

	l.searched = !served
	l.failedAt = 0
	if !served {
		l.failedAt = e.roomVersion
		l.outranked = l.queue.tier(l.priority)
		l.queue.backlog.include(l)
	}
	e.refreshGroups()
	return served
}

// trySteps attempts the group's step, and then those that could stand in for it.
func (e *Engine) trySteps(g *group, attempt func(*step) (served bool, culprit *pod)) bool {
	return g.tryOptions(&g.step, waitingPods, func(s *step) (served bool, culprit *pod) {
		served, culprit = attempt(s)
		if !served && e.mayGoAhead(g, s) {
			return attempt(s.withoutExtras())
		}
		return served, culprit
	})
}

// attempt tries each way of placing a step, cheapest first, and commits to the
// first that works. Otherwise it names a pod that stood in the way.
func (e *Engine) attempt(g *group, next *step, l *line, evict bool) (served bool, culprit *pod) {
	q := g.queue
	if q.pausedIn == e.version {
		l.obstacles.paused, l.searchAgain = true, true
		return false, next.pods[0]
	}
	for _, p := range next.pods {
		if !e.couldFit(p, q.pool) {
			return false, p
		}
	}
	prices := e.allowedPrices(g, next)

	// 1. Start in free room, or else hold room that is coming free anyway.
	culprit = next.pods[0]
	var allowed []step // as they may be placed once others have left
	for _, s := range prices {
		if e.keptFromLane(g, &s) {
			l.searchAgain = true
			continue
		}
		if e.seatInFreeRoom(g, s, l) {
			e.start(g, &s)
			return true, nil
		}
		later, ok := e.aroundPromises(g, s, l, false)
		if !ok {
			continue
		}
		allowed = append(allowed, later)
		if q.overLimit(&later) != nil {
			continue
		}
		culprit = e.placeInFreeRoom(g, &later, laterOnly)
		if culprit == nil {
			e.claim(g, &later, model.NoRule)
			return true, nil
		}
	}
	if !evict {
		return false, culprit
	}

	// 2. Evict, under the first rule that gives it a place.
	if e.evictFor(g, allowed, l, model.RuleBackground, model.RuleConsolidation, model.RuleReclaim, model.RuleBudget, model.RulePreempt) {
		return true, nil
	}

	// 3. If it is its queue's senior, evict those who overtook it, or else plan its start.
	isFirstChoice := next == &g.step
	if len(prices) == 0 || !isFirstChoice {
		return false, culprit
	}
	return e.serveAsSenior(g, q.priceForSenior(prices), allowed, l), culprit
}

// allowedPrices returns the step at each of its prices that the group's quota and policies allow.
func (e *Engine) allowedPrices(g *group, next *step) []step {
	q := g.queue
	return slices.DeleteFunc(e.priced(next, q.pool), func(s step) bool { return q.overQuota(&s) != nil || e.overPolicy(g, &s) })
}

// priceForSenior returns the cheapest price, unless that would confine to time-sliced nodes a step that the queue is entitled to elsewhere.
func (q *queue) priceForSenior(prices []step) *step {
	for i := range prices {
		if s := &prices[i]; q.pool.discounts(s) && s.amounts.Within(q.entitlement, s.amounts) {
			return s
		}
	}
	return &prices[len(prices)-1]
}

// seatInFreeRoom leaves the step in the trial, if it can start at once.
func (e *Engine) seatInFreeRoom(g *group, s step, l *line) bool {
	s, ok := e.aroundPromises(g, s, l, true)
	return ok && g.queue.overLimit(&s) == nil && g.mayStart(&s) && e.placeInFreeRoom(g, &s, bothViews) == nil
}

func (e *Engine) serveAsSenior(g *group, s *step, allowed []step, l *line) bool {
	if !g.queue.seniorityMatters() || e.putOff(l) {
		return false
	}
	if elected := e.elect(g, s, l); !elected {
		return false
	}
	if e.evictFor(g, allowed, l, model.RuleSeniority) {
		return true
	}
	if g.plan == nil && e.couldPromise(g) {
		e.makePlan(g, s, l)
	}
	return false
}

// evictFor claims room for one of the steps under the first of the rules that gives it any.
func (e *Engine) evictFor(g *group, steps []step, l *line, rules ...model.Rule) bool {
	if g.History.Setbacks > 0 {
		l.searchAgain = true // its tries depend on the shares
	}
	for _, rule := range rules {
		for i := range steps {
			b := e.newBid(g, &steps[i], rule, rightNow)
			if b.worthASearch(l) && b.findVictims(l) {
				e.claim(g, &steps[i], rule)
				return true
			}
		}
	}
	return false
}

func (b *bid) worthASearch(l *line) bool {
	switch {
	case !b.admissible:
		return false
	case b.noShortCuts:
		return true
	case !b.couldFindVictims():
		return false
	case b.now.Before(b.claimant.delayEnds()):
		l.obstacles.delayed = true
		return false
	}
	return !b.putOff(l)
}
