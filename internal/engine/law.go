package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// This file is the law of eviction. Whoever needs to know if a waiting group may
// take some work asks mayTake: the search for victims (search.go), the promised
// starts (plan.go) and the explanations (holders.go). The engine wakes when a
// ruling says that it will change.

// bid is a waiting group's case, under one rule, for room that others have.
type bid struct {
	*Engine
	claimant *group
	step     *step
	rule     model.Rule
	horizon  horizon
	serial   int

	scope      *queue // victims come from below it
	admissible bool   // the claimant may use the rule at all
	debug      bool   // it asks for the debug lane
	outOfTries bool   // see tries.go
	// noMargin lets a senior group take ended contracts from any queue that stands worse.
	noMargin bool
	// promised says that the step is confined to the nodes of its plan.
	promised bool
	// holdsStart is by when a bid that looks ahead takes held pods to have started.
	holdsStart time.Time
	// largestMove is the most GPUs that each pod of a piece may have, for a consolidation to move it.
	largestMove int64
	// newcomer is a step that has no room yet, and is judged as if it had just started.
	newcomer *piece
}

// horizon says how far ahead a bid looks.
type horizon uint8

const (
	rightNow horizon = iota
	inTime           // also at work that will end, or lose its protection, by some known time
	atBest           // also at the queue's own work of no higher priority
)

func (e *Engine) newBid(g *group, s *step, rule model.Rule, h horizon) bid {
	e.serial++
	b := bid{Engine: e, claimant: g, step: s, rule: rule, horizon: h, serial: e.serial, scope: g.queue.pool.root, largestMove: model.MaxAmount}
	b.admissible = b.mayUseRule()
	b.debug = g.line.turn.class == debugWork
	b.outOfTries = rule != model.RuleReservation && e.outOfTries(g, s)
	b.noMargin = rule == model.RuleSeniority && e.starves(g)
	return b
}

// mayUseRule is the part of each rule that concerns the claimant alone.
func (b *bid) mayUseRule() bool {
	g, q := b.claimant, b.claimant.queue
	if g.background {
		return false
	}
	switch b.rule {
	case model.RuleConsolidation:
		packs := q.pool.settings.GPUStrategy == model.BinPack && q.pool.settings.CPUStrategy == model.BinPack
		return packs && !b.step.protected && !g.free && b.step.gpus > 0 && q.overLimit(b.step) == nil && q.pool.hasGapsFor(b.step)
	case model.RuleBudget:
		return g.contract > 0 && b.step.amounts[model.GPU] > 0
	case model.RuleSeniority:
		return b.horizon != rightNow || b.due(g) || b.starves(g) || q.overtakers > 0
	}
	return true
}

// hasGapsFor reports whether the pool's free GPUs add up to the step's, and some work has pods small enough to move into them.
// Work without GPUs counts only if the step's pods have gaps already, since moving it widens none.
func (p *pool) hasGapsFor(s *step) bool {
	if s.gpus > p.wholeFreeGPUs() {
		return false
	}
	largestGap := p.largestGap()
	lacksGPUs := slices.ContainsFunc(s.pods, func(p *pod) bool { return p.shape.Amounts[model.GPU] > largestGap })
	couldMove := func(t *tranche) bool {
		couldHelp := t.gpus > 0 || !lacksGPUs
		return !t.whole || (couldHelp && t.gpus/int64(t.pods) <= largestGap)
	}
	noneCould := p.root.eachQueue(func(q *queue) bool { return len(q.starting) == 0 && !slices.ContainsFunc(q.tranches, couldMove) })
	return !noneCould
}

// ruling is the law's answer about one piece of work.
type ruling struct {
	// rule is that under which the piece may go, now or later. Seniority draws on
	// the other rules, so it need not be the bid's.
	rule model.Rule
	// from is when the piece can be had, which is now at the soonest; zero for never.
	from time.Time
	// shield is why it cannot be had now.
	shield model.Shield
	queue  *queue // that the shield is about
	guard  *guard // that would refuse the eviction
	// shelter is the reservation that keeps it from the claimant, or nil.
	shelter *reservation
	// guardsYield is when the claimant's patience with guards runs out; zero for never.
	guardsYield time.Time
	// spends has a guard for each of the piece's pods that has one.
	spends []*guard
}

