package engine

import (
	"math"
	"slices"
	"time"
)

// This file says who may evict whom. How victims are chosen is in search.go.

// obstacles records what stood between a line and its victims, for its verdict.
type obstacles struct {
	delayed        bool      // by its own preemption delay
	protectedUntil time.Time // the soonest end of a minimum runtime that was in the way
	budget         string    // a disruption budget that was
}

// mayEvict is the quick test of whether a search under the rule could succeed, and is due.
func (e *Engine) mayEvict(g *group, s *step, rule Rule, l *line) bool {
	var possible bool
	switch q := g.queue; rule {
	case Consolidate:
		q.pool.rank()
		possible = q.pool.settings.GPUStrategy == BinPack && q.pool.settings.CPUStrategy == BinPack &&
			!s.protected && s.gpus > 0 && s.gpus <= q.pool.freeGPUs && q.overLimit(s) == nil
	case Reclaim:
		possible = e.hasClaim(q, s)
	case Preempt:
		possible = !g.NeverPreempts && q.tier(g.Priority) > 0
	}
	switch {
	case !possible:
	case e.now.Before(g.delayEnds()):
		l.obstacles.delayed = true
	case l.searched && e.resting():
		l.owed, e.rest.owed = true, true
	default:
		return true
	}
	return false
}

// hasClaim reports whether the step keeps its leaf within its fair share, while
// some queue beside its path to the root holds more than it may keep.
func (e *Engine) hasClaim(leaf *queue, s *step) bool {
	for _, r := range [...]Resource{GPU, CPU, Memory} {
		if asked := s.amounts[r]; asked > 0 && leaf.allocated[r]+asked > leaf.fair[r] {
			return false
		}
	}
	for own := leaf; own.parent != nil; own = own.parent {
		owed := own.guarantees(s)
		for _, other := range own.parent.children {
			if other != own && other.allocated != other.protected && !other.allocated.within(other.mayKeep(owed), s.amounts) {
				return true
			}
		}
	}
	return false
}

// guarantees reports whether the queue's quota covers what it holds and the step too.
func (q *queue) guarantees(s *step) bool {
	return q.allocated.plus(s.amounts).within(q.Quota, s.amounts)
}

// guaranteed reports whether the queue's quota covers all the GPUs that it holds.
func (q *queue) guaranteed() bool { return q.allocated[GPU] <= q.Quota[GPU] }

// mayKeep returns what the queue is safe in holding: only its quota against a
// sibling that asks for its own, and otherwise its entitlement.
func (q *queue) mayKeep(againstQuota bool) Amounts {
	if !againstQuota {
		return q.entitlement
	}
	return Amounts{min(q.Quota[CPU], q.Limit[CPU]), min(q.Quota[Memory], q.Limit[Memory]), min(q.Quota[GPU], q.Limit[GPU])}
}

// side is what a search has worked out about one leaf that it may take victims from.
type side struct {
	search      int // the serial of that search
	eligible    bool
	minRuntime  time.Duration
	pressure    float64 // the leaf's dominant share when the search began
	onePriority bool    // all that it can lose has the same priority

	// For a reclaim: the siblings at which the paths to the claimant and to this leaf part.
	own, other *queue
	owed       bool // own's quota covers the step
}

func (s *search) sideOf(leaf *queue) *side {
	d := &leaf.side
	if d.search == s.serial {
		return d
	}
	*d = side{search: s.serial, pressure: leaf.dominantShare(leaf.allocated), onePriority: len(leaf.priorities) <= 1}
	mine := s.group.queue
	if !s.scope.contains(leaf) {
		return d
	}
	preempt := leaf.inherited(func(q *Queue) *time.Duration { return q.PreemptMinRuntime }, leaf.pool.settings.PreemptMinRuntime)
	reclaimFrom := func(q *queue) time.Duration {
		return q.inherited(func(q *Queue) *time.Duration { return q.ReclaimMinRuntime }, leaf.pool.settings.ReclaimMinRuntime)
	}
	switch {
	case s.rule == Consolidate:
		// A pod that left a queue over its limit could not come back.
		d.eligible = !leaf.pastLimit()
		d.minRuntime = leaf.inherited(func(q *Queue) *time.Duration { return q.MoveMinRuntime }, max(preempt, reclaimFrom(leaf)))
	case s.rule == Preempt:
		d.eligible, d.minRuntime = leaf == mine, preempt
	case !leaf.contains(mine):
		for d.other = leaf; !d.other.parent.contains(mine); {
			d.other = d.other.parent
		}
		for d.own = mine; d.own.parent != d.other.parent; {
			d.own = d.own.parent
		}
		d.owed, d.minRuntime = d.own.guarantees(s.step), reclaimFrom(d.other)
		d.eligible = !d.other.allocated.within(d.other.mayKeep(d.owed), s.step.amounts)
	}
	return d
}

// pastLimit reports whether the queue, or one above it, holds more than its limit.
func (q *queue) pastLimit() bool {
	for q != nil && q.allocated.within(q.Limit, q.allocated) {
		q = q.parent
	}
	return q != nil
}

