package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/model"
)

// shortage is what stands in the claimant's way: amounts where they are
// positive and, if pod is set, whatever else keeps it off the node.
type shortage struct {
	amounts model.Amounts
	pod     *pod
	node    *node
	// evictions says, for each shared GPU that could be cleared for the pod, about how many users must go.
	evictions map[*device]int
}

func (s *search) shortageOn(n *node, p *pod) shortage {
	short := shortage{amounts: p.shape.Amounts.Minus(n.free()), pod: p, node: n}
	f := &p.shape.fraction
	if f.Devices > 0 && !n.hasDevices(p.shape, laterOnly) {
		short.amounts[model.GPU] = int64(f.Devices) * model.OneGPU
	}
	if short.amounts[model.GPU] <= 0 || len(n.devices) == 0 {
		return short
	}
	short.evictions = map[*device]int{}
	for _, d := range n.devices {
		l := &d.loads[later]
		var portions []int64
		for _, user := range n.pods {
			if user.state.allocated() && slices.Contains(user.devices, d) && s.exposed(user.group) && !user.doomed() {
				portions = append(portions, n.portion(user.shape))
			}
		}
		slices.Sort(portions)
		// A fraction that can join the others needs only the largest to go.
		joins, left := f.Devices > 0 && !d.closed && l.allIn(f.Mode), n.leftOn(d, later)
		for gone := 1; gone <= len(portions) && (!joins || left < n.portion(p.shape)); gone++ {
			left += portions[len(portions)-gone]
			if gone == l.users || (joins && left >= n.portion(p.shape)) {
				short.evictions[d] = gone
			}
		}
	}
	return short
}

// relief returns how much of the shortage goes with the victim: up to 1 for each thing that is short.
func (short *shortage) relief(victim *pod) (relief float64) {
	p, n, freed := short.pod, short.node, victim.shape.Amounts
	if p == nil {
		freed = victim.charge
	}
	for _, r := range model.Resources {
		if lack := short.amounts[r]; lack > 0 && (p == nil || p.charge[r] > 0) {
			relief += float64(min(freed[r], lack)) / float64(lack)
		}
	}
	if p == nil {
		return relief
	}
	for _, d := range victim.devices {
		if count := short.evictions[d]; count > 0 {
			relief += float64(min(model.OneGPU, short.amounts[model.GPU])) / float64(short.amounts[model.GPU]) / float64(count)
		}
	}
	if p.shape.stocked && victim.shape.stocked {
		relief += float64(max(1, victim.shape.otherGPUs)) / float64(max(1, victim.shape.otherGPUs, p.shape.otherGPUs))
	}
	l := &n.loads[later]
	for _, named := range p.shape.Named {
		if lack := amountOf(l.named, named.Name) + named.Amount - amountOf(n.Size.Named, named.Name); lack > 0 {
			relief += float64(min(amountOf(victim.shape.Named, named.Name), lack)) / float64(lack)
		}
	}
	lacksSlot := l.slots+p.shape.fraction.Devices >= n.Slots
	repelled := p.sociable() && (p.repels(victim) || victim.repels(p))
	if lacksSlot || repelled || portsClash(p.shape.ports, victim.shape.ports) {
		relief++
	}
	return relief
}

// holdCost is what taking a hold counts as, where an eviction is 1.
const holdCost = 0.001

// candidate is a pod that the rule exposes and whose going would help.
type candidate struct {
	pod            *pod
	hardship, tier int
	pods           int     // in its piece, before anything else is taken
	value          float64 // relief for each pod evicted
	whole          bool
	rationed       bool
	pressure       float64
}

