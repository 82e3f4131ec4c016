package engine

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/engine/sorted"
	"allot.sh/allot/internal/model"
)

// This file finds the nodes that a reservation could have, and chooses among them.

// prospect is a node that would do for a reservation, and what the work on it has to say.
type prospect struct {
	node   *node
	gpus   int64
	domain *domain // nil unless the reservation keeps to one
	held   bool    // it is the reservation's already

	// yields is when the last of its work stops or may be evicted; zero if all may go now.
	yields   time.Time
	clearing time.Duration // the longest of its pods
	// bar, unless zero, says what kind of work will never go.
	bar model.ConflictKind
	// blocker is a pod of that work, or else of the last to yield.
	blocker *pod
}

// clears returns when the node could be empty; zero if that only takes evictions.
func (p *prospect) clears() time.Time {
	if p.yields.IsZero() {
		return p.yields
	}
	return p.yields.Add(p.clearing)
}

func (p *prospect) isClearBy(start time.Time) bool { return p.bar == 0 && !p.clears().After(start) }

func (e *Engine) prospect(r *reservation, n *node) prospect {
	p := prospect{node: n, gpus: n.Capacity()[model.GPU], held: r.has(n)}
	for _, other := range n.pods {
		at, bar := e.yieldsAt(r, other)
		switch {
		case bar != 0 && (bar > p.bar || (bar == p.bar && other.ID < p.blocker.ID)):
			p.bar, p.blocker = bar, other
		case p.bar == 0 && at.After(e.now) && (at.After(p.yields) || (at.Equal(p.yields) && other.ID < p.blocker.ID)):
			p.yields, p.blocker = at, other
		}
		if other.isRunning() {
			p.clearing = max(p.clearing, other.clearing())
		}
	}
	if p.bar != 0 {
		p.yields = time.Time{}
	}
	return p
}

// isRunning reports whether the pod is Allot's, has its node, and is staying.
func (p *pod) isRunning() bool {
	return (p.state == binding || p.state == bound) && p.group != nil && p.group.queue != nil
}

// yieldsAt returns from when the pod is out of the reservation's way, or else why it never is.
func (e *Engine) yieldsAt(r *reservation, p *pod) (at time.Time, bar model.ConflictKind) {
	g := p.group
	switch {
	case p.Reserves != "" || p.state == held || p.state == leaving:
		return e.now, 0 // a hold that is in the way lapses
	case !p.isRunning() && (r.isMaintenance() || p.charge[model.GPU] == 0):
		return e.now, 0 // a bystander, or one that no drain is for
	case !p.isRunning():
		return at, model.OtherSchedulersPods
	case r.serves(g) && e.hasCome(r.Start):
		return e.now, 0
	}
	stay := e.stayOf(g, []*pod{p}, e.now)
	at = stay.yieldsAt(r, e.now)
	switch {
	case at.IsZero():
		return at, model.NonPreemptibleWork
	case r.stands() && !r.has(p.node) && g.hasRaisedLimit() && at.After(model.Later(r.Grant.Due, e.now)):
		return time.Time{}, model.RunningContracts // taking its node would undo the raise: see limitRaisedRun
	}
	return at, 0
}

// suits reports whether the node would do for a queue's reservation, whatever is on it.
func (e *Engine) suits(r *reservation, n *node) bool {
	return r.couldUse(n) && (len(n.Taints) == 0 || n.hardTaints() <= e.leastTaints(r))
}

func (r *reservation) couldUse(n *node) bool {
	return n.pool == r.queue.pool && n.fact().Closed() == "" && n.Capacity()[model.GPU] > 0 && r.Selects(&n.Node)
}

// leastTaints returns how many taints the queue's work is taken to tolerate: those that no node for it is without.
func (e *Engine) leastTaints(r *reservation) int {
	if r.taintsAsOf != e.nodeVersion {
		r.taintsAsOf, r.leastTaints = e.nodeVersion, plenty
		for _, n := range r.queue.pool.nodes {
			if taints := n.hardTaints(); taints < r.leastTaints && r.couldUse(n) {
				r.leastTaints = taints
			}
		}
	}
	return r.leastTaints
}

func (n *node) hardTaints() (count int) {
	for _, taint := range n.Taints {
		if !taint.Soft {
			count++
		}
	}
	return count
}

// prospectsAmong returns those of some nodes that would do for a queue's reservation.
// The list lasts until the next call. The problem, unless empty, is with its topology.
func (e *Engine) prospectsAmong(r *reservation, nodes []*node) (prospects []prospect, problem string) {
	var within *locality
	if r.Within.Topology != "" {
		if within, problem = e.resolve(r.Within); problem != "" {
			return nil, problem
		}
	}
	prospects = e.surveyed[:0]
	for _, n := range nodes {
		if !e.suits(r, n) {
			continue
		}
		p := e.prospect(r, n)
		if within != nil {
			p.domain = e.current(within.topology).domainOf(n, within.required)
		}
		if within == nil || p.domain != nil {
			prospects = append(prospects, p)
		}
	}
	e.surveyed = prospects
	return prospects, ""
}

// rivalOn returns another reservation that has the node at some time between two, or nil.
func (r *reservation) rivalOn(n *node, start, end time.Time) *reservation {
	for _, other := range n.reservations {
		if other != r && r.meets(other, start, end) {
			return other
		}
	}
	return nil
}

