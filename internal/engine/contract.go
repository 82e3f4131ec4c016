package engine

import (
	"maps"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// A contract keeps a group from eviction for a while after each start, and a run
// limit stops it. Between them they bound how long anyone waits for its room.

// terms are what a group's queue and the time make of its contract and run limit, as of its last refresh.
type terms struct {
	contract      time.Duration // zero if it has none that counts
	overlong      bool          // it asks for more than its queue allows, and may not start
	free          bool          // it is under a budget without a contract, and can be evicted
	oneNode       int64         // the most GPUs that a node of its pool has
	expired       bool          // it has reached its run limit
	running       bool          // it has pods placed
	underContract bool          // it runs, and its contract has yet to end
}

func (e *Engine) readTerms(g *group) {
	e.countRun(g)
	q := g.queue
	g.contract, g.overlong, g.free = 0, false, false
	if q != nil && q.funded {
		g.contract, g.overlong = min(g.Contract, q.maxContract), g.Contract > q.maxContract
		g.free, g.oneNode = g.Contract == 0 && g.Preemptibility == model.Preemptible, e.largestNodes[q.pool.name]
	}
	g.underContract = g.contract > 0 && g.running && e.now.Before(g.contractEnd())
	g.expired = g.RunLimit > 0 && e.timeLeft(g) <= 0
}

// countRun adds a run that has just ended to the group's running time.
func (e *Engine) countRun(g *group) {
	was := g.running
	if g.running = g.placed() > 0; was && !g.running && g.RunLimit > 0 {
		g.History.Ran, g.History.Counted = g.History.Ran+e.uncounted(g), e.now
		e.out.Changed = append(e.out.Changed, g.ID)
	}
}

func (e *Engine) uncounted(g *group) time.Duration {
	if from := latest(g.started(), g.History.Counted); !from.IsZero() {
		return max(0, e.now.Sub(from))
	}
	return 0
}

// timeLeft returns for how much longer a group with a run limit may run.
func (e *Engine) timeLeft(g *group) time.Duration {
	if g.running {
		return g.RunLimit - g.History.Ran - e.uncounted(g)
	}
	return g.RunLimit - g.History.Ran
}

func (g *group) contractEnd() time.Time { return g.started().Add(g.contract) }

// watchTerms stops a group at its run limit, and returns when its terms next change.
func (e *Engine) watchTerms(g *group) (wake time.Time) {
	if g.underContract {
		wake = g.contractEnd()
	}
	switch {
	case g.RunLimit == 0 || !g.running:
	case g.expired:
		e.expiring = append(e.expiring, g)
	default:
		wake = model.Sooner(wake, e.now.Add(e.timeLeft(g)))
	}
	return wake
}

func (e *Engine) stopExpired() {
	e.stop(e.expiring, model.RuleRunLimit, func(g *group) bool { return g.expired })
	e.expiring = nil
}

// measureLargest finds each pool's largest node, by which work with a contract is small or large.
func (e *Engine) measureLargest() {
	largest := map[string]int64{}
	for _, n := range e.index {
		largest[n.Pool] = max(largest[n.Pool], n.Size.Amounts[model.GPU]+n.OtherGPUs)
	}
	if !maps.Equal(largest, e.largestNodes) {
		e.largestNodes = largest
		for _, g := range e.groups {
			if g.Contract > 0 {
				e.touch(g)
			}
		}
	}
}

// isDebugJob reports whether the group is short and small enough for the debug lane, and has not been evicted.
func (g *group) isDebugJob() bool {
	return g.contract > 0 && g.contract <= model.DebugContract && g.History.Evicted.IsZero() &&
		g.allocated[model.GPU]+g.asked[model.GPU] <= g.oneNode
}

// mayLock returns how many of the pool's GPUs may be under long contracts.
func (e *Engine) mayLock(in *pool) int64 {
	all := in.root.fair[model.GPU]
	return all - int64(gpus(all)*e.settings.DebugLane/100+1e-9)*model.OneGPU
}

// laneShortfall returns how many GPUs must come out of long contracts before the
// step leaves the debug lane free. A gang that could never leave it free need not.
func (e *Engine) laneShortfall(g *group, s *step) int64 {
	most, asked := e.mayLock(g.queue.pool), s.amounts[model.GPU]
	if g.contract <= model.DebugContract || asked == 0 || asked > most || most == g.queue.pool.root.fair[model.GPU] ||
		g.running && (!g.underContract || g.mending()) {
		return 0
	}
	return max(0, g.queue.pool.root.locked+asked-most)
}

// laneClears returns when enough long contracts will have ended to make up a shortfall.
func (e *Engine) laneClears(in *pool, shortfall int64) time.Time {
	var locked []*group
	for a := range e.clock.alarms.All() {
		if a.charged.locked > 0 && a.running && a.queue.pool == in {
			locked = append(locked, a.group)
		}
	}
	slices.SortFunc(locked, func(a, b *group) int { return a.contractEnd().Compare(b.contractEnd()) })
	at := e.now
	for ; shortfall > 0 && len(locked) > 0; locked = locked[1:] {
		shortfall, at = shortfall-locked[0].charged.locked, locked[0].contractEnd()
	}
	return at
}

// mending reports whether the group runs, and its next step replaces pods of its minimum.
func (g *group) mending() bool { return g.running && !g.root.satisfied(active) }
