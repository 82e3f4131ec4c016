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
	"allot.sh/allot/internal/model"
)

type queue struct {
	sums
	taken             model.Amounts // by the current trial's victims, in the whole subtree
	takenExpiring     model.Amounts // the part of that which has a run limit
	fair, entitlement model.Amounts
	history           [len(model.Resources)]float64 // what it has held on average, if that shifts its share
	funding
	users    map[string]*user
	unbooked bool
	senior   *group

	// A queue that is not in its pool's tree has a fault, and no parent.
	parent   *queue
	children []*queue // by rank, then age
	pool     *pool
	fault    *model.Reason
	serial   int

	// priorities are those of the queue's own groups that have pods to lose, in rising order.
	priorities []int
	atPriority []int // how many such groups have each
	side       side  // what the current search makes of this leaf

	// What is waiting to be tried in this pass. See order.go.
	open     sorted.Set[*line] // of a leaf
	stalled  sorted.Set[*line] // its other lines, which are blocked
	backlog  backlog
	ready    sorted.Set[*queue] // children with an open line below them
	unsorted []*queue           // children whose place in ready is out of date
	stale    bool               // it is in its parent's unsorted
	next     *line              // its first open line, if it is in its parent's ready
	turn     queueTurn

	model.Queue
}

var unlimited = model.Amounts{model.Unlimited, model.Unlimited, model.Unlimited}

func newRoot(p *pool) *queue {
	return &queue{pool: p, Queue: model.Queue{Quota: unlimited, Limit: unlimited}, funding: funding{window: model.DefaultWindow, maxContract: model.DefaultMaxContract}}
}

// SetQueue adds or changes a queue.
func (e *Engine) SetQueue(fact model.Queue) {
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
	clear(e.debuggers)
	e.books.Stop(e.now)
	e.books.queues, e.books.users, e.books.standingsAt, e.books.historyAt = nil, nil, time.Time{}, time.Time{}
	for _, p := range e.plans {
		p.stale = true
	}
	for _, p := range e.pools {
		p.root = newRoot(p)
	}
	queues := slices.SortedFunc(maps.Values(e.queues), func(a, b *queue) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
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
	e.leaves, e.budgeted = slices.DeleteFunc(queues, func(q *queue) bool { return q.parent == nil || len(q.children) > 0 }), nil
	for _, p := range e.pools {
		e.fund(p.root)
	}
}

// faultOf returns what keeps a queue from reaching the top of its pool, if anything does.
func (e *Engine) faultOf(q *queue) *model.Reason {
	var path []string
	for at := q; ; at = e.queues[at.Parent] {
		if i := slices.Index(path, at.Name); i >= 0 {
			cycle := strings.Join(append(path[i:], at.Name), " -> ")
			return &model.Reason{Code: model.InvalidQueue, Queue: at.Name, Text: fmt.Sprintf("its parents form a cycle (%s)", cycle)}
		}
		path = append(path, at.Name)
		switch parent := e.queues[at.Parent]; {
		case at.Problem != "":
			return &model.Reason{Code: model.InvalidQueue, Queue: at.Name, Text: at.Problem}
		case at.Parent == "":
			return nil
		case parent == nil || parent.Pool != at.Pool:
			return &model.Reason{Code: model.NoQueue, Queue: at.Parent, Elsewhere: parent != nil}
		}
	}
}

// QueueFault returns why a queue is left out of its tree, if it is.
func (e *Engine) QueueFault(name string) (model.Reason, bool) {
	if q := e.queues[name]; q != nil && q.fault != nil {
		return *q.fault, true
	}
	return model.Reason{}, false
}

// kept is what the queue would hold after the current trial's evictions.
func (q *queue) kept() model.Amounts { return q.allocated.Minus(q.taken) }

// overLimit returns the lowest queue, from this one up, whose limit the step would pass.
func (q *queue) overLimit(s *step) *queue {
	for q != nil && q.kept().Plus(s.amounts).Within(q.Limit, s.amounts) {
		q = q.parent
	}
	return q
}

// mayStart reports whether the step can be bound now: it does not pass the group's
// earlier steps or evictions, and stays within the limits and quotas even if every eviction is refused.
func (g *group) mayStart(s *step) bool {
	q := g.queue
	for q != nil && q.allocated.Plus(q.evicted).Plus(s.amounts).Within(q.Limit, s.amounts) &&
		(!s.protected || q.protected.Plus(q.evicted).Plus(s.amounts).Within(q.Quota, s.amounts)) {
		q = q.parent
	}
	return q == nil && g.counts[held] == 0 && !g.evicting
}

// overQuota returns the lowest queue, from this one up, whose quota cannot cover a protected step.
func (q *queue) overQuota(s *step) *queue {
	if !s.protected {
		return nil
	}
	for q != nil && q.protected.Plus(s.amounts).Within(q.Quota, s.amounts) {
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

// parting returns the siblings at which the paths to two queues of a pool part, or nil if one contains the other.
func parting(a, b *queue) (aside, bside *queue) {
	if a.contains(b) || b.contains(a) {
		return nil, nil
	}
	for !b.parent.contains(a) {
		b = b.parent
	}
	for a.parent != b.parent {
		a = a.parent
	}
	return a, b
}

func (q *queue) preemptMinRuntime() time.Duration {
	return q.inherited(func(q *model.Queue) *time.Duration { return q.PreemptMinRuntime }, q.pool.settings.PreemptMinRuntime)
}

func (q *queue) reclaimMinRuntime() time.Duration {
	return q.inherited(func(q *model.Queue) *time.Duration { return q.ReclaimMinRuntime }, q.pool.settings.ReclaimMinRuntime)
}

// inherited returns the first setting found from this queue up.
func (q *queue) inherited(setting func(*model.Queue) *time.Duration, otherwise time.Duration) time.Duration {
	for ; q != nil; q = q.parent {
		if d := setting(&q.Queue); d != nil {
			return *d
		}
	}
	return otherwise
}
