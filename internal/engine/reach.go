package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// This file walks the tranches (tranche.go) that a bid could reach. It may offer too many, and never too few.

// eachQueueInReach calls yield with at least the queues from which the bid may take something right now, until that returns false.
func (b *bid) eachQueueInReach(yield func(*queue) bool) (finished bool) {
	offer := func(q *queue) bool {
		hasVictims := len(q.tranches)+len(q.starting) > 0
		isOpen := hasVictims && (q.backgrounds > 0 || b.sideOf(q).rule != model.NoRule)
		return !isOpen || yield(q)
	}
	for own := b.claimant.queue; own.parent != nil; own = own.parent {
		if !offer(own) {
			return false
		}
		for _, other := range b.siblingsInReach(own) {
			if other != own && !other.eachQueue(offer) {
				return false
			}
		}
	}
	return true
}

// siblingsInReach may include the queue itself.
func (b *bid) siblingsInReach(own *queue) []*queue {
	switch {
	case b.rule == model.RuleConsolidation || own.pool.root.backgrounds > 0 || b.noShortCuts:
		return own.parent.children
	case b.rule == model.RulePreempt:
		return nil
	case own.budget != nil && b.rule != model.RuleReclaim:
		return own.parent.children
	}
	return own.mayBeOverdrawn(b.step)
}

// eachQueue calls yield with the queue and all below it, until that returns false.
func (q *queue) eachQueue(yield func(*queue) bool) (finished bool) {
	return yield(q) && !slices.ContainsFunc(q.children, func(child *queue) bool { return !child.eachQueue(yield) })
}

// couldReach reports whether some rule of the bid could reach a member of one of the queue's tranches.
func (b *bid) couldReach(q *queue, t *tranche) bool {
	if t.least == background || b.horizon != rightNow || b.noShortCuts {
		return true
	}
	outranked := t.priority < b.claimant.priority
	switch b.sideOf(q).rule {
	case model.NoRule:
		return false
	case model.RuleConsolidation:
		return !t.whole || t.gpus/int64(t.pods) <= b.largestMove
	case model.RulePreempt:
		return outranked
	case model.RuleSeniority:
		return outranked || t.overtook || q.funded
	}
	return true
}

// eachExposedNode calls yield once with each node on which work below a queue is exposed to the bid right now, until that returns false.
func (s *search) eachExposedNode(below *queue, w walk, yield func(*node) bool) (finished bool) {
	offerNode := func(p *pod) bool { return !p.state.allocated() || !w.reaches(p.node) || yield(p.node) }
	offerGroup := func(g *group) bool {
		s.visits++
		return !s.exposed(g) || g.eachPod(offerNode)
	}
	return s.eachQueueInReach(func(q *queue) bool {
		couldReach := func(t *tranche) bool { return s.couldReach(q, t) }
		return !below.contains(q) || q.eachVictim(couldReach, offerGroup)
	})
}

// eachVictim calls yield with the members of some of the queue's tranches, the largest first, and
// then with the groups that have yet to be filed since they are being bound, until that returns false.
func (q *queue) eachVictim(wanted func(*tranche) bool, yield func(*group) bool) (finished bool) {
	for _, t := range slices.Backward(q.tranches) {
		if !wanted(t) {
			continue
		}
		for m := range t.members.All() {
			if !yield(m.group) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(q.starting, func(g *group) bool { return !g.charge.evictable && !yield(g) })
}

// walk keeps a node from being looked at twice. Only the newest is good.
type walk int

func (e *Engine) newWalk() walk {
	e.serial++
	return walk(e.serial)
}

// reaches reports whether the node exists, and this is the first time that the walk comes to it.
func (w walk) reaches(n *node) bool {
	isNew := n.walk != w
	n.walk = w
	return isNew && n.pool != nil
}
