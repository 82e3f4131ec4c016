package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// sums are kept for each group, and for each queue over its whole subtree.
type sums struct {
	allocated, protected, asked model.Amounts
	evicted                     model.Amounts // no longer allocated, unless the evictions are refused
	occupied                    model.Amounts // by pods that are on their nodes, staying or not: what the ledger books
	expiring                    model.Amounts // allocated to groups with a run limit

	// Under budgets, in GPUs:
	charged      int64 // occupied by work with a contract
	contracted   int64 // allocated to it
	wanted       int64 // allocated to it, or asked for
	locked       int64 // allocated under long contracts that have yet to end
	lapsed       int64 // allocated to preemptible work whose contract has ended
	uncontracted int64 // allocated to preemptible work that has none

	overtaking int64 // GPUs allocated to overtakers
	overtakers int
	bounded    int // running groups that have a run limit or are under contract
}

func (s *sums) add(other *sums, sign int) {
	k := int64(sign)
	s.allocated, s.protected = s.allocated.Plus(other.allocated.Times(sign)), s.protected.Plus(other.protected.Times(sign))
	s.asked, s.evicted = s.asked.Plus(other.asked.Times(sign)), s.evicted.Plus(other.evicted.Times(sign))
	s.occupied, s.expiring = s.occupied.Plus(other.occupied.Times(sign)), s.expiring.Plus(other.expiring.Times(sign))
	s.charged, s.contracted, s.wanted = s.charged+k*other.charged, s.contracted+k*other.contracted, s.wanted+k*other.wanted
	s.locked, s.lapsed, s.uncontracted = s.locked+k*other.locked, s.lapsed+k*other.lapsed, s.uncontracted+k*other.uncontracted
	s.overtaking, s.overtakers, s.bounded = s.overtaking+k*other.overtaking, s.overtakers+sign*other.overtakers, s.bounded+sign*other.bounded
}

// charge is what one group adds to its queues, its user and the debug lane.
type charge struct {
	sums
	evictable bool
	priority  int
	user      *user
	debugger  *debugger
}

// recharge finds the group's queue, and corrects the sums of that queue and those above it.
func (e *Engine) recharge(g *group) {
	var q *queue
	if g.known {
		g.home = e.homeOf(g)
		q = e.queueAt(g.home)
	}
	before, was := g.queue, g.charged
	g.queue = q
	e.readTerms(g)
	if g.charged = e.chargeFor(g); q == before && g.charged == was {
		return
	}
	guaranteed := q != nil && q.guaranteed()
	e.charge(q, &g.charged, +1)
	e.charge(before, &was, -1)
	e.claimsChanged = true
	// Work that leaves its guarantee may be moved for anyone, and the end of a contract frees the debug lane.
	e.roomFreed = e.roomFreed || guaranteed && !q.guaranteed() || was.bounded > g.charged.bounded || was.locked > g.charged.locked
	// A bind leaves the demand as it was, and with it the shares.
	if q != before || g.charged.allocated.Plus(g.charged.asked) != was.allocated.Plus(was.asked) {
		e.sharesStale = true
	}
}

func (e *Engine) chargeFor(g *group) charge {
	c := charge{sums: sums{allocated: g.allocated, evicted: g.evicted, occupied: g.occupied}, priority: g.Priority}
	if g.schedulable() {
		c.asked = g.asked
	}
	safe := g.underContract
	switch g.Preemptibility {
	case model.NonPreemptible:
		c.protected = g.allocated
	case model.SemiPreemptible:
		c.protected = g.markCore()
		fallthrough
	case model.Preemptible:
		c.evictable = g.counts[bound]+g.counts[held] > 0 && !safe
	}
	if g.queue == nil {
		return c
	}
	if c.user = g.charged.user; c.user == nil || c.user.queue != g.queue || c.user.name != g.User {
		c.user = e.userIn(g.queue, g.User)
	}
	if safe || g.running && g.RunLimit > 0 {
		c.bounded = 1
	}
	if g.RunLimit > 0 {
		c.expiring = c.allocated
	}
	loose := c.allocated[model.GPU] - c.protected[model.GPU]
	if g.running && !g.History.Overtook.IsZero() && !safe {
		c.overtakers, c.overtaking = 1, loose
	}
	if g.contract == 0 {
		if g.queue.funded {
			c.uncontracted = loose
		}
		return c
	}
	c.charged, c.contracted, c.wanted = c.occupied[model.GPU], c.allocated[model.GPU], c.allocated[model.GPU]+c.asked[model.GPU]
	switch {
	case g.running && !safe:
		c.lapsed = loose
	case g.contract > model.DebugContract:
		c.locked = c.allocated[model.GPU]
	case g.placed()+g.counts[held] > 0 && g.isDebugJob():
		c.debugger = e.debuggerOf(g)
	}
	return c
}

func (e *Engine) charge(q *queue, c *charge, sign int) {
	if q == nil {
		return
	}
	if c.evictable {
		i, found := slices.BinarySearch(q.priorities, c.priority)
		if !found {
			q.priorities, q.atPriority = slices.Insert(q.priorities, i, c.priority), slices.Insert(q.atPriority, i, 0)
		}
		if q.atPriority[i] += sign; q.atPriority[i] == 0 {
			q.priorities, q.atPriority = slices.Delete(q.priorities, i, i+1), slices.Delete(q.atPriority, i, i+1)
		}
	}
	if e.chargeUser(c, sign); c.debugger != nil {
		e.chargeDebugger(c.debugger, sign)
	}
	q.reorder()
	for ; q != nil; q = q.parent {
		q.add(&c.sums, sign)
		e.rebook(q)
	}
}
