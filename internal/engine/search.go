package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/engine/sorted"
	"allot.sh/allot/internal/model"
)

// One search serves every rule. It asks each node what it would cost to make
// room there (quote.go), takes the cheapest quotes until the whole step is
// seated, takes more if a limit is still in the way, and gives back every piece
// that was not needed (spare.go). It visits each pod of the pool a few times.
type search struct {
	*Engine
	group  *group
	step   *step
	line   *line
	rule   model.Rule
	scope  *queue // victims come from below it
	serial int
	reach  reach
	// noMargin lets a senior group take ended contracts from any queue that stands worse.
	noMargin bool
	// holdsStart is by when a search that looks ahead takes held pods to have started.
	holdsStart time.Time

	unsure     bool // it met pods that are being bound
	visits     int
	outOfShare bool // some piece was refused because its side had lost enough
	failures   int  // of moves that found no new place
}

// reach says how far ahead a search looks.
type reach uint8

const (
	rightNow reach = iota
	inTime         // also at work that will end or may be evicted by some known time
	atBest         // also at the queue's own work of no higher priority
)

func (e *Engine) newSearch(g *group, s *step, l *line, rule model.Rule, r reach) *search {
	e.serial++
	return &search{Engine: e, group: g, step: s, line: l, rule: rule, scope: g.queue.pool.root, serial: e.serial, reach: r,
		noMargin: rule == model.RuleSeniority && g.goesFirst()}
}

const (
	// maxFailedMoves bounds the nodes whose victims turn out to fit nowhere else.
	maxFailedMoves = 32
	// maxRequotes bounds how often a quote that has grown dearer goes back among the others.
	maxRequotes = 2
)

// findVictims leaves in the trial a proved placement for the step and the
// evictions that it takes, or else nothing.
func (e *Engine) findVictims(g *group, s *step, rule model.Rule, l *line) bool {
	try := func(s *step, narrow func(*search)) bool {
		search := e.newSearch(g, s, l, rule, rightNow)
		if narrow(search); search.run() {
			return true
		}
		e.trial.undo(mark{})
		e.rest.wasted += search.visits
		return false
	}
	// Victims under a limit clear both it and the nodes.
	if full := g.queue.overLimit(s); full != nil && rule == model.RuleReclaim && try(s, func(s *search) { s.scope = full }) {
		return true
	}
	if rule == model.RuleSeniority && e.due(g) {
		planned := *s
		if planned.within = intersect(s.within, g.plan.nodes); try(&planned, func(s *search) { s.noMargin = true }) {
			return true
		}
	}
	return try(s, func(*search) {})
}

func (s *search) run() bool {
	pl := placer{Engine: s.Engine, pool: s.group.queue.pool, views: laterOnly, search: s}
	if !s.couldSeat() || pl.placeStep(s.group, s.step) != nil || !s.clearLimits() {
		return false
	}
	s.spareUnneeded()
	if s.relapses() || s.overreaches() || s.strandsHold() {
		s.line.owed = true // until the shares or the holds change
		return false
	}
	for i := range s.trial.pieces {
		if pc := &s.trial.pieces[i]; !pc.spared && s.reversible(pc) {
			return false
		}
	}
	// A victim may have been the very pod that the claimant must be near.
	return !slices.ContainsFunc(s.trial.seats, func(seat seat) bool {
		return seat.node != nil && seat.pod.attraction() != nil && !seat.sound()
	})
}

// couldSeat counts whether the step's first pods would have room if all that is exposed were gone.
func (s *search) couldSeat() bool {
	pl := placer{Engine: s.Engine, pool: s.group.queue.pool, views: laterOnly, search: s}
	for pods := range alike(s.step.pods) {
		allowed, lacking := s.filterOf(pods[0]).allowed, len(pods)
		within := s.step.within
		if within == nil {
			within = allowed
		}
		for i := allowed.NextIn(within, 0); i >= 0 && lacking > 0; i = allowed.NextIn(within, i+1) {
			if n := s.index[i]; n.pool == pl.pool && n.usable() {
				lacking, s.visits = lacking-pl.roomOn(n, pods[0].shape), s.visits+len(n.pods)
			}
		}
		return lacking <= 0
	}
	return true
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
func (s *search) makeRoom(pods []*pod, within bitset.Set) (seated int) {
	allowed := s.filterOf(pods[0]).allowed
	var quotes sorted.Set[*quote]
	ask := func(n *node) {
		if n.pool == s.group.queue.pool && n.usable() && allowed.Has(n.index) && within.Has(n.index) {
			if q := s.quote(pods[seated], n, len(pods)-seated); q != nil {
				quotes.Add(q)
			}
		}
	}
	if within == nil {
		within = allowed
	}
	for i := allowed.NextIn(within, 0); i >= 0; i = allowed.NextIn(within, i+1) {
		ask(s.index[i])
	}

	for quotes.Len() > 0 && s.failures < maxFailedMoves {
		old := quotes.First()
		quotes.Remove(old)
		q := s.quote(pods[seated], old.node, len(pods)-seated)
		if q == nil {
			continue
		}
		if old.requotes < maxRequotes && quotes.Len() > 0 && q.cost.compare(&quotes.First().cost) > 0 {
			q.requotes = old.requotes + 1
			quotes.Add(q)
			continue
		}
		before := s.trial.mark()
		if !s.accept(q, pods[seated], within) {
			s.trial.undo(before)
			s.failures++
			continue
		}
		if seated++; seated == len(pods) {
			break
		}
		for _, n := range s.disturbedSince(before, q.node) {
			ask(n)
		}
	}
	return seated
}

// accept takes the pieces of the last quote whole, and seats the pod. For a
// consolidation it also finds the victims their new places.
func (s *search) accept(q *quote, p *pod, within bitset.Set) bool {
	first := len(s.trial.pieces)
	for _, seed := range s.quoted {
		if seed.doomed() {
			continue
		}
		if pc := pieceOf(seed); s.lawful(&pc) {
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
	pl := placer{Engine: s.Engine, pool: s.group.queue.pool, views: laterOnly}
	return len(moved) == 0 || pl.place(moved, s.unplanned(pl.pool)) == nil
}

// take adds a piece to the trial, lifting its pods off one node or, given nil, off all.
func (s *search) take(pc piece, on *node) {
	pc.hardship = s.hardship(pc.group)
	if pc.pods > 1 {
		pc.lifted = pc.members(on)
	}
	s.trial.take(pc)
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
	for full := s.group.queue.overLimit(s.step); full != nil; full = s.group.queue.overLimit(s.step) {
		after := func() model.Amounts { return full.kept().Plus(s.step.amounts) }
		short := shortage{amounts: after().Minus(full.Limit)}
		var list []candidate
		for _, n := range s.group.queue.pool.nodes {
			list = s.addCandidates(list, n, &short)
		}
		list = slices.DeleteFunc(list, func(c candidate) bool { return !full.contains(c.pod.group.queue) })
		if !s.pick(list, nil, func() bool { return after().Within(full.Limit, s.step.amounts) }) {
			return false
		}
	}
	return true
}
