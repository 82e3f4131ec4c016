package engine

import (
	"cmp"
	"slices"
)

// quote is what it would cost to make room for one more pod on a node.
type quote struct {
	node     *node
	cost     cost
	requotes int
}

// Compare puts the cheapest first.
func (q *quote) Compare(other *quote) int {
	if order := q.cost.compare(&other.cost); order != 0 {
		return order
	}
	return q.node.index - other.node.index
}

// cost sums up a set of victims. Its fields are in order of importance.
type cost struct {
	hardship, tier int // the highest among the victims
	pods, seats    int // evicted, for so many of the claimant's pods
	pressure       float64
	stopped        int // groups that stop, rather than shrink
	gpus           int64
	oldest         *pod // the victim that would go last
}

func (c *cost) compare(other *cost) int {
	if order := cmp.Or(
		cmp.Compare(c.hardship, other.hardship),
		cmp.Compare(c.tier, other.tier),
		cmp.Compare(c.pods*other.seats, other.pods*c.seats),
		cmp.Compare(other.pressure, c.pressure),
		cmp.Compare(c.stopped, other.stopped),
		cmp.Compare(c.gpus*int64(other.seats), other.gpus*int64(c.seats)),
	); order != 0 || c.oldest == nil || other.oldest == nil {
		return order
	}
	return youngestFirst(c.oldest, other.oldest)
}

// youngestFirst is the order in which pods go when nothing else tells them apart.
func youngestFirst(a, b *pod) int {
	if a.group == b.group {
		return b.Compare(a)
	}
	return compareGroups(b.group, a.group)
}

// costSince sums up the pieces taken since the mark.
func (s *search) costSince(m mark) cost {
	c := cost{seats: 1}
	for i := m.pieces; i < len(s.trial.pieces); i++ {
		pc := &s.trial.pieces[i]
		if pc.spared {
			continue
		}
		pressure := s.sideOf(pc.group.queue).pressure
		if c.oldest == nil || pressure < c.pressure {
			c.pressure = pressure
		}
		if c.oldest == nil || youngestFirst(pc.seed[0], c.oldest) > 0 {
			c.oldest = pc.seed[0]
		}
		if pc.whole() {
			c.stopped++
		}
		c.hardship, c.tier = max(c.hardship, pc.hardship), max(c.tier, s.tier(pc.group))
		c.pods, c.gpus = c.pods+pc.pods, c.gpus+pc.amounts[GPU]
	}
	return c
}

// quote finds few lawful victims that make room for the pod on the node, or
// returns nil. It leaves a pod of each piece in s.quoted. The claimant has so
// many equal pods wanting, which may share the room.
func (s *search) quote(p *pod, n *node, wanting int) *quote {
	s.quoted = s.quoted[:0]
	if !n.holds(p.shape) {
		return nil
	}
	fits := func() bool { return n.fits(p, laterOnly) }
	short := shortage{amounts: p.shape.Amounts.minus(n.free()), pod: p, node: n}
	s.candidates = s.addCandidates(s.candidates[:0], n, &short)
	start := s.trial.mark()
	defer s.trial.undo(start)
	if !s.pick(s.candidates, n, fits) {
		return nil
	}
	// The last piece was needed. Earlier ones may not be, now that it has gone.
	for i := len(s.trial.pieces) - 2; i >= start.pieces; i-- {
		if pc := &s.trial.pieces[i]; !pc.enclosed() {
			if pc.setSpared(true); !fits() {
				pc.setSpared(false)
			}
		}
	}

	q := &quote{node: n, cost: s.costSince(start)}
	seats := roomFor(p.shape, n.free())
	for i := start.pieces; i < len(s.trial.pieces); i++ {
		pc := &s.trial.pieces[i]
		if !pc.spared {
			s.quoted = append(s.quoted, pc.seed[0])
			// A gang's pods elsewhere presumably leave as much room as this one.
			seats += (pc.pods - len(pc.victims())) * min(wanting, roomFor(p.shape, pc.seed[0].shape.Amounts))
		}
	}
	q.cost.seats = max(1, min(seats, wanting))
	return q
}

// roomFor returns how many pods of the shape the amounts would hold.
func roomFor(s *shape, free Amounts) int {
	n := int64(1 << 30)
	for _, r := range resources {
		if s.Amounts[r] > 0 {
			n = min(n, max(0, free[r])/s.Amounts[r])
		}
	}
	return int(n)
}

// shortage is what stands in the claimant's way: amounts where they are
// positive and, if pod is set, whatever else keeps it off the node.
type shortage struct {
	amounts Amounts
	pod     *pod
	node    *node
}