// exposed reports whether the rule lets the claimant take anything of this group.
func (s *search) exposed(g *group) bool {
	if g == nil || g == s.group || g.queue == nil || g.Preemptibility == NonPreemptible || !s.sideOf(g.queue).eligible {
		return false
	}
	switch s.rule {
	case Preempt:
		return g.Priority < s.group.Priority
	case Consolidate:
		return g.schedulable() && !g.root.located &&
			(g.Mobility == MoveAlways || g.Mobility == MoveIfFair && (!g.queue.guaranteed() || s.group.queue.guarantees(s.step)))
	}
	return true
}

// lawful reports whether the piece may go, on top of what the trial has taken.
// It notes in the piece which disruption budgets that draws on.
func (s *search) lawful(pc *piece) bool {
	g, seed := pc.group, pc.seed[0]
	d := s.sideOf(g.queue)
	switch {
	case g.Preemptibility == SemiPreemptible && (seed.core || pc.whole() || pc.holds && slices.ContainsFunc(pc.lifted, func(p *pod) bool { return p.core })):
		return false
	case s.rule == Reclaim && !s.reclaimable(pc, d):
		s.outOfShare = true
		return false
	case pc.holds:
		return s.rule != Consolidate && !g.evicting // its evictions have yet to be stored as being for it
	case s.rule == Consolidate && (!seed.movable() || pc.pods > 1 && g.fixed > 0):
		return false
	case g.counts[binding] > 0:
		s.line.owed = true
		return false
	}
	if pc.whole() && d.minRuntime > 0 {
		if until := g.started().Add(d.minRuntime); s.now.Before(until) {
			s.line.obstacles.protectedUntil = sooner(s.line.obstacles.protectedUntil, until)
			s.clock.retry = sooner(s.clock.retry, until)
			return false
		}
	}
	if s.now.Before(g.sparedUntil) {
		s.clock.retry = sooner(s.clock.retry, g.sparedUntil)
		return false
	}
	if len(s.budgets[seed.Namespace]) > 0 {
		var refusal *budget
		if pc.budgets, refusal = s.spendBudgets(pc.members(nil)); refusal != nil {
			s.line.obstacles.budget = refusal.Namespace + "/" + refusal.Name
			return false
		}
	}
	return true
}

// movable reports whether the pod would be replaced, and its replacement's place can be proved and held.
func (p *pod) movable() bool {
	return p.Owner != "" && p.Problem == "" && p.shape.fraction.Devices == 0 && !p.shape.stocked
}

// reclaimable reports whether the victim's side is above what it may keep before
// the piece goes, and is not left worse off than a claimant that is above its own share.
func (s *search) reclaimable(pc *piece, d *side) bool {
	asked, before := s.step.amounts, d.other.kept()
	if before.within(d.other.mayKeep(d.owed), asked) {
		return false
	}
	own, other := d.own.kept().plus(asked), before.minus(pc.amounts)
	for _, r := range resources {
		if asked[r] > 0 && own[r] > d.own.fair[r] && saturation(own[r], d.own.fair[r]) >= saturation(other[r], d.other.fair[r]) {
			return false
		}
	}
	return true
}

func saturation(held, fair int64) float64 {
	if fair == 0 {
		return math.Inf(1)
	}
	return float64(held) / float64(fair)
}

// reversible reports whether, after all the trial's evictions, the piece's side
// could take it straight back on the strength of its quota.
func (s *search) reversible(pc *piece) bool {
	d := s.sideOf(pc.group.queue)
	return s.rule == Reclaim && !d.owed && pc.amounts != Amounts{} &&
		d.other.kept().plus(pc.amounts).within(d.other.mayKeep(true), s.step.amounts)
}

// relapses reports whether a group that has been evicted before would now, by
// evicting in its turn, grow its queue past its entitlement. That could be
// reclaimed again, and so on for ever.
func (s *search) relapses() bool {
	if s.rule != Preempt || s.group.History.Evicted.IsZero() {
		return false
	}
	for q := s.group.queue; q.parent != nil; q = q.parent {
		if !q.kept().plus(s.step.amounts).within(q.entitlement, s.step.amounts.minus(q.taken)) {
			return true
		}
	}
	return false
}

// hardship grades a victim: 0 if its queue is above its entitlement, 1 if it is
// only above its quota, and 2 if the excess is all a sibling's.
func (s *search) hardship(g *group) int {
	if s.rule != Reclaim {
		return 0
	}
	leaf, other, asked := g.queue, s.sideOf(g.queue).other, s.step.amounts
	switch {
	case leaf.kept().within(leaf.mayKeep(true), asked):
		return 2
	case leaf.kept().within(leaf.entitlement, asked) || other.kept().within(other.entitlement, asked):
		return 1
	}
	return 0
}

// tier places a victim's priority within its own queue. Taking a higher one
// first would only make it preempt the lower ones in turn.
func (s *search) tier(g *group) int {
	if s.rule == Consolidate || s.sideOf(g.queue).onePriority {
		return 0
	}
	return g.queue.tier(g.Priority)
}
