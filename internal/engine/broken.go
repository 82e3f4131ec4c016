package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// A gang is broken while it has pods running and fewer than its running minimum (life.go).

// confirmed and expected are the censuses of a gang's members without and with those still to be bound.
func confirmed(x *part) int { return x.count(bound, leaving) }
func expected(x *part) int  { return x.count(held, binding, bound, leaving) - x.vacant + x.heirs() }

// heirs counts the leaf's waiting pods that have a vacancy, and lack only the pods that they start with.
func (x *part) heirs() int { return min(x.vacant, x.count(waiting)-(x.standIns-x.vacant)) }

// watchGang keeps the time since when the gang is broken, and returns when to look again.
// Only a confirmed bind mends a gang, so one that fails each time does not restart the clock.
func (e *Engine) watchGang(g *group) (wake time.Time) {
	since := g.History.Broken
	judged := g.valid() && g.counts[bound] > 0
	switch {
	case !judged || g.root.intact(confirmed):
		since = time.Time{}
	case since.IsZero() && !g.root.intact(expected):
		since = e.stamp()
	}
	if !since.Equal(g.History.Broken) {
		g.History.Broken = since
		e.historyChanged(g)
	}

	grace := e.settings.BrokenGrace
	if g.BrokenGrace != nil {
		grace = *g.BrokenGrace
	}
	onTheClock := !since.IsZero() && grace >= 0
	inGrace := onTheClock && e.now.Before(since.Add(grace))
	e.overdue.set(g, onTheClock && !inGrace && !g.root.intact(expected))
	if inGrace {
		return since.Add(grace)
	}
	return time.Time{}
}

// clearBrokenGangs evicts what is left of the gangs that stayed broken too long.
// A guard always stops that. Whoever is owed the room can still reclaim it.
func (e *Engine) clearBrokenGangs() {
	e.stop(e.overdue, model.RuleBrokenGang, func(*group) time.Time { return time.Time{} })
}

// stop evicts all the running pods of some groups, as far as it may.
func (e *Engine) stop(groups groupSet, rule model.Rule, guardsYield func(*group) time.Time) {
	if len(groups) == 0 {
		return
	}
	for _, g := range groups.inOrder() {
		victims := slices.DeleteFunc(g.podsInOrder(), func(p *pod) bool { return p.state != bound })
		if len(victims) > 0 && e.mayStop(g, victims, guardsYield(g)) {
			e.addClaim(model.Claim{Group: g.ID, Rule: rule, Evictions: e.evict(nil, victims, guardsYield(g))})
		}
	}
	e.catchUp()
}

// mayStop reports whether the group's pods can be expected to go, if its guards yield at some time; zero for never.
func (e *Engine) mayStop(g *group, victims []*pod, guardsYield time.Time) bool {
	_, refusal := e.spendGuards(victims)
	return (refusal == nil || e.hasCome(guardsYield)) && !e.now.Before(g.respiteEnds(guardsYield))
}
