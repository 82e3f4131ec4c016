package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// A plan can be undone from outside its nodes. Say that its victims have 12 GPUs, of a queue that holds 20 and is
// guaranteed 8. A later job that evicts 8 others of that queue would leave the guarantee covering most of the victims.
// This file keeps such a job waiting, unless it is better placed than the senior.

// stakes is what a plan needs of the queues with guarantees, as of its last proof.
type stakes struct {
	victims []plannedVictim
	queues  []stake
}

type plannedVictim struct {
	seed    *pod
	amounts model.Amounts
}

// stake is a queue that must be past its guarantee with so much, beside what the plan leaves it.
type stake struct {
	queue *queue
	with  model.Amounts
}

// stakes returns those of the plan that the search has just proved.
func (s *search) stakes() (all stakes) {
	for i := range s.trial.pieces {
		pc := &s.trial.pieces[i]
		if pc.spared {
			continue
		}
		all.victims = append(all.victims, plannedVictim{pc.seed[0], pc.amounts})
		d := s.sideOf(pc.group.queue)
		if d.other == nil || s.endsByDue(pc.group) || (pc.rule != model.RuleReclaim && pc.rule != model.RuleBudget) {
			continue
		}
		for q := pc.group.queue; q != d.other.parent; q = q.parent {
			protects := q == d.other || pc.rule == model.RuleBudget
			if protects && q.guarantee()[model.GPU] > 0 {
				all.add(q, pc, q == d.other && !d.withinQuota)
			}
		}
	}
	return all
}

// add notes one of a queue's victims. The largest may go last, unless each must be too large to come straight back (see reversible).
func (all *stakes) add(q *queue, pc *piece, mustStayOut bool) {
	with := pc.amounts
	if mustStayOut {
		with = pc.firstStepBack()
	}
	i := slices.IndexFunc(all.queues, func(x stake) bool { return x.queue == q })
	if i < 0 {
		all.queues = append(all.queues, stake{q, with})
	} else if isSmaller := with[model.GPU] < all.queues[i].with[model.GPU]; isSmaller == mustStayOut {
		all.queues[i].with = with
	}
}

// undoesPlan reports whether the trial's evictions would bring a plan's victims under their queue's guarantee.
func (s *search) undoesPlan() bool {
	g := s.claimant
	if s.promised || g.mending() {
		return false
	}
	return slices.ContainsFunc(s.plans, func(p *plan) bool {
		return p.group != g && slices.ContainsFunc(p.stakes.queues, p.loses) && s.isBoundBy(p)
	})
}

// isBoundBy reports whether the claimant must leave a plan its victims. Another queue may still reclaim what it is owed.
func (s *search) isBoundBy(p *plan) bool {
	isOptional := func(pc piece) bool {
		return !pc.spared && (pc.rule == model.RuleBudget || (pc.rule == model.RuleReclaim && s.claimant.queue == p.group.queue))
	}
	return slices.ContainsFunc(s.trial.pieces, isOptional) && !goesBefore(s.claimant, s.step, p.group)
}

// loses reports whether the trial takes from a queue what the plan needs it to hold.
func (p *plan) loses(x stake) bool {
	q := x.queue
	if q.taken == (model.Amounts{}) {
		return false
	}
	before, after := q.allocated.Plus(x.with), q.kept().Plus(x.with)
	for _, v := range p.stakes.victims {
		if !v.seed.state.allocated() || !q.contains(v.seed.group.queue) {
			continue
		}
		if before = before.Minus(v.amounts); !v.seed.doomed() {
			after = after.Minus(v.amounts)
		}
	}
	asked := p.group.step.amounts
	return after.Within(q.guarantee(), asked) && !before.Within(q.guarantee(), asked)
}
