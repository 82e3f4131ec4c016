package engine

import (
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// This file says who may evict whom.

// side is what a search has worked out about one leaf that it may take victims from.
type side struct {
	search      int        // the serial of that search
	ground      model.Rule // on which its work may go; NoEviction for none
	minRuntime  time.Duration
	pressure    float64 // the leaf's dominant share when the search began, or its side's standing
	onePriority bool    // all that it can lose has the same priority

	// For another queue: the siblings at which the paths to the claimant and to this leaf part.
	own, other *queue
	owed       bool // own's quota covers the step
	displaced  bool // work whose contract has ended must make way
}

func (s *search) sideOf(leaf *queue) *side {
	d := &leaf.side
	if d.search == s.serial {
		return d
	}
	*d = side{search: s.serial, pressure: leaf.dominantShare(leaf.allocated), onePriority: len(leaf.priorities) <= 1}
	debug := s.line.turn.class == debugWork && s.rule == model.RuleBudget
	switch mine := s.group.queue; {
	case !s.scope.contains(leaf):
	case s.rule == model.RuleConsolidation:
		// A pod that left a queue over its limit could not come back.
		if !leaf.pastLimit() {
			d.ground = model.RuleConsolidation
		}
		d.minRuntime = leaf.inherited(func(q *model.Queue) *time.Duration { return q.MoveMinRuntime }, max(leaf.preemptMinRuntime(), leaf.reclaimMinRuntime()))
	case leaf == mine:
		if d.minRuntime, d.displaced = leaf.preemptMinRuntime(), debug; s.rule != model.RuleReclaim {
			d.ground = s.rule
		}
		if leaf.budget != nil && s.rule != model.RulePreempt {
			d.pressure = leaf.standing
		}
	case s.rule != model.RulePreempt && !leaf.contains(mine):
		d.own, d.other = parting(mine, leaf)
		d.owed, d.minRuntime = d.own.guarantees(s.step), d.other.reclaimMinRuntime()
		if s.rule != model.RuleBudget && d.other.overdrawn(d.own, d.owed, s.step) {
			d.ground = model.RuleReclaim
		} else if s.rule != model.RuleReclaim && d.own.rivals(d.other) && s.group.contract > 0 {
			d.ground, d.pressure = model.RuleBudget, d.other.standing
			d.displaced = debug || d.own.displaces(d.other) || s.noMargin && d.own.standing < d.other.standing
		}
	}
	return d
}

// pastLimit reports whether the queue, or one above it, holds more than its limit.
func (q *queue) pastLimit() bool {
	for q != nil && q.allocated.Within(q.Limit, q.allocated) {
		q = q.parent
	}
	return q != nil
}

// groundFor returns the rule under which the claimant may take from the group, once
// the group's protections have ended; NoEviction if there is none.
func (s *search) groundFor(g *group) model.Rule {
	if g.Preemptibility == model.NonPreemptible {
		return model.NoRule
	}
	d, claimant := s.sideOf(g.queue), s.group
	yields := claimant.contract > 0 && g.queue.funded && (g.contract == 0 || d.displaced && g.running)
	// Work without a contract would have to give the room straight back, and so would any work to the debug lane.
	keeps := (!claimant.free || g.contract == 0) && (g.charged.debugger == nil || s.line.turn.class == debugWork)
	outranked := keeps && g.Priority < claimant.Priority
	switch {
	case d.ground == model.RuleConsolidation && !s.mayMove(g), d.ground == model.RuleBudget && !yields, d.ground == model.RulePreempt && !outranked:
		return model.NoRule
	case d.ground != model.RuleSeniority:
		return d.ground
	case outranked:
		return model.RulePreempt
	case keeps && g.overtook(claimant):
		return model.RuleSeniority
	case yields:
		return model.RuleBudget
	}
	return model.NoRule
}

// mayMove refuses work with a contract, to which a move would give a new one.
func (s *search) mayMove(g *group) bool {
	return g.schedulable() && !g.root.located && g.contract == 0 &&
		(g.Mobility == model.MoveAlways || g.Mobility == model.MoveIfFair && (!g.queue.guaranteed() || s.group.queue.guarantees(s.step)))
}

// exposed reports whether the search may count on anything of this group.
func (s *search) exposed(g *group) bool {
	switch {
	case g == nil || g == s.group || g.queue == nil:
		return false
	case s.reach == rightNow:
		return !g.underContract && s.groundFor(g) != model.NoRule
	}
	return !s.leaves(g).IsZero() || s.groundFor(g) != model.NoRule
}

// leaves returns when a search that looks ahead takes the group to go by itself; zero for never.
func (s *search) leaves(g *group) time.Time {
	switch {
	case s.reach == atBest && g.queue == s.group.queue && g.Priority <= s.group.Priority:
		return s.now
	case s.reach != rightNow && g.RunLimit > 0 && g.running:
		return s.now.Add(max(0, s.timeLeft(g)))
	}
	return time.Time{}
}

// lawful reports whether the piece may go, on top of what the trial has taken.
// It notes in the piece on what ground and from when, and which guards that draws on.
func (s *search) lawful(pc *piece) bool {
	g, seed := pc.group, pc.seed[0]
	if pc.ground = s.groundFor(g); pc.ground != model.NoRule && s.spares(pc) {
		pc.ground = model.NoRule
	}
	if pc.holds {
		if safe := max(g.contract, s.sideOf(g.queue).minRuntime); s.reach == inTime && safe > 0 && !g.running {
			pc.due = s.holdsStart.Add(safe)
		}
		// A group's evictions must first be stored as being for it.
		return pc.ground != model.NoRule && pc.ground != model.RuleConsolidation && (!g.evicting && s.robbed[g] < maxRobbed || s.reach != rightNow)
	}
	if g.counts[binding] > 0 {
		s.line.owed, s.unsure = true, true
		return false
	}
	if pc.due = s.leaves(g); pc.ground != model.NoRule {
		pc.due = model.Sooner(pc.due, s.safeUntil(pc))
	}
	if pc.due.IsZero() {
		return false
	}
	if s.reach == rightNow && pc.due.After(s.now) {
		if s.clock.retry = model.Sooner(s.clock.retry, pc.due); pc.due.After(g.sparedUntil) {
			s.line.obstacles.protectedUntil = model.Sooner(s.line.obstacles.protectedUntil, pc.due)
		}
		return false
	}
	if len(s.guards[seed.Namespace]) > 0 {
		var refusal *guard
		if pc.guards, refusal = s.spendGuards(pc.members(nil)); refusal != nil {
			s.line.obstacles.guard = refusal.Namespace + "/" + refusal.Name
			return false
		}
	}
	return true
}

// spares reports whether the piece's ground does not reach as far as this piece.
func (s *search) spares(pc *piece) bool {
	switch d := s.sideOf(pc.group.queue); {
	case pc.breaksCore():
		return true
	case pc.ground == model.RuleConsolidation:
		return !pc.seed[0].movable() || pc.pods > 1 && pc.group.fixed > 0
	case pc.ground == model.RuleSeniority:
		return !pc.overtook(s.group)
	case pc.ground == model.RuleReclaim && !s.reclaimable(pc, d), pc.ground == model.RuleBudget && !s.pastGuarantees(pc, d):
		s.outOfShare = true
		return true
	}
	return false
}

// safeUntil returns from when the piece may be evicted, which is now at the soonest.
func (s *search) safeUntil(pc *piece) time.Time {
	g := pc.group
	until := latest(s.now, g.sparedUntil)
	if minRuntime := s.sideOf(g.queue).minRuntime; pc.whole() && minRuntime > 0 {
		until = latest(until, g.started().Add(minRuntime))
	}
	if g.contract > 0 {
		until = latest(until, g.contractEnd())
	}
	return until
}

// movable reports whether the pod would be replaced, and its replacement's place can be proved and held.
func (p *pod) movable() bool {
	return p.Owner != "" && p.Problem == "" && p.shape.fraction.Devices == 0 && !p.shape.stocked
}

// holdings returns what a queue holds just before the piece goes. A plan cannot count on work with a run limit to keep it over its share.
func (s *search) holdings(q *queue, pc *piece) model.Amounts {
	kept := q.kept()
	if s.reach == inTime {
		for _, r := range model.Resources {
			kept[r] = max(kept[r]-q.expiring[r]+q.takenExpiring[r], pc.amounts[r])
		}
	}
	return kept
}

// reclaimable reports whether the victim's side is above what it may keep before
// the piece goes, and is not left worse off than a claimant that is above its own share.
func (s *search) reclaimable(pc *piece, d *side) bool {
	asked, before := s.step.amounts, s.holdings(d.other, pc)
	keeps := d.other.mayKeep(d.owed)
	if before.Within(keeps, asked) {
		return false
	}
	// A gang that is over only by its surplus could reclaim its minimum, and two such would take turns for ever.
	other := before.Minus(pc.amounts)
	if stops := pc.whole() || pc.holds && !pc.group.running; stops && s.group.lostRoom() && other.Within(keeps, asked) {
		if core, complete := pc.group.minimum(); complete && other.Plus(totalCharge(core)).Within(keeps, asked) {
			return false
		}
	}
	if s.rule == model.RuleSeniority {
		return true // its own side is judged once its own victims are known, by overreaches
	}
	own := d.own.kept().Plus(asked)
	for _, r := range model.Resources {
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

// pastGuarantees reports whether the piece's queue, and each queue up to where it parts from the claimant, holds more than its quota.
func (s *search) pastGuarantees(pc *piece, d *side) bool {
	for q := pc.group.queue; !s.holdings(q, pc).Within(q.mayKeep(true), s.step.amounts); q = q.parent {
		if q == d.other || d.other == nil {
			return true
		}
	}
	return false
}

// reversible reports whether, after all the trial's evictions, the piece's side
// could take it straight back on the strength of its quota.
func (s *search) reversible(pc *piece) bool {
	d := s.sideOf(pc.group.queue)
	if d.other == nil || pc.ground == model.NoRule || d.owed {
		return false
	}
	step := pc.firstStepBack()
	if step == (model.Amounts{}) {
		return false
	}
	back, quota := d.other.kept().Plus(step), d.other.mayKeep(true)
	// Its side may be past its quota only in something that the piece does not use.
	return back.Within(quota, s.step.amounts) || back.Within(quota, step) && !d.own.kept().Plus(s.step.amounts).Within(d.own.mayKeep(true), step)
}

// lostRoom reports whether the group has ever been evicted, or outbid.
func (g *group) lostRoom() bool { return !g.History.Evicted.IsZero() || g.outbid }

// relapses reports whether a group that has lost room before would now, by
// evicting in its turn, grow its queue past its entitlement or, under a budget, out of its quota.
// That could be taken again, and so on for ever. A contract or a plan puts time between the turns.
func (s *search) relapses() bool {
	if s.rule != model.RulePreempt && s.rule != model.RuleSeniority || !s.group.lostRoom() || s.group.contract > 0 || s.group.plan != nil {
		return false
	}
	for q := s.group.queue; q.parent != nil; q = q.parent {
		after, grows := q.kept().Plus(s.step.amounts), s.step.amounts.Minus(q.taken)
		if !after.Within(q.entitlement, grows) || q.budget != nil && q.guaranteed() && !after.Within(q.mayKeep(true), grows) {
			return true
		}
	}
	return false
}

// overreaches reports whether a senior group would reclaim what its side is not entitled to.
func (s *search) overreaches() bool {
	return s.rule == model.RuleSeniority && slices.ContainsFunc(s.trial.pieces, func(pc piece) bool {
		if pc.spared || pc.ground != model.RuleReclaim {
			return false
		}
		for q, own := s.group.queue, s.sideOf(pc.group.queue).own; q != own.parent; q = q.parent {
			if !q.kept().Plus(s.step.amounts).Within(q.entitlement, s.step.amounts) {
				return true
			}
		}
		return false
	})
}

// hardship grades a victim. For a reclaim it is 0 if its queue is above its entitlement, 1 if it
// is only above its quota, and 2 if the excess is all a sibling's. Under a budget it is 0 without
// a contract, and 2 if its side is owed time. Looking ahead, it is the seconds until it can go.
func (s *search) hardship(g *group) int {
	d, ground := s.sideOf(g.queue), s.groundFor(g)
	if s.reach != rightNow {
		due := s.leaves(g)
		if ground != model.NoRule {
			due = model.Sooner(due, s.safeUntil(&piece{group: g, part: &g.root}))
		}
		return int(due.Sub(s.now) / time.Second)
	}
	switch leaf, asked := g.queue, s.step.amounts; {
	case ground != model.RuleReclaim && (g.contract == 0 || ground == model.RulePreempt):
		return 0
	case ground != model.RuleReclaim && d.pressure >= 1:
		return 1
	case ground != model.RuleReclaim || leaf.kept().Within(leaf.mayKeep(true), asked):
		return 2
	case leaf.kept().Within(leaf.entitlement, asked) || d.other.kept().Within(d.other.entitlement, asked):
		return 1
	}
	return 0
}

// tier places a victim's priority within its own queue. Taking a higher one
// first would only make it preempt the lower ones in turn.
func (s *search) tier(g *group) int {
	if s.rule == model.RuleConsolidation || s.sideOf(g.queue).onePriority {
		return 0
	}
	return g.queue.tier(g.Priority)
}
