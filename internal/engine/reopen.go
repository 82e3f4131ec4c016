package engine

import (
	"math"
	"time"

	"allot.sh/allot/internal/model"
)

// reopenLines opens the blocked lines that what has changed since the last round could help.
func (e *Engine) reopenLines() {
	room, claims := e.roomFreed, e.claimsChanged || e.rest.owed
	e.roomFreed, e.claimsChanged, e.rest.owed = false, false, false
	switch {
	case room || claims && !e.resting():
		e.reopen(room)
	case claims:
		e.rest.owed = len(e.lines) > 0
	}
}

func (e *Engine) reopen(roomFreed bool) {
	var helped []*line
	for _, q := range e.leaves {
		if q.stalled.Len() == 0 || q.sleeps(roomFreed) {
			continue
		}
		for l := range q.stalled.All() {
			if e.couldHaveVictims(l) || roomFreed && l.couldUseRoom() {
				helped = append(helped, l)
			}
		}
	}
	for _, l := range helped {
		l.setBlocked(false)
	}
}

// backlog sums up a queue's blocked lines.
type backlog struct {
	current  bool
	restless bool  // one waits for something other than GPUs
	priority int   // the highest
	least    int64 // the fewest whole GPUs that one asks for
}

// sleeps reports that none of the queue's blocked lines can be helped, without looking at them. That is so for most queues of a busy cluster.
func (q *queue) sleeps(roomFreed bool) bool {
	b := &q.backlog
	if !b.current {
		*b = backlog{current: true, priority: math.MinInt, least: model.MaxAmount}
		for l := range q.stalled.All() {
			b.restless = b.restless || l.owed || l.options || l.contract > 0 || l.obstacles != obstacles{}
			b.priority, b.least = max(b.priority, l.priority), min(b.least, l.step.gpus)
		}
	}
	q.pool.rank()
	return !b.restless && b.least > 0 && q.overtakers+q.pool.root.bounded == 0 && (q.senior == nil || q.senior.plan == nil) &&
		q.tier(b.priority) == 0 && q.allocated[model.GPU]+b.least > q.fair[model.GPU] && (!roomFreed || b.least > q.pool.freeGPUs)
}

// couldHaveVictims reports whether a change in who holds or asks for what could give the line victims.
func (e *Engine) couldHaveVictims(l *line) bool {
	return l.owed || l.options || l.obstacles.plan != "" || l.queue.tier(l.priority) > l.outranks || e.hasClaim(l.queue, &l.step) ||
		l.contract > 0 && l.queue.couldRotate(&l.step, l.turn.class == debugWork) || l.seniorityMatters() && e.standsFor(l)
}

// couldUseRoom is false for the commonest line of a busy cluster: it asks for more
// GPUs than are free, outranks no one, and has nothing in its verdict that could lapse.
func (l *line) couldUseRoom() bool {
	q := l.queue
	q.pool.rank()
	return l.step.gpus <= q.pool.freeGPUs || l.obstacles != obstacles{} || q.tier(l.priority) > 0
}

// rest keeps victim searches that fail from taking all the time. After a pass
// in which they visited many pods, they are not repeated for a while that grows
// with that work. A line's first search is never put off.
type rest struct {
	wasted int // pods visited in vain during this pass
	until  time.Time
	owed   bool // something was put off
}

const (
	freeVisits   = 10_000
	restPerVisit = 2 * time.Microsecond
	maxRest      = 5 * time.Second
)

func (e *Engine) resting() bool { return e.now.Before(e.rest.until) }

func (e *Engine) takeRest() {
	if e.rest.wasted > freeVisits {
		e.rest.until = latest(e.rest.until, e.now.Add(min(time.Duration(e.rest.wasted)*restPerVisit, maxRest)))
	}
	e.rest.wasted = 0
}
