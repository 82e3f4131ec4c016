package engine

import (
	"time"

	"allot.sh/allot/internal/model"
)

// A contract keeps a group from eviction for a while after each start, and a run
// limit stops it. Between them they bound how long anyone waits for its room.

// tenure is what a group's queue and the time make of its contract and run limit, as of its last refresh.
type tenure struct {
	contract      time.Duration // zero if it has none that counts
	overlong      bool          // it asks for more than its queue allows, and may not start
	free          bool          // it is under a budget without a contract, and can be evicted
	oneNode       int64         // the most GPUs that a node of its pool has
	expired       bool          // it has reached its run limit
	running       bool          // it has pods placed
	underContract bool          // it runs, and its contract has yet to end
}

func (e *Engine) readTenure(g *group) {
	e.disbelieveFuture(g)
	e.followRun(g)
	g.contract, g.overlong, g.free = 0, false, false
	if q := g.queue; q != nil && q.funded {
		g.contract = min(g.Contract, q.maxContract)
		g.overlong = g.Contract > q.maxContract
		g.free = g.Contract == 0 && g.Preemptibility == model.Preemptible
		g.oneNode = e.largestNodes[q.pool.name]
	}
	g.underContract = g.contract > 0 && g.running && e.now.Before(g.contractEnd())
	g.expired = g.RunLimit > 0 && e.timeLeft(g) <= 0
}

// timeLeft returns for how much longer a group with a run limit may run.
func (e *Engine) timeLeft(g *group) time.Duration {
	left := g.RunLimit - g.History.Ran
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
	if g.running && g.RunLimit > 0 && !g.expired {
		wake = model.Sooner(wake, e.now.Add(e.timeLeft(g)))
	}
	return wake
}

func (e *Engine) stopExpired() { e.stop(e.expired, model.RuleRunLimit) }

// mending reports whether the group runs, and its next step replaces pods of its minimum.
func (g *group) mending() bool { return g.running && !g.root.satisfied(active) }
