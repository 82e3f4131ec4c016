package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// step is the pods that a group takes next, all or none.
type step struct {
	pods      []*pod
	amounts   model.Amounts // as charged
	gpus      int64         // the whole ones among that
	within    bitset.Set    // the nodes on which it is charged no more than that; nil for all
	byMemory  bool          // its charge depends on the size of the GPUs
	protected bool          // they may not be evicted once they run
	extras    int           // how many of its pods, at the end, are stand-ins beyond the minimum
	// reservation is the one in which it is taken, which then bounds it in place of its queue's limits; nil for none.
	reservation *reservation
	leastGPUs   int64 // that a booked step could cost, on any node
}

// mingles reports whether the step has several pods, and some have rules about other pods. Where one goes then decides whether the next fits.
func (s *step) mingles() bool { return len(s.pods) > 1 && slices.ContainsFunc(s.pods, (*pod).sociable) }

// source says which pods a step may be made of.
type source struct {
	have census
	// draw appends up to n of a leaf's pods, in the order in which they start.
	draw func(to []*pod, leaf *part, n int) []*pod
}

var (
	waitingPods = source{active, func(to []*pod, leaf *part, n int) []*pod {
		return drawWaiting(to, leaf, n, func(*pod) bool { return true })
	}}
	wishingPods = source{active, func(to []*pod, leaf *part, n int) []*pod {
		return drawWaiting(to, leaf, n, func(p *pod) bool { return p.wish != nil })
	}}
	// allocatedPods draws a minimum out of the pods that have their places.
	allocatedPods = source{finished, func(to []*pod, leaf *part, n int) []*pod {
		pods := slices.DeleteFunc(slices.Clone(leaf.pods), func(p *pod) bool { return !p.state.allocated() })
		slices.SortFunc(pods, (*pod).Compare)
		return append(to, pods[:min(n, len(pods))]...)
	}}
)

func drawWaiting(to []*pod, leaf *part, n int, eligible func(*pod) bool) []*pod {
	if leaf.passedOver || leaf.waiting.Len() < n {
		return to
	}
	to = slices.Grow(to, n)
	for p := range leaf.waiting.All() {
		if n == 0 {
			break
		}
		if eligible(p) {
			to, n = append(to, p), n-1
		}
	}
	return to
}

// nextStep returns the pods that complete the group's minimum or, once that is
// met, one more pod or subgroup. It has no pods if there are too few to draw on.
func (g *group) nextStep(from source) (s step) {
	if g.root.satisfied(from.have) {
		s.pods = g.root.grow(from)
	} else {
		s.pods, _ = g.root.complete(nil, from)
	}
	if len(g.standIns) > 0 {
		s.pods, s.extras = g.withFollowers(s.pods)
	}
	s.protected = g.protectsNextStep(from)
	s.addUp()
	return s
}

func (s *step) addUp() {
	for _, p := range s.pods {
		charge := p.charge
		if p.wish != nil {
			charge = p.wish.discounted(p.shape.chargeOn(p.wish.GPUMiB), p.shape)
		}
		s.amounts, s.gpus, s.byMemory = s.amounts.Plus(charge), s.gpus+p.shape.Amounts[model.GPU], s.byMemory || p.shape.fraction.MiB > 0
	}
}

// waitingStep returns the step for which the group waits in line. It has none while it has vacancies: its pods get those.
func (g *group) waitingStep() step {
	if g.vacant > 0 {
		return step{}
	}
	return g.nextStep(waitingPods)
}

func (g *group) protectsNextStep(from source) bool {
	if g.preemptibility == model.SemiPreemptible {
		return !g.root.satisfied(from.have)
	}
	return g.preemptibility == model.NonPreemptible
}

// maxOptions bounds how many other subgroups a step falls back on.
const maxOptions = 8

// tryOptions tries a step and then, for as long as one fails, the step that leaves out the subgroup of the pod that was in the way.
func (g *group) tryOptions(first *step, from source, try func(*step) (served bool, culprit *pod)) bool {
	served, culprit := try(first)
	var passedOver []*part
	for !served && len(g.root.children) > 0 && len(passedOver) < maxOptions {
		culprit.part.passedOver, passedOver = true, append(passedOver, culprit.part)
		other := g.nextStep(from)
		if len(other.pods) == 0 {
			break
		}
		served, culprit = try(&other)
	}
	for _, x := range passedOver {
		x.passedOver = false
	}
	return served
}

// complete appends the pods that an unsatisfied part lacks, or none if it cannot be satisfied.
func (x *part) complete(to []*pod, from source) ([]*pod, bool) {
	start, lacking := len(to), x.min-x.progress(from.have)
	if len(x.children) == 0 {
		to = from.draw(to, x, lacking)
		lacking -= len(to) - start
	}
	// Children that have begun come first, so that no pod runs for nothing.
	for _, begun := range [...]bool{true, false} {
		for _, child := range x.children {
			if lacking > 0 && !child.satisfied(from.have) && (child.total(from.have) > 0) == begun {
				var ok bool
				if to, ok = child.complete(to, from); ok {
					lacking--
				}
			}
		}
	}
	if lacking > 0 {
		return to[:start], false
	}
	return to, true
}

// grow returns the least that a satisfied part can add: an unsatisfied child
// whole, or else a pod of the child that is least far above its minimum.
func (x *part) grow(from source) []*pod {
	if len(x.children) == 0 {
		return from.draw(nil, x, 1)
	}
	var satisfied []*part
	for _, child := range x.children {
		if child.satisfied(from.have) {
			satisfied = append(satisfied, child)
		} else if pods, ok := child.complete(nil, from); ok {
			return pods
		}
	}
	slices.SortStableFunc(satisfied, func(a, b *part) int {
		return cmp.Or(compareFlags(a.min == 0, b.min == 0), cmp.Compare(a.progress(from.have)*b.min, b.progress(from.have)*a.min))
	})
	for _, child := range satisfied {
		if pods := child.grow(from); len(pods) > 0 {
			return pods
		}
	}
	return nil
}

// minimum returns the pods that make up the group's minimum, out of those that have their places.
func (g *group) minimum() (pods []*pod, complete bool) {
	if g.root.satisfied(allocatedPods.have) {
		return nil, true
	}
	return g.root.complete(nil, allocatedPods)
}

func totalCharge(pods []*pod) (total model.Amounts) {
	for _, p := range pods {
		total = total.Plus(p.charge)
	}
	return total
}
