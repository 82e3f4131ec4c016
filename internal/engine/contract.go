package engine

import (
	"time"

	"allot.sh/allot/internal/model"
)

// A contract keeps a group from eviction for a while after each start, and a run
// limit stops it. Between them they bound how long anyone waits for its room.

// tenure is what the time makes of a group's contract and run limit, as of its last refresh.
type tenure struct {
	oneNode       int64 // the most GPUs that a node of its pool has
	free          bool  // it is under a budget without a contract, and can be evicted
	expired       bool  // it has reached its run limit
	running       bool  // it has pods placed
	underContract bool  // it runs, and its contract has yet to end
}

func (e *Engine) readTenure(g *group) {
	e.disbelieveFuture(g)
	e.followRun(g)
	g.free = false
	if q := g.queue; q != nil && q.funded {
		g.free = g.contract == 0 && g.preemptibility == model.Preemptible
		g.oneNode = e.largestNodes[q.pool.name]
	}
	g.underContract = g.contract > 0 && g.running && e.now.Before(g.contractEnd())
	g.expired = g.runLimit > 0 && e.timeLeft(g) <= 0
}

// timeLeft returns for how much longer a group with a run limit may run.
func (e *Engine) timeLeft(g *group) time.Duration {
	left := g.runLimit - g.History.Ran
	if g.running {
		left -= e.now.Sub(g.History.Started)
	}
	return left
}

func (g *group) contractEnd() time.Time { return g.History.Started.Add(g.contract) }

// watchTenure lists a group that has reached its run limit, and returns when its tenure next changes.
func (e *Engine) watchTenure(g *group) (wake time.Time) {
	e.expired.set(g, g.running && g.expired)
	if g.underContract {
		wake = g.contractEnd()
	}
	switch {
	case !g.running || g.runLimit == 0:
	case !g.expired:
		wake = model.Sooner(wake, e.now.Add(e.timeLeft(g)))
	case e.now.Before(e.stopIsForced(g)):
		wake = model.Sooner(wake, e.stopIsForced(g))
	}
	return wake
}

// stopIsForced returns from when no guard keeps a running group from being stopped at its run limit.
func (e *Engine) stopIsForced(g *group) time.Time { return e.now.Add(e.timeLeft(g) + g.patience()) }

func (e *Engine) stopExpired() { e.stop(e.expired, model.RuleRunLimit, e.stopIsForced) }

// mending reports whether the group runs, and its next step replaces pods of its minimum.
func (g *group) mending() bool { return g.running && !g.root.satisfied(active) }
