package engine

import (
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// This file is the part of the law (law.go) that weighs one queue against another.
// Two queues are compared where their paths to the root part: the claimant's side
// is the sibling above its queue, and the victim's side the sibling above the victim's.

// side is what a bid has worked out about one leaf queue.
type side struct {
	bid int // the serial of that bid
	// rule is that under which the leaf's work may go. For NoRule, shield says why not.
	rule   model.Rule
	shield model.Shield
	about  *queue

	minRuntime       time.Duration
	displaced        bool    // work whose contract has ended must make way
	pressure         float64 // the leaf's dominant share when the bid began, or its side's standing
	couldEvictInTurn bool    // its side stands well enough to displace a third
	onePriority      bool    // all that it can lose has the same priority

	// Unless the leaf is the claimant's own:
	own, other  *queue // the two sides
	withinQuota bool   // own's quota covers the step
	// rationed says that a senior may reclaim here only as far as its own victims make up for it: see overreaches.
	rationed bool
}

// allows reports whether the side is open to a rule. In the claimant's own queue, seniority opens it to them all.
func (d *side) allows(rule model.Rule) bool { return d.rule == rule || d.rule == model.RuleSeniority }

func (b *bid) sideOf(leaf *queue) *side {
	d := &leaf.side
	if d.bid == b.serial {
		return d
	}
	*d = side{bid: b.serial, pressure: leaf.dominantShare(leaf.allocated), onePriority: len(leaf.priorities) <= 1}
	mine := b.claimant.queue
	switch {
	case b.rule == model.RuleReservation:
		b.weighForReservation(d, leaf)
	case leaf.pool != mine.pool:
		d.shield, d.about = model.QueueApart, leaf
	case !b.admissible || !b.scope.contains(leaf) || b.rule == model.RuleBackground:
	case leaf == mine && b.claimant.neverPreempts:
		d.shield = model.WaiterNeverPreempts
	case b.rule == model.RuleConsolidation:
		d.weighForMove(leaf)
	case leaf == mine:
		b.weighOwnQueue(d)
	case leaf.contains(mine):
		d.shield, d.about = model.QueueApart, leaf // it was given children while its work ran
	case b.rule != model.RulePreempt:
		b.weighOtherQueue(d, leaf)
	}
	return d
}

func (d *side) weighForMove(leaf *queue) {
	// A pod that left a queue over its limit could not come back.
	if !leaf.pastLimit() {
		d.rule = model.RuleConsolidation
	}
	d.minRuntime = leaf.moveMinRuntime()
}

func (b *bid) weighOwnQueue(d *side) {
	q := b.claimant.queue
	if b.rule != model.RuleReclaim {
		d.rule = b.rule
	}
	d.minRuntime = q.preemptMinRuntime()
	d.displaced = b.debug && b.rule == model.RuleBudget
	if q.budget != nil && b.rule != model.RulePreempt {
		d.pressure = q.standing
	}
}

func (b *bid) weighOtherQueue(d *side, leaf *queue) {
	mine := b.claimant.queue
	d.own, d.other = parting(mine, leaf)
	d.withinQuota = d.own.guarantees(b.step)
	d.minRuntime = d.other.reclaimMinRuntime()

	held := d.other.allocated
	if b.newcomer != nil {
		held = held.Plus(b.newcomer.amounts)
	}
	reclaims := b.rule != model.RuleBudget && d.other.overdrawn(held, d.own, b.step)
	byStanding := b.rule != model.RuleReclaim && d.own.rivals(d.other)
	switch {
	// A senior group's own side is judged once its own victims are known: see overreaches.
	case reclaims && (b.rule == model.RuleSeniority || mine.fairShareCovers(b.step)):
		d.rule = model.RuleReclaim
		d.rationed = b.rule == model.RuleSeniority && b.horizon == rightNow && !b.isEntitledTo(b.step.amounts, d, beforeTrial)
	case reclaims:
		d.shield, d.about = model.WaiterOverShare, mine
	case byStanding && b.claimant.contract > 0:
		d.rule, d.pressure = model.RuleBudget, d.other.standing
		d.displaced = b.displaces(d.own, d.other)
		d.couldEvictInTurn = d.displaced && d.other.displacesSomeRival()
	case d.own.rivals(d.other) && !d.other.guaranteed():
		d.shield, d.about = model.WaiterStanding, d.own
	default:
		d.shield, d.about = model.WithinShare, d.other
	}
}

// displaces reports whether the claimant, whose side is own, may take the place of a rival's ended contracts.
func (b *bid) displaces(own, rival *queue) bool {
	switch {
	case b.promised: // standings were weighed when the promise was made
		return true
	case b.debug && b.rule == model.RuleBudget:
		return true
	case b.noMargin && own.standing < rival.standing:
		return true
	}
	return own.displaces(rival)
}

// overdrawn reports whether the queue, holding so much, has more than it may keep
// from a sibling that asks for the step. Between rivals, only a quota is reclaimed.
func (q *queue) overdrawn(held model.Amounts, sibling *queue, s *step) bool {
	withinQuota := sibling.guarantees(s)
	if held == q.protected || (sibling.rivals(q) && !withinQuota) {
		return false
	}
	return !held.Within(q.mayKeep(withinQuota), s.amounts)
}

// mayKeep returns what the queue is safe in holding: only its guarantee against a
// sibling that asks for its own, and otherwise its entitlement.
func (q *queue) mayKeep(againstQuota bool) model.Amounts {
	if againstQuota {
		return q.guarantee()
	}
	return q.entitlement
}

// heldBefore returns what a queue holds just before the piece goes.
func (b *bid) heldBefore(q *queue, pc *piece) model.Amounts {
	held := q.kept()
	if b.horizon != inTime || (b.promised && pc != b.newcomer) {
		return held
	}
	// A new promise does not count on work with a run limit to keep the queue over its line, nor does
	// work that is let onto its nodes. One that has been made stands for as long as such work does run.
	held = held.Minus(q.expiring).Plus(q.takenExpiring)
	if pc == b.newcomer {
		held = held.Minus(b.claimant.plan.takes[q]) // the plan's other victims go too
		if pc.group.runLimit == 0 {
			held = held.Plus(pc.amounts)
		}
	}
	for _, r := range model.Resources {
		held[r] = max(held[r], pc.amounts[r])
	}
	return held
}

// overItsLine reports whether the victim's side holds more than it may keep, before the piece goes.
// So a queue with a quota of 4 that runs one job of 8 loses all 8.
func (b *bid) overItsLine(pc *piece, d *side) bool {
	return !b.heldBefore(d.other, pc).Within(d.other.mayKeep(d.withinQuota), b.step.amounts)
}

// leavesWorseOff reports whether a reclaim would take the claimant's side past its
// fair share, and at least as far past as it leaves the victim's.
func (b *bid) leavesWorseOff(pc *piece, d *side) bool {
	if b.rule == model.RuleSeniority {
		return false // see overreaches
	}
	own := d.own.kept().Plus(b.step.amounts)
	other := b.heldBefore(d.other, pc).Minus(pc.amounts)
	for _, r := range model.Resources {
		pastShare := b.step.amounts[r] > 0 && own[r] > d.own.fair[r]
		if pastShare && saturation(own[r], d.own.fair[r]) >= saturation(other[r], d.other.fair[r]) {
			return true
		}
	}
	return false
}

func saturation(held, fair int64) float64 {
	if fair == 0 {
		return math.Inf(1)
	}
	return float64(held) / float64(fair)
}

// guarantorOf returns a queue, from the piece's own up to its side, whose guarantee covers all that it holds; or nil.
func (b *bid) guarantorOf(pc *piece, d *side) *queue {
	for q := pc.group.queue; ; q = q.parent {
		if b.heldBefore(q, pc).Within(q.guarantee(), b.step.amounts) {
			return q
		}
		if q == d.other || d.other == nil {
			return nil
		}
	}
}

// The two checks below need all the victims, so they are made once those are in the trial.

// reversible reports whether the piece's side could take it straight back on the strength of its quota.
//
// Say that a queue with a quota of 4 runs jobs of 2 and 6 GPUs on one node, and a
// claimant beyond its own quota needs the whole node. Each job may go, since the queue
// is over its line before it does. But the job of 2 would then reclaim the node at once.
func (b *bid) reversible(pc *piece) bool {
	d := b.sideOf(pc.group.queue)
	if d.other == nil || pc.rule == model.NoRule || pc.rule == model.RuleBackground || d.withinQuota || b.endsByDue(pc.group) {
		return false
	}
	back := pc.firstStepBack()
	if back == (model.Amounts{}) {
		return false
	}
	theirs := d.other.kept().Plus(back)
	if theirs.Within(d.other.guarantee(), b.step.amounts) {
		return true
	}
	// Their side may be past its quota only in something that the piece does not use.
	ours := d.own.kept().Plus(b.step.amounts)
	return theirs.Within(d.other.guarantee(), back) && !ours.Within(d.own.guarantee(), back)
}

// overreaches reports whether a senior group, by taking these pieces for so much, would reclaim what its side is not entitled to.
func (b *bid) overreaches(pieces []piece, asked model.Amounts) bool {
	return b.rule == model.RuleSeniority && slices.ContainsFunc(pieces, func(pc piece) bool {
		return !pc.spared && pc.rule == model.RuleReclaim && !b.isEntitledTo(asked, b.sideOf(pc.group.queue), (*queue).kept)
	})
}

// isEntitledTo reports whether each queue from the claimant's up to its side could have so much more than it holds.
func (b *bid) isEntitledTo(asked model.Amounts, d *side, held func(*queue) model.Amounts) bool {
	for q := b.claimant.queue; q != d.own.parent; q = q.parent {
		if !held(q).Plus(asked).Within(q.entitlement, asked) {
			return false
		}
	}
	return true
}

func beforeTrial(q *queue) model.Amounts { return q.allocated }