// mayTake says whether the claimant may take the piece, on top of what the trial
// has taken already. If it may not, the ruling says why, and until when.
func (b *bid) mayTake(pc *piece) ruling {
	// 1. Some rule must reach the piece's group, and then the piece itself.
	r := b.ruleAgainst(pc.group)
	if r.rule != model.NoRule {
		r = b.limitTo(pc, r)
	}

	// 2. Its protections must have ended.
	if r.rule != model.NoRule {
		r.guardsYield = b.guardsYield(pc.group)
		r.from, r.shield = b.protection(pc)
		if r.shelter = b.shelterOf(pc); r.shelter != nil && r.shelter.End.After(r.from) {
			r.from, r.shield = r.shelter.End, model.InReservation
		}
	}
	if pc.holds {
		return r // no pod is evicted
	}

	// 3. Work that stops by itself needs no rule. That helps only a bid that looks ahead.
	byRule, byItself := r.from, b.endsAt(pc.group)
	r.from = model.Sooner(byRule, byItself)

	// 4. Its guards must allow it, or have been waited for long enough.
	if b.inReach(r) && len(b.guards[pc.seed[0].Namespace]) > 0 {
		r.spends, r.guard = b.spendGuards(pc.members(nil))
	}
	if r.guard != nil {
		r.from, r.shield = b.pastGuards(pc.group, byRule, byItself, r.guardsYield), model.GuardedByBudget
	}
	return r
}

// guardsYield returns when the claimant has waited as long as a group's guards may keep it. They never yield to a move.
func (b *bid) guardsYield(g *group) time.Time {
	if b.rule == model.RuleConsolidation {
		return time.Time{}
	}
	return model.Later(b.claimant.waitingSince(), b.step.pods[0].Created).Add(g.patience())
}

// pastGuards returns when guarded work can be had, given when it could be without its guards; zero for never.
func (b *bid) pastGuards(g *group, byRule, byItself, guardsYield time.Time) (from time.Time) {
	if !byRule.IsZero() && !guardsYield.IsZero() {
		from = model.Later(byRule, guardsYield)
	}
	if b.horizon == inTime && !byItself.IsZero() {
		byItself = model.Later(byItself, b.stopIsForced(g))
	}
	return model.Sooner(from, byItself)
}

// inReach reports whether the ruling gives the bid the piece, within its horizon.
func (b *bid) inReach(r ruling) bool {
	if r.from.IsZero() {
		return false
	}
	return b.horizon != rightNow || !r.from.After(b.now)
}

// exposed reports whether any piece of the group could be in reach. Counting
// what is exposed bounds what a search can find.
func (b *bid) exposed(g *group) bool {
	switch {
	case g == nil || g == b.claimant || g.queue == nil:
		return false
	case b.horizon == rightNow && g.underContract:
		return false
	}
	return !b.endsAt(g).IsZero() || b.ruleAgainst(g).rule != model.NoRule
}

// ruleAgainst finds the rule, if any, under which the claimant may take from a group.
func (b *bid) ruleAgainst(g *group) ruling {
	if g.queue == nil || g.preemptibility == model.NonPreemptible {
		return ruling{shield: model.NotPreemptible}
	}
	if b.takesAsBackground(g) {
		return ruling{rule: model.RuleBackground}
	}
	side := b.sideOf(g.queue)
	if side.rule == model.NoRule {
		return ruling{shield: side.shield, queue: side.about}
	}
	rule := b.ruleWithin(side, g)
	switch {
	case rule == model.NoRule && side.other != nil:
		return ruling{shield: model.WaiterStanding, queue: side.own}
	case rule == model.NoRule:
		return ruling{shield: model.NotOutranked}
	case b.outOfTries && !b.arrivedAfter(g, b.claimant.History.Setback):
		return ruling{shield: model.WaiterOutOfTries}
	}
	return ruling{rule: rule}
}

// takesAsBackground reports whether the group must make way whatever the two queues hold. Such
// work evicts nothing, so taking it starts no loop. A consolidation would have to find it a new place.
func (b *bid) takesAsBackground(g *group) bool {
	return g.background && b.admissible && b.rule != model.RuleConsolidation && b.scope.contains(g.queue)
}

// ruleWithin narrows the rule that reaches a queue to one of its groups.
func (b *bid) ruleWithin(side *side, g *group) model.Rule {
	switch {
	case side.rule == model.RuleReclaim:
		return model.RuleReclaim
	case side.rule == model.RuleReservation && (b.isGuest(g) || b.step.reservation.putsBefore(b.claimant, b.step.leastGPUs, g)):
		return model.RuleReservation
	case side.rule == model.RuleConsolidation && b.mayMove(g):
		return model.RuleConsolidation
	case side.allows(model.RulePreempt) && g.priority < b.claimant.priority && b.couldKeepFrom(g):
		return model.RulePreempt
	case side.allows(model.RuleSeniority) && b.overtakenBy(g) && b.couldKeepFrom(g):
		return model.RuleSeniority
	case side.allows(model.RuleBudget) && b.outbids(g, side):
		return model.RuleBudget
	}
	return model.NoRule
}

