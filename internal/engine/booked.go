package engine

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// Booked work is that of a reservation's queue, on its nodes, while it is active. Nothing else marks
// it. This file starts it, before any other queue has a turn. booked_law.go says whom it may evict.

// serveBookings gives the open reservations to their queues' waiting work: by priority, and then the largest first.
func (e *Engine) serveBookings() {
	var open []*reservation
	for _, r := range e.imminent {
		if r.queue != nil && e.isOpen(r) {
			open = append(open, r)
		} else {
			r.waiting.isCurrent = false
		}
	}
	if len(open) == 0 {
		return
	}
	// Work goes in the smallest that has room, which keeps the larger for larger work.
	slices.SortStableFunc(open, func(a, b *reservation) int { return cmp.Compare(a.Grant.GPUs, b.Grant.GPUs) })
	for lines := e.linesFor(open); len(lines.Heap) > 0; {
		first := lines.Heap[0]
		lines.RemoveFirst()
		l, g := first.line, first.head
		isAsItWas := g.line == l && l.head() == g
		e.windfall = false
		if !isAsItWas || e.failsToBookAgain(l) || !e.serveBooked(l, open) {
			continue
		}
		e.refreshGroups()
		if e.windfall {
			lines = e.linesFor(open)
			continue
		}
		lines.add(l)
		lines.add(g.line) // its next step
	}
	e.catchUp()
}

// isOpen reports whether a queue may claim its reservation's room. It may so far ahead that the victims have gone by the start.
func (e *Engine) isOpen(r *reservation) bool {
	if r.stage == model.Active {
		return true
	}
	opens := r.Start
	for _, n := range r.nodes {
		for _, p := range n.pods {
			if lingers := p.state == leaving && p.Deadline.After(r.Start); lingers || p.isRunning() {
				opens = model.Sooner(opens, r.Start.Add(-p.clearing()))
			}
		}
	}
	e.retryAt(opens)
	return e.hasCome(opens)
}

// serveBooked finds a place in one of some reservations for the head of the line, and reports whether it did.
func (e *Engine) serveBooked(l *line, open []*reservation) (served bool) {
	g, notes := l.head(), &line{} // what stands in its way here is no part of its verdict
	try := func(r *reservation) bool {
		return r.admits(g) && e.trySteps(g, func(s *step) (bool, *pod) { return e.attemptBooked(g, s, r, notes), s.pods[0] })
	}
	if g.roams() {
		served = slices.ContainsFunc(open, func(r *reservation) bool { return e.visitFor(g, r) && try(r) })
		e.visit(g, model.Home{})
	} else {
		served = slices.ContainsFunc(open, try)
	}
	if !served {
		e.noteFailure(l, notes, open)
	}
	return served
}

// visitFor charges a roaming group to the first of its homes that the reservation is for, and reports whether it can run there.
func (e *Engine) visitFor(g *group, r *reservation) bool {
	i := slices.IndexFunc(g.homes, func(h model.Home) bool { return r.queue.contains(e.queueAt(h)) })
	if i < 0 {
		return false
	}
	e.visit(g, g.homes[i])
	return g.schedulable()
}

// admits reports whether the group may take room in the reservation. A run that began as protected may not, since it would stay so.
func (r *reservation) admits(g *group) bool {
	return r.serves(g) && (g.placed()+g.counts[held] == 0 || g.preemptibility == model.Preemptible)
}

// attemptBooked is like attempt, in a reservation.
func (e *Engine) attemptBooked(g *group, next *step, r *reservation, notes *line) bool {
	in := g.queue.pool
	if next.amounts[model.GPU] == 0 || slices.ContainsFunc(next.pods, func(p *pod) bool { return !e.couldFit(p, in) }) {
		return false
	}
	var allowed []step
	prices := e.priced(next, in)
	cheapest := slices.MinFunc(prices, func(a, b step) int { return cmp.Compare(a.amounts[model.GPU], b.amounts[model.GPU]) })
	for _, s := range prices {
		s.leastGPUs = cheapest.amounts[model.GPU]
		if !e.couldBook(g, &s, r) || e.overPolicy(g, &s) {
			continue
		}
		if e.couldStayProtected(g, s, notes) {
			notes.searchAgain = true
			return false
		}
		s = e.asBooked(g, s, r)
		allowed = append(allowed, s)
		if s.passesReservation() {
			continue
		}
		if g.mayStart(&s) && e.placeInFreeRoom(g, &s, bothViews) == nil {
			e.start(g, &s)
			return true
		}
		if e.placeInFreeRoom(g, &s, laterOnly) == nil {
			e.claim(g, &s, model.NoRule)
			return true
		}
	}
	return e.evictFor(g, allowed, notes, model.RuleReservation)
}