// meets reports whether the reservation, between two times, could not share a node with another. Maintenance
// can share with maintenance. It must be over when a queue's reservation is due, since no room is claimed on a draining node.
func (r *reservation) meets(other *reservation, start, end time.Time) bool {
	switch {
	case r.isMaintenance() && other.isMaintenance():
		return false
	case r.isMaintenance():
		end = end.Add(other.lead())
	case other.isMaintenance():
		start = start.Add(-r.lead())
	}
	return other.Start.Before(end) && start.Before(other.End)
}

// couldHave reports whether the node would be the reservation's on time, if that began at some start.
func (r *reservation) couldHave(p *prospect, start time.Time) bool {
	return p.isClearBy(start) && r.rivalOn(p.node, start, start.Add(r.End.Sub(r.Start))) == nil
}

// supply is the GPUs of one domain's prospects.
type supply struct {
	domain            *domain
	all, onTime, held int64
}

// supplies adds up the prospects of each domain, for some start.
func (r *reservation) supplies(prospects []prospect, start time.Time) (supplies []supply) {
	places, at := map[*domain]int{}, -1
	for i := range prospects {
		p := &prospects[i]
		if at < 0 || supplies[at].domain != p.domain {
			var known bool
			if at, known = places[p.domain]; !known {
				at, places[p.domain] = len(supplies), len(supplies)
				supplies = append(supplies, supply{domain: p.domain})
			}
		}
		s := &supplies[at]
		s.all += p.gpus
		if r.couldHave(p, start) {
			s.onTime += p.gpus
		}
		if p.held {
			s.held += p.gpus
		}
	}
	return supplies
}

// bestSupply returns that of the domain which comes nearest to so many GPUs. An active reservation stays where it is.
func (r *reservation) bestSupply(prospects []prospect, start time.Time, gpus int64) supply {
	supplies := r.supplies(prospects, start)
	if len(supplies) == 0 {
		return supply{}
	}
	return slices.MinFunc(supplies, func(a, b supply) int {
		moreHeld := cmp.Compare(b.held, a.held)
		if r.stage == model.Active && moreHeld != 0 {
			return moreHeld
		}
		return cmp.Or(cmp.Compare(min(b.all, gpus), min(a.all, gpus)), cmp.Compare(min(b.onTime, gpus), min(a.onTime, gpus)), moreHeld, cmp.Compare(a.all, b.all))
	})
}

// choice is a prospect in the order in which they are taken.
type choice struct {
	*prospect
	late bool
}

// Compare puts first the nodes that are on time, then the largest, since one that has lost a GPU takes no pod
// that needs a whole node, and then those that disturb least. Reservations for different times share nodes,
// which leaves the others to work that is not preemptible.
func (a choice) Compare(b choice) int {
	if a.late || b.late {
		if order := cmp.Or(compareFlags(a.late, b.late), a.yields.Compare(b.yields)); order != 0 {
			return order
		}
	}
	return cmp.Or(
		cmp.Compare(b.gpus, a.gpus),
		compareFlags(b.held, a.held),
		compareFlags(a.node.plan != nil, b.node.plan != nil),
		compareFlags(!a.yields.IsZero(), !b.yields.IsZero()),
		compareFlags(len(b.node.reservations) > 0, len(a.node.reservations) > 0),
		a.node.index-b.node.index,
	)
}

// choose returns the best prospects of a domain for so many GPUs. If too few are on time, it adds those that are soonest clear.
func (r *reservation) choose(prospects []prospect, in *domain, gpus int64) (chosen []prospect) {
	choices := make([]choice, 0, len(prospects))
	for i := range prospects {
		if p := &prospects[i]; p.domain == in && p.bar == 0 && r.rivalOn(p.node, r.Start, r.End) == nil {
			choices = append(choices, choice{p, !p.isClearBy(r.Start)})
		}
	}
	for heap := sorted.NewHeap(choices); gpus > 0 && len(heap) > 0; heap.RemoveFirst() {
		chosen, gpus = append(chosen, *heap[0].prospect), gpus-heap[0].gpus
	}
	return chosen
}

// idealNodes is a short cut. It returns the nodes that choose would, if enough are the best in every way, or else all of the pool's.
func (e *Engine) idealNodes(r *reservation) []*node {
	in := r.queue.pool
	if r.GPUs == 0 || r.Within.Topology != "" || e.noShortCuts {
		return in.nodes
	}
	var ideal []*node
	largest := e.largestNodes[in.name]
	isEnoughWith := func(n *node) bool {
		if n.plan == nil && r.rivalOn(n, r.Start, r.End) == nil && e.suits(r, n) {
			if p := e.prospect(r, n); p.gpus == largest && p.bar == 0 && p.yields.IsZero() {
				ideal = append(ideal, n)
			}
		}
		return int64(len(ideal))*largest >= r.GPUs
	}
	shared := bitset.New(len(e.index))
	for _, other := range e.standing {
		for _, n := range other.nodes {
			shared.Add(n.index)
		}
	}
	for i := range shared.All() {
		if isEnoughWith(e.index[i]) {
			return ideal
		}
	}
	if slices.ContainsFunc(in.nodes, func(n *node) bool { return !shared.Has(n.index) && isEnoughWith(n) }) {
		return ideal
	}
	return in.nodes
}

func nodesOf(prospects []prospect) (nodes []*node) {
	for i := range prospects {
		nodes = append(nodes, prospects[i].node)
	}
	return nodes
}
