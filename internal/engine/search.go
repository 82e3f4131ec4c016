package engine

import (
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// One search serves every rule. It asks nodes what it would cost to make room
// there (quote.go), takes the cheapest quotes (market.go) until the whole step is
// seated, takes more if a limit is still in the way, and gives back every piece
// that was not needed (spare.go). At worst it visits each pod of the pool a few times.
type search struct {
	bid
	line *line // on which it notes what stood in the way

	visits     int  // of pods
	failures   int  // of moves that found no new place
	roomExists bool // by the count of couldSeat
	metBinding bool // it met pods that are being bound
	outOfShare bool // some piece was refused because its side had lost enough
}

const (
	// maxFailedMoves bounds the nodes whose victims turn out to fit nowhere else.
	maxFailedMoves = 32
	// maxOverreaches bounds the pods that a senior seats in room that it is not entitled to, in the hope that its own victims will make up for that.
	maxOverreaches = 4
	// maxRequotes bounds how often a quote that has grown dearer goes back among the others.
	maxRequotes = 2
)

// findVictims leaves in the trial a proved placement for the step and the
// evictions that it takes, or else nothing.
func (b *bid) findVictims(l *line) bool {
	g := b.claimant
	// Victims under a limit clear both it and the nodes.
	if full := g.queue.overLimit(b.step); full != nil && b.rule == model.RuleReclaim {
		narrow := b.newBid(g, b.step, b.rule, rightNow)
		narrow.scope = full
		if narrow.search(l) {
			return true
		}
	}
	if b.rule == model.RuleSeniority && b.due(g) {
		planned := *b.step
		planned.within = intersect(planned.within, g.plan.nodes)
		onPlan := b.newBid(g, &planned, b.rule, rightNow)
		onPlan.promised = true
		if onPlan.search(l) {
			return true
		}
	}
	return b.search(l)
}

func (b *bid) search(l *line) (found bool) {
	s := &search{bid: *b, line: l}
	if s.run() {
		b.effort.spent += s.visits
		return true
	}
	b.trial.undo(mark{})
	if s.roomExists {
		s.awaitBinds()
	}
	b.waste(s.visits)
	return false
}

func (s *search) placer() *placer {
	return &placer{Engine: s.Engine, pool: s.claimant.queue.pool, views: laterOnly, search: s}
}

func (s *search) run() bool {
	// 1. Seat the step, taking victims where there is no free room.
	s.roomExists = s.couldSeat()
	if !s.roomExists {
		return false
	}
	if culprit := s.placer().placeStep(s.claimant, s.step); culprit != nil {
		return false
	}

	// 2. Take more, if a limit is still in the way.
	if cleared := s.clearLimits(); !cleared {
		// Which pieces are protected depends on which went first, and so on where there was room.
		s.line.searchAgain = s.line.searchAgain || s.line.obstacles != obstacles{}
		return false
	}

	// 3. Give back those that are not needed after all.
	s.spareUnneeded()

	// 4. Judge what is left as a whole.
	reversible := slices.IndexFunc(s.trial.pieces, func(pc piece) bool { return !pc.spared && s.reversible(&pc) })
	if reversible >= 0 && s.horizon == rightNow {
		s.line.obstacles.wouldTakeBack = s.trial.pieces[reversible].group.ID
	}
	if reversible >= 0 || s.overreaches(s.trial.pieces, s.step.amounts) || s.strandsHold() || s.takesBookedRoom() || s.undoesPlan() {
		s.line.searchAgain = true // the shares, the holds or the promises may change
		return false
	}
	// A victim may have been the very pod that the claimant must be near.
	return !slices.ContainsFunc(s.trial.seats, func(seat seat) bool {
		return seat.node != nil && seat.pod.attraction() != nil && !seat.sound()
	})
}

// mayHave asks the law about a piece, and notes what stands in the way if the answer is no.
func (s *search) mayHave(pc *piece) bool {
	pc.ruling = s.mayTake(pc)
	g, obstacles := pc.group, &s.line.obstacles
	switch {
	case pc.holds && g.evicting && s.horizon == rightNow:
		s.line.searchAgain = true
		return false // its evictions must first be stored as being for it
	case g.counts[binding] > 0 && (!pc.holds || g.vacant > 0):
		s.meetBinding()
		return false
	case s.inReach(pc.ruling):
		return true
	}
	s.clock.retry = model.Sooner(s.clock.retry, pc.from)
	switch pc.shield {
	case model.WithinShare, model.WaiterOverShare:
		s.outOfShare = true
	case model.WaiterDelayed:
		obstacles.delayed = true
	case model.WithinMinRuntime:
		obstacles.protectedUntil = model.Sooner(obstacles.protectedUntil, pc.from)
	case model.GuardedByBudget:
		if id := pc.guard.id(); id > obstacles.guard { // whichever order they are met in
			obstacles.guard = id
		}
		obstacles.guardedUntil = model.Sooner(obstacles.guardedUntil, pc.from)
	}
	return false
}

// meetBinding notes that a group cannot be judged until its pods are bound.
func (s *search) meetBinding() { s.line.searchAgain, s.metBinding = true, true }

// awaitBinds is for a search that has failed, although there may be room once some pods are bound.
// Binds can wait for volumes, so a queue could keep that up for ever. Once a claimant within its
// quota has waited as long as it would for a guard, that queue starts nothing more for now.
// A booked step does not wait so long: no other work starts on its reservation's nodes meanwhile.
func (s *search) awaitBinds() {
	if r := s.step.reservation; r != nil {
		isArriving := func(p *pod) bool { return p.isRunning() && p.group.counts[binding] > 0 && s.exposed(p.group) }
		if slices.ContainsFunc(r.nodes, func(n *node) bool { return slices.ContainsFunc(n.pods, isArriving) }) {
			s.meetBinding()
			r.pausedIn, s.reservationPausedIn, s.openNodes = s.version, s.version, nil
		}
		return
	}
	s.eachQueueInReach(func(q *queue) bool {
		i := slices.IndexFunc(q.starting, func(g *group) bool { return s.exposed(g) && s.isInTheWay(g) })
		if i < 0 {
			return true
		}
		s.meetBinding()
		side := s.sideOf(q)
		if isOwed := side.rule == model.RuleReclaim && side.withinQuota; isOwed && s.hasCome(s.guardsYield(q.starting[i])) {
			q.pausedIn = s.version
		}
		return true
	})
}

// isInTheWay reports whether the group has room that the step could use, or the step is past a limit.
func (s *search) isInTheWay(g *group) bool {
	s.visits++
	for p := range g.pods() {
		if !p.state.allocated() || p.node.pool != s.claimant.queue.pool {
			continue
		}
		if (s.step.within == nil || s.step.within.Has(p.node.index)) && s.couldUse(s.step, p.node) {
			return true
		}
	}
	return s.claimant.queue.overLimit(s.step) != nil
}

// couldSeat counts whether the step's first pods would have room if all that is exposed were gone.
func (s *search) couldSeat() bool {
	pods := firstAlike(s.step.pods)
	pl, shape, lacking := s.placer(), pods[0].shape, len(pods)
	nodes, w := s.nodesFor(pods[0], s.step.within), s.newWalk()
	fallsShort := func(n *node) bool {
		if nodes.Has(n.index) {
			lacking -= pl.roomOn(n, shape)
			s.visits += len(n.pods)
		}
		return lacking > 0
	}
	stillFallsShort := func(i int) bool { return !w.reaches(s.index[i]) || fallsShort(s.index[i]) }

	// 1. Where there are victims right now.
	if isWide(nodes, pl.pool) && s.step.reservation == nil && !s.eachExposedNode(pl.pool.root, w, fallsShort) {
		return true
	}

	// 2. Where there is free room or, if there may be other victims, everywhere.
	if s.followsLeads(nodes) {
		ladders := pl.pool.ladders(shape)
		return slices.ContainsFunc(ladders[:], func(l *ladder) bool { return l != nil && !l.climb(shape, nodes, stillFallsShort) })
	}
	for i := range nodes.All() {
		if !stillFallsShort(i) {
			return true
		}
	}
	return false
}

// strandsHold reports whether some held pod must be near a victim.
func (s *search) strandsHold() bool {
	if !slices.ContainsFunc(s.trial.pieces, func(pc piece) bool { return slices.ContainsFunc(pc.victims(), (*pod).awaited) }) {
		return false
	}
	for g := range s.holding {
		for p := range g.pods() {
			if p.state == held && !p.doomed() && p.attraction() != nil && !(&seat{pod: p, node: p.node, views: laterOnly}).sound() {
				return true
			}
		}
	}
	return false
}

// makeRoom evicts for, and seats, as many of some equal pods as it can, and returns how many.
func (s *search) makeRoom(pods []*pod, within bitset.Set) int {
	m := s.openMarket(pods, within)
	overreaches := 0
	for s.failures < maxFailedMoves && overreaches <= maxOverreaches {
		old := m.takeCheapest()
		if old == nil {
			break
		}
		q := s.quote(m.pods[0], old.node, len(m.pods))
		if q == nil {
			continue
		}
		if old.requotes < maxRequotes && m.couldBeat(q) {
			q.requotes = old.requotes + 1
			m.quotes.Add(q)
			continue
		}
		before := s.trial.mark()
		if !s.accept(q, m.pods[0], within) {
			s.trial.undo(before)
			s.failures++
			continue
		}
		m.pods = m.pods[1:]
		if len(m.pods) == 0 {
			break
		}
		seated := pods[0].charge.Times(len(pods) - len(m.pods))
		if s.horizon == rightNow && s.overreaches(s.trial.pieces[before.pieces:], seated) {
			overreaches++
			s.line.searchAgain = true // the shares may change
		}
		for _, n := range s.disturbedSince(before, q.node) {
			m.ask(n)
		}
	}
	return len(pods) - len(m.pods)
}

// accept takes the pieces of the last quote whole, and seats the pod. For a
// consolidation it also finds the victims their new places.
func (s *search) accept(q *quote, p *pod, within bitset.Set) bool {
	first := len(s.trial.pieces)
	for _, seed := range s.quoted {
		if seed.doomed() {
			continue
		}
		if pc := pieceOf(seed); s.mayHave(&pc) {
			s.take(pc, nil)
		}
	}
	if !q.node.fits(p, laterOnly) {
		return false
	}
	s.trial.seat(seat{p, q.node, laterOnly, within})
	if s.rule != model.RuleConsolidation {
		return true
	}
	var moved []*pod
	for i := first; i < len(s.trial.pieces); i++ {
		moved = append(moved, s.trial.pieces[i].victims()...)
	}
	pl := placer{Engine: s.Engine, pool: s.claimant.queue.pool, views: laterOnly}
	return len(moved) == 0 || pl.place(moved, s.unplanned(pl.pool)) == nil
}

// take adds a piece to the trial, lifting its pods off one node or, given nil, off all.
func (s *search) take(pc piece, on *node) {
	pc.hardship = s.hardshipOf(&pc)
	s.trial.take(pc, on)
}

// disturbedSince returns the given node and those that have lost a pod since the mark.
func (s *search) disturbedSince(m mark, n *node) []*node {
	nodes := []*node{n}
	for i := m.pieces; i < len(s.trial.pieces); i++ {
		for _, p := range s.trial.pieces[i].victims() {
			if p.node != n && p.node.pool != nil {
				nodes = append(nodes, p.node)
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int { return a.index - b.index })
	return slices.Compact(nodes)
}

// clearLimits takes further victims, from any node, while the step would pass a limit.
func (s *search) clearLimits() bool {
	if s.step.reservation != nil {
		return s.clearReservation()
	}
	for full := s.claimant.queue.overLimit(s.step); full != nil; full = s.claimant.queue.overLimit(s.step) {
		after := func() model.Amounts { return full.kept().Plus(s.step.amounts) }
		short := shortage{amounts: after().Minus(full.Limit)}
		var list []candidate
		add := func(n *node) bool {
			if n.pool == full.pool {
				list = s.addCandidates(list, n, &short)
			}
			return true
		}
		if s.horizon == rightNow && !s.noShortCuts {
			s.eachExposedNode(full, s.newWalk(), add)
		} else {
			for _, n := range full.pool.nodes {
				add(n)
			}
		}
		list = slices.DeleteFunc(list, func(c candidate) bool { return !full.contains(c.pod.group.queue) })
		if !s.pick(list, nil, func() bool { return after().Within(full.Limit, s.step.amounts) }) {
			return false
		}
	}
	return true
}
