package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// A gang is broken while it has pods running and fewer than its minimum. Once
// one of its pods has succeeded it is taken to be finishing, not broken.

// confirmed and expected are the censuses of a gang's members without and with those still to be bound.
func confirmed(x *part) int { return x.count(bound, leaving) }
func expected(x *part) int  { return x.count(held, binding, bound, leaving) }

// watchGang keeps the time since when the gang is broken, and returns when to look again.
// Only a confirmed bind mends a gang, so one that fails each time does not restart the clock.
func (e *Engine) watchGang(g *group) (wake time.Time) {
	since := g.History.Broken
	judged := g.known && g.problem == "" && g.counts[bound] > 0 && g.counts[done] == 0
	switch {
	case !judged || g.root.satisfied(confirmed):
		since = time.Time{}
	case since.IsZero() && !g.root.satisfied(expected):
		since = e.now
	}
	if !since.Equal(g.History.Broken) {
		g.History.Broken, e.out.Changed = since, append(e.out.Changed, g.ID)
	}

	grace := e.settings.BrokenGrace
	if g.BrokenGrace != nil {
		grace = *g.BrokenGrace
	}
	switch {
	case since.IsZero() || grace < 0:
	case e.now.Before(since.Add(grace)):
		return since.Add(grace)
	case !g.root.satisfied(expected):
		e.overdue = append(e.overdue, g)
	}
	return time.Time{}
}

// cleanUpGangs evicts what is left of the gangs that stayed broken too long,
// unless this pass has just found their missing pods a place.
func (e *Engine) cleanUpGangs() {
	e.stop(e.overdue, model.RuleBrokenGang, func(g *group) bool { return !g.root.satisfied(expected) })
	e.overdue = nil
}

// stop evicts all the running pods of those groups that are still due to go.
func (e *Engine) stop(groups []*group, rule model.Rule, due func(*group) bool) {
	slices.SortFunc(groups, compareGroups)
	for _, g := range slices.Compact(groups) {
		victims := slices.DeleteFunc(g.podsInOrder(), func(p *pod) bool { return p.state != bound })
		if len(victims) > 0 && due(g) && e.mayStop(g, victims) {
			e.addClaim(model.Claim{Group: g.ID, Rule: rule, Evictions: e.evict(nil, victims)})
		}
	}
}

// mayStop reports whether the pods can be evicted now, and otherwise has their group looked at again later.
func (e *Engine) mayStop(g *group, victims []*pod) bool {
	_, refusal := e.spendGuards(victims)
	if refusal == nil && !e.now.Before(g.sparedUntil) {
		return true
	}
	e.clock.setAlarm(g, model.Sooner(g.wake, e.now.Add(spareFor)))
	return false
}