// couldBook reports whether the reservation has the step's GPUs beside its queue's work that the group may not evict.
func (e *Engine) couldBook(g *group, s *step, r *reservation) bool {
	left := r.Grant.GPUs - s.amounts[model.GPU]
	return left >= 0 && r.usedBy(func(other *group) bool { return !r.putsBefore(g, s.leastGPUs, other) }) <= left
}

// couldStayProtected reports whether a protected step could start at once within its quota, where it would stay protected.
func (e *Engine) couldStayProtected(g *group, s step, notes *line) bool {
	if !s.protected || g.queue.overQuota(&s) != nil || e.keptFromLane(g, &s) {
		return false
	}
	defer e.trial.undo(mark{})
	return e.seatInFreeRoom(g, s, notes)
}

// asBooked returns the step as it is in a reservation: on its nodes, and free of its queue's quota and limit.
// Its pods that need no GPU may be on nodes that have none.
func (e *Engine) asBooked(g *group, s step, r *reservation) step {
	nodes := bitset.New(len(e.index))
	for _, n := range r.nodes {
		nodes.Add(n.index)
	}
	if slices.ContainsFunc(s.pods, func(p *pod) bool { return p.charge[model.GPU] == 0 }) {
		for _, n := range r.queue.pool.nodes {
			if n.Capacity()[model.GPU] == 0 {
				nodes.Add(n.index)
			}
		}
	}
	s.reservation, s.protected, s.within = r, false, intersect(s.within, nodes)
	return e.aroundReservations(g, s, e.stamp())
}

// used returns the GPUs that its queue's work has on the reservation's nodes, after the current trial's evictions.
func (r *reservation) used() int64 { return r.usedBy(func(*group) bool { return true }) }

func (r *reservation) usedBy(counts func(*group) bool) (gpus int64) {
	for _, n := range r.nodes {
		for _, p := range n.pods {
			if p.state.allocated() && r.serves(p.group) && !p.doomed() && counts(p.group) {
				gpus += p.charge[model.GPU]
			}
		}
	}
	return gpus
}

// excess returns by how many GPUs the step would pass its reservation.
func (s *step) excess() int64 {
	return s.reservation.used() + s.amounts[model.GPU] - s.reservation.Grant.GPUs
}

func (s *step) passesReservation() bool { return s.reservation != nil && s.excess() > 0 }

// coversHold reports whether the reservation has the GPUs for a step that is held on its nodes, perhaps on the strength of
// another. Its queue's ordinary work may have come there since, so what is beyond the reservation need only be within the limits.
func (r *reservation) coversHold(g *group, s *step) bool {
	left := r.Grant.GPUs - s.amounts[model.GPU]
	if left < 0 || r.used() <= left {
		return left >= 0
	}
	q := g.queue
	for q != nil && q.allocated[model.GPU]-left <= q.Limit[model.GPU] {
		q = q.parent
	}
	return q == nil
}

// reservationsHeldIn returns those of the node on which the first of a held step's GPUs are held.
func (s *step) reservationsHeldIn() []*reservation {
	if i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.charge[model.GPU] > 0 }); i >= 0 {
		return s.pods[i].wish.reservations
	}
	return nil
}

// bookedTerms returns those of a run that begins in a reservation. It has no quota to protect it
// afterwards, so it is preemptible. Its contract ends in time for the next reservation of its nodes.
func (e *Engine) bookedTerms(g *group, r *reservation, seats []seat) *model.Terms {
	terms := g.termsOfRun()
	terms.Preemptibility = model.Preemptible
	for _, seat := range seats {
		for _, next := range seat.node.reservations {
			if next != r {
				terms.Contract = min(terms.Contract, max(0, next.Grant.Due.Sub(terms.Started).Truncate(time.Second)))
			}
		}
	}
	return &terms
}

// bookedGPUs returns those that the group occupies as booked work, which its budget pays for.
func (g *group) bookedGPUs() (gpus int64) {
	q := g.queue
	for q != nil && len(q.reservations) == 0 {
		q = q.parent
	}
	if q == nil {
		return 0
	}
	isUsed := func(r *reservation) bool { return r.stage == model.Active && r.serves(g) }
	for p := range g.pods() {
		if (p.state == bound || p.state == leaving) && slices.ContainsFunc(p.node.reservations, isUsed) {
			gpus += p.charge[model.GPU]
		}
	}
	return gpus
}
