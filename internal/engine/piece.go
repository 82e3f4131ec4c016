package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// piece is what can be evicted at once without leaving a gang below its
// minimum: a surplus pod, a surplus subgroup, or all that is left of the group.
// All of a group's holds are a piece too, and one that costs no pod.
type piece struct {
	group *group
	part  *part // nil for a surplus pod
	holds bool
	seed  [1]*pod
	// lifted are its pods that leave their nodes in the trial, if there are
	// several. For a quote these are only the ones on the node in question.
	lifted   []*pod
	pods     int
	amounts  model.Amounts
	ruling        // by which it was taken
	hardship int  // as its queue stood before it went
	spared   bool // given back; it no longer counts
}

// pieceOf returns the smallest piece that has the pod, given what the trial has already taken.
func pieceOf(p *pod) piece {
	g, x := p.group, p.part
	pc := piece{group: g, seed: [1]*pod{p}, pods: 1, amounts: p.charge}
	if p.state == held {
		pc.holds, pc.pods, pc.amounts = true, 0, model.Amounts{}
		for other := range g.pods() {
			if other.state == held {
				pc.lifted, pc.amounts = append(pc.lifted, other), pc.amounts.Plus(other.charge)
			}
		}
		slices.SortFunc(pc.lifted, (*pod).Compare)
		return pc
	}
	if isSurplus := x.min == 0 || (staying(x) > x.min && !p.Leader); isSurplus {
		return pc
	}
	for x.parent != nil && !x.dispensable() {
		x = x.parent
	}
	pc.part = x
	pc.pods, pc.amounts = x.remains()
	return pc
}

// newcomer returns the piece that a waiting step would be, once it had started.
func newcomer(g *group, s *step) *piece {
	pc := &piece{group: g, seed: [1]*pod{s.pods[0]}, pods: 1, amounts: s.amounts}
	if !g.running {
		pc.part = &g.root
	}
	return pc
}

// dispensable reports whether the part's parent is satisfied without it.
func (x *part) dispensable() bool {
	lacking := x.parent.min
	if lacking >= len(x.parent.children) {
		return false
	}
	for _, sibling := range x.parent.children {
		if lacking > 0 && sibling != x && sibling.satisfied(staying) {
			lacking--
		}
	}
	return lacking == 0
}

// remains adds up the part's bound pods that the trial has not taken.
func (x *part) remains() (pods int, amounts model.Amounts) {
	if x.doomed {
		return 0, model.Amounts{}
	}
	pods, amounts = x.count(bound)-x.taken, x.running.Minus(x.takenAmounts)
	for _, child := range x.children {
		n, a := child.remains()
		pods, amounts = pods+n, amounts.Plus(a)
	}
	return pods, amounts
}

// doomed reports whether the trial has taken the pod, alone or with a part.
func (p *pod) doomed() bool {
	if p.state == held {
		return p.group.holdsTaken
	}
	return p.taken || p.part.doomedWhole()
}

func (x *part) doomedWhole() bool {
	for x != nil && !x.doomed {
		x = x.parent
	}
	return x != nil
}

// whole reports whether the piece stops the group, rather than shrinks it.
func (pc *piece) whole() bool { return pc.part == &pc.group.root }

// firstStepBack returns what the piece's group would first ask for, once it had lost the piece.
func (pc *piece) firstStepBack() model.Amounts {
	if pc.holds {
		return pc.lifted[0].charge // they may have been taken one at a time
	}
	if pc.whole() && pc.pods > 1 {
		if core, _ := pc.group.minimum(); totalCharge(core)[model.GPU] > 0 {
			return totalCharge(core)
		}
	}
	return pc.amounts
}

// breaksCore reports whether the piece takes from the protected minimum of a semi-preemptible group.
func (pc *piece) breaksCore() bool {
	if !pc.group.hasCore() {
		return false
	}
	holdsCore := pc.holds && slices.ContainsFunc(pc.lifted, func(p *pod) bool { return p.core })
	return pc.seed[0].core || pc.whole() || holdsCore
}

// movable reports whether every pod of the piece could be given a new place.
func (pc *piece) movable() bool {
	return !pc.holds && pc.seed[0].movable() && (pc.pods == 1 || pc.group.fixed == 0)
}

// enclosed reports whether a wider piece has been taken around this one, so that it cannot be given back alone.
func (pc *piece) enclosed() bool {
	if pc.part == nil {
		return !pc.holds && pc.seed[0].part.doomedWhole()
	}
	return pc.part.parent.doomedWhole()
}

// members returns the pods of a piece that is yet to be taken: those on one node or, given nil, all of them.
func (pc *piece) members(on *node) (pods []*pod) {
	if pc.pods == 1 {
		return pc.seed[:]
	}
	add := func(p *pod) bool {
		if p.state == bound && p.group == pc.group && pc.part.contains(p.part) && !p.doomed() {
			pods = append(pods, p)
		}
		return true
	}
	if on == nil {
		pc.part.eachPod(add)
		slices.SortFunc(pods, func(a, b *pod) int { return b.Compare(a) })
		return pods
	}
	for _, p := range on.pods {
		add(p)
	}
	return pods
}

func (pc *piece) victims() []*pod {
	if pc.pods == 1 {
		return pc.seed[:]
	}
	return pc.lifted
}

func (pc *piece) setSpared(spared bool) {
	pc.spared = spared
	if spared {
		pc.count(-1)
	} else {
		pc.count(+1)
	}
}

// count adds the piece to what is taken and lifts its pods off their nodes, or with a negative sign the reverse.
func (pc *piece) count(sign int) {
	amounts := pc.amounts.Times(sign)
	switch p := pc.seed[0]; {
	case pc.holds:
		pc.group.holdsTaken = sign > 0
	case pc.part == nil:
		p.taken = sign > 0
		p.part.taken += sign
		p.part.takenAmounts = p.part.takenAmounts.Plus(amounts)
	default:
		pc.part.doomed = sign > 0
	}
	for q := pc.group.queue; q != nil; q = q.parent {
		q.taken = q.taken.Plus(amounts)
		if pc.group.runLimit > 0 {
			q.takenExpiring = q.takenExpiring.Plus(amounts)
		}
	}
	for _, b := range pc.spends {
		b.taken += sign
	}
	for _, p := range pc.victims() {
		p.node.count(p, laterOnly, -sign)
	}
}