// mayMove reports whether the group may be moved for the claimant. Work with a
// contract is never moved, since its new start would give it a new one.
func (b *bid) mayMove(g *group) bool {
	if !g.schedulable() || g.root.located || len(g.Followers) > 0 || g.contract > 0 || g.pastAllowance() {
		return false
	}
	fair := !g.queue.guaranteed() || b.claimant.queue.guarantees(b.step)
	return g.Mobility == model.MoveAlways || (g.Mobility == model.MoveIfFair && fair)
}

// couldKeepFrom reports whether the claimant could keep room that it took from a
// group of its own queue. It could not in two cases:
//
//   - It has no contract and the group has one. The group would take the room
//     back at once under the budget rule.
//   - The group is in the debug lane and it is not. Debug work goes first, so the same would happen.
func (b *bid) couldKeepFrom(g *group) bool {
	losesToContract := b.claimant.free && g.contract > 0
	losesToDebugWork := g.charge.debugQuota != nil && !b.debug && b.horizon == rightNow
	return !losesToContract && !losesToDebugWork
}

// overtakenBy reports whether the group took room while the claimant waited.
func (b *bid) overtakenBy(g *group) bool {
	if b.isNewcomer(g) {
		return b.claimant.outranks(g)
	}
	return g.overtook(b.claimant)
}

// outbids reports whether the claimant's contract goes before the group under the budgets.
func (b *bid) outbids(g *group, side *side) bool {
	if b.claimant.contract == 0 || !g.queue.funded {
		return false
	}
	hasBegunContract := g.running || b.isNewcomer(g)
	return g.contract == 0 || (side.displaced && hasBegunContract)
}

func (b *bid) isNewcomer(g *group) bool { return b.newcomer != nil && b.newcomer.group == g }

// limitTo returns the ruling on a group unchanged if its rule reaches as far as this piece, and else a refusal.
func (b *bid) limitTo(pc *piece, r ruling) ruling {
	side := b.sideOf(pc.group.queue)
	switch {
	case pc.breaksCore():
		return ruling{shield: model.NotPreemptible}
	case r.rule == model.RuleConsolidation && (!pc.movable() || pc.amounts[model.GPU]/int64(pc.pods) > b.largestMove):
		return ruling{shield: model.NotPreemptible}
	case r.rule == model.RuleReservation && !b.step.reservation.has(pc.seed[0].node):
		return ruling{shield: model.NotOutranked}
	case r.rule == model.RuleSeniority && pc != b.newcomer && !pc.overtook(b.claimant):
		return ruling{shield: model.NotOutranked}
	case r.rule == model.RuleReclaim && !b.overItsLine(pc, side):
		return ruling{shield: model.WithinShare, queue: side.other}
	case r.rule == model.RuleReclaim && b.leavesWorseOff(pc, side):
		return ruling{shield: model.WaiterOverShare, queue: side.own}
	case r.rule == model.RuleBudget:
		if q := b.guarantorOf(pc, side); q != nil {
			return ruling{shield: model.WithinShare, queue: q}
		}
	}
	return r
}

// protection returns when the last of a piece's protections ends, and which one that is.
func (b *bid) protection(pc *piece) (until time.Time, shield model.Shield) {
	until = b.now
	extend := func(end time.Time, by model.Shield) {
		if end.After(until) {
			until, shield = end, by
		}
	}
	g := pc.group
	extend(b.claimant.delayEnds(), model.WaiterDelayed)

	started := g.History.Started
	switch {
	case pc == b.newcomer && !g.running:
		started = b.now
	case pc.holds && b.horizon == inTime && !g.running:
		started = b.holdsStart
	case pc.holds:
		return until, shield // held room has no protection of its own
	}
	minRuntime := b.sideOf(g.queue).minRuntime
	if minRuntime > 0 && !g.background && (pc.whole() || pc.holds) && !b.wasThereBefore(g) {
		extend(started.Add(minRuntime), model.WithinMinRuntime)
	}
	if g.contract > 0 {
		extend(started.Add(g.contract), model.UnderContract)
	}
	extend(g.respiteEnds(b.guardsYield(g)), model.EvictionRefused)
	return until, shield
}

// endsAt returns when a bid that looks ahead takes the group to go by itself; zero for never.
func (b *bid) endsAt(g *group) time.Time {
	switch {
	case b.horizon == rightNow:
		return time.Time{}
	case b.horizon == atBest && g.queue == b.claimant.queue && g.priority <= b.claimant.priority:
		return b.now
	case g.runLimit > 0 && g.running:
		return b.now.Add(max(0, b.timeLeft(g)))
	}
	return time.Time{}
}
