package engine

import (
	"math"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/engine/sorted"
	"allot.sh/allot/internal/model"
)

// market hands out the quotes for some equal pods, cheapest first, without asking every node.
//
// Each tranche that the bid reaches is a lead, with the least that it would cost to evict
// its next member. Say that the best quote so far evicts one pod of the queue that is
// furthest past its share. The leads of other queues cannot beat that, and neither can
// those of larger or older jobs, so their nodes are never asked. Until a queue could
// have the cheapest, one lead stands for all its tranches.
//
// For one pod, that finds the very cheapest node. For several, a lead's cost is an
// estimate, since there is no telling for how many of them a victim makes room.
type market struct {
	*search
	pods   []*pod // that have no seat yet
	nodes  bitset.Set
	lack   int64 // no more than the GPUs that any node that is yet to be asked lacks for one pod
	walk   walk
	quotes sorted.Set[*quote]
	leads  sorted.Heap[*lead]
}

// lead is the members of a tranche, from one on, whose nodes are yet to be asked.
type lead struct {
	cost    cost
	next    member
	queue   *queue
	tranche *tranche // nil for a lead that stands for all of the queue's
	// alone says that only the nodes on which the member leaves enough room by itself
	// are asked. The lead then goes through the tranche again, at the cost of more pods.
	alone bool
}

// Compare puts the cheapest first.
func (l *lead) Compare(other *lead) int {
	if order := l.cost.compare(&other.cost); order != 0 {
		return order
	}
	return l.next.Compare(other.next)
}

// couldBeat reports whether following the lead could give a cheaper quote.
func (l *lead) couldBeat(q *quote) bool {
	if order := l.cost.compare(&q.cost); order != 0 || q.cost.oldest == nil {
		return order <= 0
	}
	oldest := q.cost.oldest.group
	return l.next.Compare(member{oldest, oldest.Created, oldest.ID}) <= 0
}

// isWide reports whether the nodes are an eighth of the pool. With fewer, it is quicker to ask each than to follow leads that mostly end elsewhere.
func isWide(nodes bitset.Set, in *pool) bool { return 8*nodes.Len() >= len(in.nodes) }

func (s *search) openMarket(pods []*pod, within bitset.Set) *market {
	m := &market{search: s, pods: pods, nodes: s.nodesFor(pods[0], within), walk: s.newWalk()}
	if s.followsLeads(m.nodes) && (len(pods) > 1 || !s.noShortCuts) {
		m.askFreest()
		m.listQueues()
		return m
	}
	for i := range m.nodes.All() {
		m.ask(s.index[i])
	}
	return m
}

// nodesFor returns the usable nodes of the claimant's pool that allow the pod, within a set unless that is nil.
func (s *search) nodesFor(p *pod, within bitset.Set) bitset.Set {
	nodes := intersect(s.filterOf(p).allowed, s.claimant.queue.pool.usable)
	if within != nil {
		nodes = nodes.Intersect(nodes, within)
	}
	return nodes
}

// followsLeads reports whether the victims on these nodes are found through the tranches, which have only what can go right now.
func (s *search) followsLeads(nodes bitset.Set) bool {
	return s.horizon == rightNow && s.step.reservation == nil && isWide(nodes, s.claimant.queue.pool)
}

// askFreest asks the few nodes with the most free GPUs. Only there could a small victim be enough by
// itself, and its lead would go through a whole tranche to find them.
func (m *market) askFreest() {
	const most, partOfPool = 64, 8
	in := m.claimant.queue.pool
	if !in.chargesInFull() {
		return
	}
	indexes, mostFree := in.freest(min(most, len(in.nodes)/partOfPool))
	for _, i := range indexes {
		m.ask(m.index[i])
	}
	m.lack = m.pods[0].shape.Amounts[model.GPU] - mostFree
}

// listQueues gives each queue in reach one lead, which stands for all its tranches.
func (m *market) listQueues() {
	leads := m.scratch.leads[:0]
	m.eachQueueInReach(func(q *queue) bool {
		if len(q.tranches) > 0 {
			l := lead{queue: q, cost: m.leastCost(q, &q.floor)}
			l.cost.stopped = -1 // so that it ties with no quote, nor with a tranche
			leads = append(leads, l)
		}
		return true
	})
	m.visits += len(leads)
	heap := make([]*lead, len(leads))
	for i := range leads {
		heap[i] = &leads[i]
	}
	m.scratch.leads, m.leads = leads, sorted.NewHeap(heap)
}

// listTranches replaces a queue's lead, which is the first, by those of its tranches.
func (m *market) listTranches(q *queue) {
	m.leads.RemoveFirst()
	for _, t := range q.tranches {
		if !m.couldReach(q, t) {
			continue
		}
		l := &lead{cost: m.leastCost(q, &t.trancheKey), next: t.members.First(), queue: q, tranche: t, alone: t.whole}
		if neverEnough := t.whole && t.gpus < m.lack; neverEnough {
			m.addCompany(l)
		}
		m.visits++
		m.leads.Add(l)
	}
}

