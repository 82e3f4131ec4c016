package engine

import (
	"slices"
	"time"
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
	slices.SortFunc(e.overdue, compareGroups)
	for _, g := range slices.Compact(e.overdue) {
		if g.root.satisfied(expected) || g.counts[bound] == 0 {
			continue
		}
		var victims []*pod
		for _, p := range slices.SortedFunc(g.pods(), (*pod).Compare) {
			if p.state == bound {
				victims = append(victims, p)
			}
		}
		if _, refusal := e.spendBudgets(victims); refusal != nil || e.now.Before(g.sparedUntil) {
			e.clock.setAlarm(g, sooner(g.wake, e.now.Add(spareFor)))
			continue
		}
		e.addClaim(Claim{Group: g.ID, Rule: CleanUp, Evictions: e.evict(nil, victims)})
	}
	e.overdue = nil
}
