package engine

import (
	"maps"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// The debug lane is the part of a pool that is kept from long contracts, so that a
// short job always finds work that it may evict.

// debugJobs is how many jobs of one person have the debug lane at a time.
const debugJobs = 2

// measureLargest finds each pool's largest node, which is the most that a debug job may ask for.
func (e *Engine) measureLargest() {
	largest := map[string]int64{}
	for _, n := range e.index {
		largest[n.Pool] = max(largest[n.Pool], n.Capacity()[model.GPU])
	}
	if maps.Equal(largest, e.largestNodes) {
		return
	}
	e.largestNodes = largest
	for _, g := range e.groups {
		if g.contract > 0 {
			e.touch(g)
		}
	}
}

// isDebugJob reports whether the group is short and small enough for the debug lane, and has not been evicted.
func (g *group) isDebugJob() bool {
	short := g.contract > 0 && g.contract <= model.DebugContract
	small := g.allocated[model.GPU]+g.asked[model.GPU] <= g.oneNode
	return short && small && g.History.Evicted.IsZero()
}

// mayLock returns how many of the pool's GPUs may be under long contracts.
func (e *Engine) mayLock(in *pool) int64 {
	all := in.root.fair[model.GPU]
	return all - int64(gpus(all)*e.settings.DebugLane/100+1e-9)*model.OneGPU
}

// keptFromLane reports whether the step must wait for the lane's sake. A promised start does not.
func (e *Engine) keptFromLane(g *group, s *step) bool { return e.laneShortfall(g, s) > 0 && !e.due(g) }

// laneShortfall returns how many GPUs must come out of long contracts before the step leaves the debug lane free.
func (e *Engine) laneShortfall(g *group, s *step) int64 {
	root := g.queue.pool.root
	most, asked := e.mayLock(g.queue.pool), s.amounts[model.GPU]
	locksNothing := g.contract <= model.DebugContract || asked == 0 || (g.running && !g.underContract)
	noLane := most == root.fair[model.GPU]
	couldNeverLeaveItFree := asked > most
	if locksNothing || noLane || couldNeverLeaveItFree || g.mending() {
		return 0
	}
	return max(0, root.locked+asked-most)
}

// laneClears returns when enough long contracts will have ended to make up a shortfall.
func (e *Engine) laneClears(in *pool, shortfall int64) time.Time {
	var locked []*group
	for a := range e.clock.alarms.All() { // each contract has an alarm for its end
		if a.charge.locked > 0 && a.running && a.queue.pool == in {
			locked = append(locked, a.group)
		}
	}
	slices.SortFunc(locked, func(a, b *group) int { return a.contractEnd().Compare(b.contractEnd()) })
	at := e.now
	for _, g := range locked {
		if shortfall <= 0 {
			break
		}
		shortfall -= g.charge.locked
		at = g.contractEnd()
	}
	return at
}

// debugQuota rations the debug lane to a user or, where none is known, to a queue.
type debugQuota struct {
	name    debugUser
	running int // first runs of debug jobs whose contracts have yet to end
	lines   []*line
}

type debugUser struct{ user, queue string }

func (e *Engine) debugQuotaOf(g *group) *debugQuota {
	name := debugUser{user: g.user}
	if g.user == "" {
		name.queue = g.queue.Name
	}
	if e.debugQuotas[name] == nil {
		e.debugQuotas[name] = &debugQuota{name: name}
	}
	return e.debugQuotas[name]
}

func (e *Engine) chargeDebugQuota(d *debugQuota, sign int) {
	d.running += sign
	e.resort(d.lines)
	e.dropIfIdle(d)
}

func (e *Engine) dropIfIdle(d *debugQuota) {
	if d.running == 0 && len(d.lines) == 0 {
		delete(e.debugQuotas, d.name)
	}
}