// addCompany starts the lead again, for the sets of several victims. Each such set is left to the lead of its
// largest. So where 8 GPUs are lacking, a job of 1 GPU stands for 8 victims at least, and one of 4 for 2.
func (m *market) addCompany(l *lead) {
	l.alone, l.next = false, l.tranche.members.First()
	others := max(1, (m.lack-1)/max(l.tranche.gpus, model.OneGPU))
	l.cost.pods += int(others)
}

// leastCost returns no more than the cost of any set of victims that has a member of the tranche.
func (m *market) leastCost(q *queue, t *trancheKey) cost {
	c := cost{
		hardship: m.leastHardship(q, t), tier: m.tierIn(q, t.priority), seats: 1, pods: t.pods, gpus: t.gpus,
		pressure: m.sideOf(q).pressure, unpaid: math.MinInt64, forContract: m.claimant.contract > 0,
	}
	if t.whole {
		c.stopped = 1
	}
	if m.sideOf(q).rationed && t.least != background {
		// The nodes with other victims are asked first, so on the rest such work must give all that is lacking.
		c.rationed = max(t.gpus, (m.lack+model.OneGPU-1)/model.OneGPU*model.OneGPU)
	}
	if len(m.pods) > 1 {
		c.seats = len(m.pods)
		if need := m.pods[0].shape.Amounts[model.GPU]; t.whole && need > 0 {
			c.seats = min(c.seats, t.pods*max(1, int(t.gpus/int64(t.pods)/need)))
		}
	}
	return c
}

func (m *market) ask(n *node) {
	n.walk = m.walk
	if n.pool == nil || !m.nodes.Has(n.index) {
		return
	}
	if q := m.quote(m.pods[0], n, len(m.pods)); q != nil {
		m.quotes.Add(q)
	}
}

// takeCheapest removes the cheapest quote and returns it, or nil if there is none.
func (m *market) takeCheapest() *quote {
	for len(m.leads) > 0 && (m.quotes.Len() == 0 || m.leads[0].couldBeat(m.quotes.First())) {
		m.followFirstLead()
	}
	q := m.quotes.First()
	m.quotes.Remove(q)
	return q
}

// couldBeat reports whether the market may have a cheaper quote than this one.
func (m *market) couldBeat(q *quote) bool {
	for len(m.leads) > 0 && m.leads[0].tranche == nil && m.leads[0].couldBeat(q) {
		m.listTranches(m.leads[0].queue)
	}
	return (m.quotes.Len() > 0 && m.quotes.First().cost.compare(&q.cost) < 0) || (len(m.leads) > 0 && m.leads[0].couldBeat(q))
}

func (m *market) followFirstLead() {
	l := m.leads[0]
	if l.tranche == nil {
		m.listTranches(l.queue)
		return
	}
	if hardship := m.leastHardship(l.queue, &l.tranche.trancheKey); hardship > l.cost.hardship {
		l.cost.hardship = hardship // the victims so far have left its queue with less
		m.leads.FixFirst()
		return
	}

	if m.hasLostEnough(l) && !m.noShortCuts {
		m.leads.RemoveFirst()
		return
	}

	switch isUsedUp := m.follow(l); {
	case !isUsedUp:
		m.leads.FixFirst()
	case l.alone:
		m.addCompany(l)
		m.leads.FixFirst()
	default:
		m.leads.RemoveFirst()
	}
}

// follow asks the nodes of the lead's members, for as long as one of those could have the cheapest quote.
func (m *market) follow(l *lead) (isUsedUp bool) {
	for l.next = range l.tranche.members.From(l.next) {
		if m.quotes.Len() > 0 && !l.couldBeat(m.quotes.First()) {
			return false
		}
		m.visits++
		if m.exposed(l.next.group) {
			m.askNodesOf(l.next.group, l.alone)
		}
	}
	return true
}

// hasLostEnough reports whether the victims so far have left the lead's side with no more than it may keep.
func (m *market) hasLostEnough(l *lead) bool {
	d := m.sideOf(l.queue)
	return d.rule == model.RuleReclaim && l.tranche.least != background && d.other.kept().Within(d.other.mayKeep(d.withinQuota), m.step.amounts)
}

func (m *market) askNodesOf(g *group, alone bool) {
	for p := range g.pods() {
		isVictim := (p.state == bound || p.state == held) && !p.doomed()
		if isVictim && p.node.walk != m.walk && (!alone || m.couldBeEnough(p)) {
			m.ask(p.node)
		}
	}
}

// couldBeEnough reports whether the pod's group could make room on its node with no other victim.
func (m *market) couldBeEnough(victim *pod) bool {
	n, need := victim.node, m.pods[0].shape.Amounts
	room := n.free()
	for _, p := range n.pods {
		if p.group == victim.group {
			room = room.Plus(p.shape.Amounts)
			room[model.GPU] += int64(len(p.devices)) * model.OneGPU
		}
	}
	return need.Within(room, need)
}