func (s *search) addCandidates(to []candidate, n *node, short *shortage) []candidate {
	s.visits += len(n.pods)
	for _, p := range n.pods {
		if !p.state.allocated() || !s.exposed(p.group) || p.doomed() {
			continue
		}
		if p.state != bound {
			// It may become a victim once it runs. A reservation hears of that by itself.
			s.line.searchAgain = s.line.searchAgain || s.step.reservation == nil
			if p.state == binding {
				s.meetBinding()
				continue
			}
		}
		relief := short.relief(p)
		if relief == 0 {
			continue
		}
		pc := pieceOf(p)
		if pc.pods > 1 {
			// The rest of its piece helps too: what is on this node, or all of it against a limit.
			fellows := pc.pods
			if short.node != nil {
				fellows = 0
				for _, other := range n.pods {
					if other.group == p.group {
						fellows++
					}
				}
			}
			relief = min(relief*float64(fellows), max(relief, short.total()))
		}
		to = append(to, candidate{
			pod: p, rationed: s.isRationed(p.group), hardship: s.hardship(p.group), tier: s.tier(p.group), pods: pc.pods,
			value: relief / max(float64(pc.pods), holdCost), whole: pc.whole(), pressure: s.sideOf(p.group.queue).pressure,
		})
	}
	return to
}

// total returns the relief of a victim that would end the shortage alone.
func (short *shortage) total() float64 {
	all := pod{charge: unlimited, shape: &shape{Size: model.Size{Amounts: unlimited}}}
	if short.pod != nil {
		all.shape.Named = short.pod.shape.Named
	}
	return short.relief(&all)
}

func bestValueFirst(a, b candidate) int {
	if order := cmp.Or(
		compareFlags(a.rationed, b.rationed),
		cmp.Compare(a.hardship, b.hardship),
		cmp.Compare(a.tier, b.tier),
		cmp.Compare(b.value, a.value),
		cmp.Compare(b.pressure, a.pressure),
		compareFlags(a.whole, b.whole),
		cmp.Compare(a.pod.shape.Amounts[model.GPU], b.pod.shape.Amounts[model.GPU]),
	); order != 0 {
		return order
	}
	if len(a.pod.devices) > 0 && len(b.pod.devices) > 0 {
		// One shared GPU is cleared before the next is begun.
		if order := cmp.Or(cmp.Compare(a.pod.devices[0].id, b.pod.devices[0].id), cmp.Compare(b.pod.charge[model.GPU], a.pod.charge[model.GPU])); order != 0 {
			return order
		}
	} else if order := len(a.pod.devices) - len(b.pod.devices); order != 0 {
		return order
	}
	return youngestFirst(a.pod, b.pod)
}

func smallestFirst(a, b candidate) int {
	return cmp.Compare(a.pod.charge[model.GPU]*int64(a.pods), b.pod.charge[model.GPU]*int64(b.pods))
}

// pick takes candidates' pieces, from one node or all, until there is enough, or else takes none.
func (s *search) pick(list []candidate, on *node, enough func() bool) bool {
	start := s.trial.mark()
	slices.SortFunc(list, bestValueFirst)
	s.outOfShare = false
	if s.takeInOrder(list, on, enough) {
		return true
	}
	took := len(s.trial.pieces) > start.pieces
	s.trial.undo(start)
	if !took || !s.outOfShare {
		return false
	}
	// A side must be over its share before each piece goes, so more can go if the largest goes last.
	slices.SortStableFunc(list, smallestFirst)
	if s.takeInOrder(list, on, enough) {
		return true
	}
	s.trial.undo(start)
	return false
}

func (s *search) takeInOrder(list []candidate, on *node, enough func() bool) bool {
	// Once a group's surplus has gone, its next pod costs the whole gang: that waits for the
	// second time through. What a guard would keep waits for a third.
	const first, second, third = 1, 2, 3
	for turn, last := first, second; turn <= last; turn++ {
		for _, c := range list {
			if c.pod.doomed() {
				continue
			}
			if enough() {
				return true
			}
			pc := pieceOf(c.pod)
			hasGrown := pc.pods > c.pods || pc.whole() != c.whole
			switch {
			case turn == first && hasGrown, !s.mayHave(&pc):
			case turn < third && pc.guard != nil:
				last = third
			default:
				s.take(pc, on)
			}
		}
	}
	return enough()
}