// relief returns how much of the shortage goes with the victim: up to 1 for each thing that is short.
func (short *shortage) relief(victim *pod) (relief float64) {
	for _, r := range resources {
		if lack := short.amounts[r]; lack > 0 && (short.pod == nil || short.pod.shape.Amounts[r] > 0) {
			relief += float64(min(victim.shape.Amounts[r], lack)) / float64(lack)
		}
	}
	p, n := short.pod, short.node
	if p == nil {
		return relief
	}
	l := &n.loads[later]
	for _, named := range p.shape.Named {
		if lack := amountOf(l.named, named.Name) + named.Amount - amountOf(n.Size.Named, named.Name); lack > 0 {
			relief += float64(min(amountOf(victim.shape.Named, named.Name), lack)) / float64(lack)
		}
	}
	if l.slots >= n.Slots || portsClash(p.shape.ports, victim.shape.ports) || p.sociable() && (p.repels(victim) || victim.repels(p)) {
		relief++
	}
	return relief
}

// candidate is a pod that the rule exposes and whose going would help.
type candidate struct {
	pod            *pod
	hardship, tier int
	pods           int     // in its piece, before anything else is taken
	value          float64 // relief for each pod evicted
	whole          bool
	pressure       float64
}

func (s *search) addCandidates(to []candidate, n *node, short *shortage) []candidate {
	s.visits += len(n.pods)
	for _, p := range n.pods {
		if !p.state.allocated() || !s.exposed(p.group) || p.doomed() {
			continue
		}
		if p.state != bound {
			s.line.owed = true
			continue
		}
		relief := short.relief(p)
		if relief == 0 {
			continue
		}
		pc := pieceOf(p)
		if pc.pods > 1 {
			// The rest of its piece helps too: what is on this node, or all of it against a limit.
			fellows := pc.pods
			if short.node != nil {
				fellows = 0
				for _, other := range n.pods {
					if other.group == p.group {
						fellows++
					}
				}
			}
			relief = min(relief*float64(fellows), max(relief, short.total()))
		}
		to = append(to, candidate{
			pod: p, hardship: s.hardship(p.group), tier: s.tier(p.group), pods: pc.pods,
			value: relief / float64(pc.pods), whole: pc.whole(), pressure: s.sideOf(p.group.queue).pressure,
		})
	}
	return to
}

// total returns the relief of a victim that would end the shortage alone.
func (short *shortage) total() float64 {
	all := pod{shape: &shape{Size: Size{Amounts: unlimited}}}
	if short.pod != nil {
		all.shape.Named = short.pod.shape.Named
	}
	return short.relief(&all)
}

func bestValueFirst(a, b candidate) int {
	if order := cmp.Or(
		cmp.Compare(a.hardship, b.hardship),
		cmp.Compare(a.tier, b.tier),
		cmp.Compare(b.value, a.value),
		cmp.Compare(b.pressure, a.pressure),
		compareFlags(a.whole, b.whole),
		cmp.Compare(a.pod.shape.Amounts[GPU], b.pod.shape.Amounts[GPU]),
	); order != 0 {
		return order
	}
	return youngestFirst(a.pod, b.pod)
}

func smallestFirst(a, b candidate) int {
	return cmp.Compare(a.pod.shape.Amounts[GPU]*int64(a.pods), b.pod.shape.Amounts[GPU]*int64(b.pods))
}

// pick takes candidates' pieces, from one node or all, until there is enough, or else takes none.
func (s *search) pick(list []candidate, on *node, enough func() bool) bool {
	start := s.trial.mark()
	slices.SortFunc(list, bestValueFirst)
	s.outOfShare = false
	if s.takeInOrder(list, on, enough) {
		return true
	}
	took := len(s.trial.pieces) > start.pieces
	s.trial.undo(start)
	if !took || !s.outOfShare {
		return false
	}
	// A side must be over its share before each piece goes, so more can go if the largest goes last.
	slices.SortStableFunc(list, smallestFirst)
	if s.takeInOrder(list, on, enough) {
		return true
	}
	s.trial.undo(start)
	return false
}

func (s *search) takeInOrder(list []candidate, on *node, enough func() bool) bool {
	// Once a group's surplus has gone, its next pod costs the whole gang: that waits for the second round.
	for _, patient := range [...]bool{true, false} {
		for _, c := range list {
			if c.pod.doomed() {
				continue
			}
			if enough() {
				return true
			}
			pc := pieceOf(c.pod)
			if patient && (pc.pods > c.pods || pc.whole() != c.whole) || !s.lawful(&pc) {
				continue
			}
			s.take(pc, on)
		}
	}
	return enough()
}
