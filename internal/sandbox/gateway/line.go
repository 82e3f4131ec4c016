package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

// line parks the requests of one pool while its workers are full. Tenants take turns,
// and each tenant's requests go in order.
type line struct {
	limit int
	// patience is how long a request waits while the line does not move for it.
	patience time.Duration

	mu sync.Mutex
	// queues has no empty queue. The tenant that was served longest ago is first.
	queues  []*queue
	parked  int
	arrived int // ever
	// At most one ticket has the turn, so that room goes to the first in line and not to the quickest.
	turn *ticket
	// refused has the classes for which there has been no room since the last nudge.
	refused map[string]bool
	nudged  bool // during the present turn
}

type queue struct {
	tenant  string
	tickets []*ticket
}

type ticket struct {
	tenant string
	// class is the same for requests that fit in the same room. One that does not fit holds up no other class.
	class  string
	signal chan error // nil for its turn

	// Guarded by the line's mu.
	number int       // in the order of arrival
	moved  time.Time // when the line last moved for it
	// overtaken is set once a later request has had room that was too small for this one.
	// From then on only earlier ones move the line for it, or it might wait for ever.
	overtaken bool
}

var errCrowded = fault.Full.Errorf("the workers are full, and too many requests are waiting for them")

// enter calls try until it returns something other than Full: at once if nobody waits, and otherwise in its turn.
// It gives up once the line has not moved for it for as long as its patience.
func (l *line) enter(ctx context.Context, tenant, class string, try func() error) error {
	last := fault.Full.Errorf("the workers are full")
	if l.empty() {
		if last = try(); fault.CodeOf(last) != fault.Full {
			return last
		}
	}
	t := &ticket{tenant: tenant, class: class, signal: make(chan error, 1)}
	l.locked(func() { l.park(t) })
	for {
		select {
		case <-ctx.Done():
			l.locked(func() { l.remove(t, false) })
			return last
		case <-time.After(l.patienceLeft(t)):
			if l.patienceLeft(t) > 0 {
				continue
			}
			l.locked(func() { l.remove(t, false) })
			return last
		case err := <-t.signal:
			if err != nil {
				return err
			}
		}
		if last = try(); fault.CodeOf(last) != fault.Full {
			l.locked(func() { l.remove(t, true); l.move(t) })
			return last
		}
		l.locked(func() { l.turn, l.refused[class] = nil, !l.nudged })
	}
}

func (l *line) patienceLeft(t *ticket) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.patience - time.Since(t.moved)
}

// move renews the patience of those whose turn has come nearer now that a ticket has been served.
func (l *line) move(served *ticket) {
	now := time.Now()
	for _, q := range l.queues {
		for _, t := range q.tickets {
			wasEarlier := served.number < t.number
			t.overtaken = t.overtaken || !wasEarlier && l.refused[t.class]
			if wasEarlier || !t.overtaken {
				t.moved = now
			}
		}
	}
}

// empty reports whether nobody waits.
func (l *line) empty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.parked == 0
}

// nudge says that there may be room.
func (l *line) nudge() { l.locked(func() { clear(l.refused); l.nudged = true }) }

// locked makes a change, and then passes the turn on if it is free.
func (l *line) locked(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refused == nil {
		l.refused = map[string]bool{}
	}
	if change(); l.turn != nil {
		return
	}
	for _, q := range l.queues {
		for _, t := range q.tickets {
			if !l.refused[t.class] {
				l.turn, l.nudged = t, false
				t.signal <- nil
				return
			}
		}
	}
}

// park adds a ticket. Past the limit, the tenant with the most gives up its newest.
func (l *line) park(t *ticket) {
	l.arrived++
	t.number, t.moved = l.arrived, time.Now()
	i := l.find(t.tenant)
	if i < 0 {
		i, l.queues = len(l.queues), append(l.queues, &queue{tenant: t.tenant})
	}
	longest := l.queues[i]
	longest.tickets = append(longest.tickets, t)
	if l.parked++; l.parked <= l.limit {
		return
	}
	for _, q := range l.queues {
		if len(q.tickets) > len(longest.tickets) {
			longest = q
		}
	}
	newest := longest.tickets[len(longest.tickets)-1]
	if newest == l.turn {
		newest = t
	}
	l.remove(newest, false)
	newest.signal <- errCrowded
}

func (l *line) find(tenant string) int {
	return slices.IndexFunc(l.queues, func(q *queue) bool { return q.tenant == tenant })
}

func (l *line) remove(t *ticket, served bool) {
	if l.turn == t {
		l.turn = nil
	}
	i := l.find(t.tenant)
	if i < 0 || !slices.Contains(l.queues[i].tickets, t) {
		return
	}
	q := l.queues[i]
	q.tickets = slices.DeleteFunc(q.tickets, func(other *ticket) bool { return other == t })
	l.parked--
	if served || len(q.tickets) == 0 {
		l.queues = slices.Delete(l.queues, i, i+1)
	}
	if served && len(q.tickets) > 0 {
		l.queues = append(l.queues, q)
	}
}
