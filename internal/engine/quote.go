package engine

import (
	"cmp"

	"allot.sh/allot/internal/model"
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

// cost sums up a set of victims.
type cost struct {
	rationed int64 // the GPUs that a senior takes from rationed sides, and at least 1 for each such piece

	hardship, tier int // the highest among the victims
	seats          int // how many of the claimant's pods they make room for
	pods           int
	gpus           int64
	pressure       float64 // the lowest among their queues
	stopped        int     // groups that stop, rather than shrink
	oldest         *pod    // the victim that would go last
	unpaid         int64   // the GPUs of the node that no contract has
	forContract    bool    // the claimant has one
}

// compare puts the cheaper set first.
func (c *cost) compare(other *cost) int {
	lessRationed := cmp.Compare(c.rationed*int64(other.seats), other.rationed*int64(c.seats))
	if order := cmp.Or(lessRationed, cmp.Compare(c.hardship, other.hardship), cmp.Compare(c.tier, other.tier)); order != 0 {
		return order
	}
	fewerPods := cmp.Compare(c.pods*other.seats, other.pods*c.seats)
	fewerGPUs := cmp.Compare(c.gpus*int64(other.seats), other.gpus*int64(c.seats))
	morePressure := cmp.Compare(other.pressure, c.pressure)
	fewerStopped := cmp.Compare(c.stopped, other.stopped)

	var order int
	switch {
	case !c.forContract:
		order = cmp.Or(fewerPods, morePressure, fewerStopped, fewerGPUs)
	case c.hardship <= noRight:
		// Free work has no standing. It goes from where contracts are densest, which leaves whole nodes to be had.
		order = cmp.Or(cmp.Compare(c.unpaid, other.unpaid), fewerGPUs, fewerPods, morePressure, fewerStopped)
	default:
		// Budgets count GPU time. Counting pods would always make one large job look cheaper than several small ones.
		order = cmp.Or(fewerGPUs, morePressure, fewerPods, fewerStopped)
	}
	if order != 0 || c.oldest == nil || other.oldest == nil {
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
	c := cost{hardship: background, seats: 1, forContract: s.claimant.contract > 0}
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
		if s.isRationed(pc.group) {
			c.rationed += max(1, pc.amounts[model.GPU])
		}
		c.hardship, c.tier = max(c.hardship, pc.hardship), max(c.tier, s.tier(pc.group))
		c.pods, c.gpus = c.pods+pc.pods, c.gpus+pc.amounts[model.GPU]
	}
	return c
}

// quote finds few lawful victims that make room for the pod on the node, or
// returns nil. It leaves a pod of each piece in s.quoted. The claimant has so
// many equal pods wanting, which may share the room.
func (s *search) quote(p *pod, n *node, wanting int) *quote {
	s.quoted = s.quoted[:0]
	if !n.largeEnough(p.shape) {
		return nil
	}
	fits := func() bool { return n.fits(p, laterOnly) }
	short := s.shortageOn(n, p)
	s.candidates = s.addCandidates(s.candidates[:0], n, &short)
	if !couldRelieve(s.candidates, &short) {
		return nil
	}
	s.visits += effortOfVictim * len(s.candidates)
	start := s.trial.mark()
	defer s.trial.undo(start)
	if !s.pick(s.candidates, n, fits) {
		return nil
	}
	// The last piece was needed. Earlier ones may not be, now that it has gone.
	for i := len(s.trial.pieces) - 2; i >= start.pieces; i-- {
		if pc := &s.trial.pieces[i]; !pc.enclosed() {
			pc.setSpared(true)
			if !fits() {
				pc.setSpared(false)
			}
		}
	}

	q := &quote{node: n, cost: s.costSince(start)}
	seats := min(roomFor(p.shape, n.free()), n.fractionRoom(p.shape, later))
	for i := start.pieces; i < len(s.trial.pieces); i++ {
		pc := &s.trial.pieces[i]
		if !pc.spared {
			s.quoted = append(s.quoted, pc.seed[0])
			// A gang's pods elsewhere presumably leave as much room as this one.
			seats += max(0, pc.pods-len(pc.victims())) * min(wanting, roomFor(p.shape, pc.seed[0].shape.Amounts))
		}
	}
	if q.cost.forContract {
		q.cost.unpaid = n.unpaidGPUs()
	}
	q.cost.seats = max(1, min(seats, wanting))
	return q
}

// couldRelieve reports whether the candidates together have the GPUs that are short.
func couldRelieve(list []candidate, short *shortage) bool {
	lack := short.amounts[model.GPU]
	for i := range list {
		p := list[i].pod
		lack -= p.shape.Amounts[model.GPU]
	}
	return lack <= 0 || len(short.node.devices) > 0 || short.pod.shape.Amounts[model.GPU] == 0
}

// unpaidGPUs returns how many of the node's GPUs no work with a contract has.
func (n *node) unpaidGPUs() int64 {
	gpus := n.Cost(n.Size.Amounts[model.GPU])
	for _, p := range n.pods {
		if p.state.allocated() && p.group != nil && p.group.contract > 0 {
			gpus -= p.charge[model.GPU]
		}
	}
	return gpus
}
