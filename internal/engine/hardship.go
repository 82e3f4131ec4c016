package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// The law says which work may go. This file says which of that should go first.

// hardship grades a victim; the lowest goes first. A bid that looks ahead grades
// by the seconds until the victim can go, and any other with one of these:
const (
	background = iota - 2 // it has asked to make way
	forsaken              // its PodGroup or its queue has gone
	noRight               // it is beyond its queue's entitlement, has no contract, or is outranked
	someRight             // its queue is beyond its quota only, or has had the time that it is owed
	nearlySafe            // the excess is all a sibling's, or its queue is still owed time or would evict a third in turn
	guarded               // a guard would keep it, and has only been waited for long enough
)

func (b *bid) hardship(g *group) int {
	rule := b.ruleAgainst(g).rule
	switch {
	case b.horizon != rightNow:
		return b.secondsUntilGone(g, rule)
	case g.background:
		return background
	case g.forsaken():
		return forsaken
	case rule == model.RuleReclaim:
		return b.hardshipOfReclaim(g.queue)
	case rule == model.RuleReservation && b.isGuest(g):
		return noRight
	case rule == model.RuleReservation:
		return someRight
	case rule == model.RulePreempt || g.contract == 0:
		return noRight
	}
	return b.sideOf(g.queue).hardshipOfContract()
}

func (d *side) hardshipOfContract() int {
	if d.pressure < 1 || d.couldEvictInTurn {
		return nearlySafe
	}
	return someRight
}

// leastHardship returns no more than the hardship of any member of one of the queue's tranches.
func (b *bid) leastHardship(q *queue, t *trancheKey) int {
	switch side := b.sideOf(q); {
	case t.least < noRight:
		return t.least
	case side.rule == model.RuleReclaim:
		return b.hardshipOfReclaim(q)
	case side.rule == model.RuleBudget && t.contracted:
		return side.hardshipOfContract()
	}
	return noRight
}

// hardshipOf is like hardship, for a piece on which the law has ruled.
func (b *bid) hardshipOf(pc *piece) int {
	switch {
	case pc.guard == nil:
		return b.hardship(pc.group)
	case b.horizon == rightNow:
		return guarded
	}
	return b.secondsUntil(pc.from)
}

// displacesSomeRival reports whether work that the queue lost could take the place of another's ended contract.
func (q *queue) displacesSomeRival() bool {
	return slices.ContainsFunc(q.parent.children, func(other *queue) bool { return other.lapsed > 0 && q.rivals(other) && q.displaces(other) })
}

func (b *bid) hardshipOfReclaim(leaf *queue) int {
	other, asked := b.sideOf(leaf).other, b.step.amounts
	switch {
	case leaf.kept().Within(leaf.guarantee(), asked):
		return nearlySafe
	case leaf.kept().Within(leaf.entitlement, asked), other.kept().Within(other.entitlement, asked):
		return someRight
	}
	return noRight
}

func (b *bid) secondsUntilGone(g *group, rule model.Rule) int {
	gone := b.endsAt(g)
	if rule != model.NoRule {
		exposedFrom, _ := b.protection(&piece{group: g, part: &g.root})
		gone = model.Sooner(gone, exposedFrom)
	}
	return b.secondsUntil(gone)
}

// secondsUntil counts the clock's own seconds, so that two times which tie do so whenever they are compared. A plan is then proved with the victims that it was made with.
func (e *Engine) secondsUntil(t time.Time) int {
	if !t.After(e.now) {
		return 0
	}
	return 1 + int(t.Unix()-e.now.Unix())
}

// isRationed reports whether the group should go only where a senior's own victims are not enough.
func (b *bid) isRationed(g *group) bool { return b.sideOf(g.queue).rationed && !g.background }

// tier places a victim's priority within its own queue. Taking a higher one
// first would only make it preempt the lower ones in turn.
func (b *bid) tier(g *group) int { return b.tierIn(g.queue, g.priority) }

func (b *bid) tierIn(q *queue, priority int) int {
	if b.rule == model.RuleConsolidation || b.sideOf(q).onePriority {
		return 0
	}
	return q.tier(priority)
}
