package engine

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"allot.sh/allot/internal/engine/sorted"
)

type queue struct {
	// The sums cover the whole subtree.
	allocated, protected, asked Amounts
	evicted                     Amounts // no longer allocated, unless the evictions are refused
	taken                       Amounts // by the current trial's victims
	fair, entitlement           Amounts

	// A queue that is not in its pool's tree has a fault, and no parent.
	parent   *queue
	children []*queue // by rank, then age
	pool     *pool
	fault    *Reason
	serial   int

	// priorities are those of the queue's own groups that have pods to lose, in rising order.
	priorities []int
	atPriority []int // how many such groups have each
	side       side  // what the current search makes of this leaf

	// What is waiting to be tried in this pass. See order.go.
	open     sorted.Set[*line]  // of a leaf
	ready    sorted.Set[*queue] // children with an open line below them
	unsorted []*queue           // children whose place in ready is out of date
	stale    bool               // it is in its parent's unsorted
	next     *line              // its first open line, if it is in its parent's ready
	turn     queueTurn

	Queue
}

var unlimited = Amounts{Unlimited, Unlimited, Unlimited}

func newRoot(p *pool) *queue {
	return &queue{pool: p, Queue: Queue{Quota: unlimited, Limit: unlimited}}
}

// SetQueue adds or changes a queue.
func (e *Engine) SetQueue(fact Queue) {
	if q := e.queues[fact.Name]; q == nil || !reflect.DeepEqual(&q.Queue, &fact) {
		e.queues[fact.Name], e.queuesChanged = &queue{Queue: fact}, true
	}
}

// RemoveQueue forgets a queue. Work in it and below it keeps running, and no more starts.
func (e *Engine) RemoveQueue(name string) {
	if e.queues[name] != nil {
		delete(e.queues, name)
		e.queuesChanged = true
	}
}

// buildTrees makes every pool's tree anew. Queues change seldom, so nothing is kept.
func (e *Engine) buildTrees() {
	e.queuesChanged, e.roomFreed, e.sharesStale = false, true, true
	for _, g := range e.groups {
		e.leaveLine(g)
		g.queue, g.charged = nil, charge{}
		e.touch(g)
	}
	for _, p := range e.pools {
		p.root = newRoot(p)
	}
	queues := slices.SortedFunc(maps.Values(e.queues), func(a, b *queue) int {
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	for i, q := range queues {
		*q = queue{Queue: q.Queue, serial: i, pool: e.poolNamed(q.Pool)}
	}
	for _, q := range queues {
		if q.fault = e.faultOf(q); q.fault == nil {
			q.parent = cmp.Or(e.queues[q.Parent], q.pool.root)
			q.parent.children = append(q.parent.children, q)
		}
	}
}

// faultOf returns what keeps a queue from reaching the top of its pool, if anything does.
func (e *Engine) faultOf(q *queue) *Reason {
	var path []string
	for at := q; ; at = e.queues[at.Parent] {
		if i := slices.Index(path, at.Name); i >= 0 {
			cycle := strings.Join(append(path[i:], at.Name), " -> ")
			return &Reason{Code: InvalidQueue, Queue: at.Name, Text: fmt.Sprintf("its parents form a cycle (%s)", cycle)}
		}
		path = append(path, at.Name)
		switch parent := e.queues[at.Parent]; {
		case at.Problem != "":
			return &Reason{Code: InvalidQueue, Queue: at.Name, Text: at.Problem}
		case at.Parent == "":
			return nil
		case parent == nil || parent.Pool != at.Pool:
			return &Reason{Code: NoQueue, Queue: at.Parent, Elsewhere: parent != nil}
		}
	}
}

// QueueFault returns why a queue is left out of its tree, if it is.
func (e *Engine) QueueFault(name string) (Reason, bool) {
	if q := e.queues[name]; q != nil && q.fault != nil {
		return *q.fault, true
	}
	return Reason{}, false
}

// charge is what one group adds to its queues.
type charge struct {
	allocated, protected, asked, evicted Amounts
	evictable                            bool
	priority                             int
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
	g.charged = charge{allocated: g.allocated, evicted: g.evicted, priority: g.Priority}
	if g.schedulable() {
		g.charged.asked = g.asked
	}
	switch g.Preemptibility {
	case NonPreemptible:
		g.charged.protected = g.allocated
	case SemiPreemptible:
		g.charged.protected = g.markCore()
		fallthrough
	case Preemptible:
		g.charged.evictable = g.counts[bound]+g.counts[held] > 0
	}
	if q == before && g.charged == was {
		return
	}
	guaranteed := q != nil && q.guaranteed()
	before.add(&was, -1)
	q.add(&g.charged, +1)
	e.claimsChanged = true
	e.roomFreed = e.roomFreed || guaranteed && !q.guaranteed() // its work may now be moved for anyone
	// A bind leaves the demand as it was, and with it the shares.
	if q != before || g.charged.allocated.plus(g.charged.asked) != was.allocated.plus(was.asked) {
		e.sharesStale = true
	}
}

func (q *queue) add(c *charge, sign int) {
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
	q.reorder()
	for ; q != nil; q = q.parent {
		q.allocated = q.allocated.plus(c.allocated.times(sign))
		q.protected = q.protected.plus(c.protected.times(sign))
		q.asked = q.asked.plus(c.asked.times(sign))
		q.evicted = q.evicted.plus(c.evicted.times(sign))
	}
}

// kept is what the queue would hold after the current trial's evictions.
func (q *queue) kept() Amounts { return q.allocated.minus(q.taken) }

// overLimit returns the lowest queue, from this one up, whose limit the step would pass.
func (q *queue) overLimit(s *step) *queue {
	for q != nil && q.kept().plus(s.amounts).within(q.Limit, s.amounts) {
		q = q.parent
	}
	return q
}

// mayStart reports whether the step can be bound now: it does not pass the group's
// earlier steps or evictions, and stays within the limits even if every eviction is refused.
func (g *group) mayStart(s *step) bool {
	q := g.queue
	for q != nil && q.allocated.plus(q.evicted).plus(s.amounts).within(q.Limit, s.amounts) {
		q = q.parent
	}
	return q == nil && g.counts[held] == 0 && !g.evicting
}

// overQuota returns the lowest queue, from this one up, whose quota cannot cover a protected step.
func (q *queue) overQuota(s *step) *queue {
	if !s.protected {
		return nil
	}
	for q != nil && q.protected.plus(s.amounts).within(q.Quota, s.amounts) {
		q = q.parent
	}
	return q
}

func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other != nil
}

// tier counts the priorities in the queue that would lose a pod before this one.
func (q *queue) tier(priority int) int {
	below, _ := slices.BinarySearch(q.priorities, priority)
	return below
}

// inherited returns the first setting found from this queue up.
func (q *queue) inherited(setting func(*Queue) *time.Duration, otherwise time.Duration) time.Duration {
	for ; q != nil; q = q.parent {
		if d := setting(&q.Queue); d != nil {
			return *d
		}
	}
	return otherwise
}
