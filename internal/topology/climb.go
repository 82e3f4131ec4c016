package topology

import (
	"fmt"
	"maps"
	"slices"
)

// maxHops is the longest route that InfiniBand allows. It bounds the climb.
const maxHops = 64

// forest is a model's switches, while they are being made from a wiring.
type forest struct {
	wiring   *Wiring
	warn     Warn
	switches []Switch

	// sideways are the cables within a tier that have yet to join anything.
	sideways [][2]*device
	// What was odd on the way up.
	short, idle []string
}

// add makes one switch of the model out of real ones, sorted by ID, and returns its index.
func (f *forest) add(members []*device) int {
	s := Switch{ID: members[0].id, Name: members[0].name}
	if len(members) > 1 {
		for _, d := range members {
			s.Members = append(s.Members, d.id)
		}
	}
	f.switches = append(f.switches, s)
	return len(f.switches) - 1
}

// climb goes outwards from the leaves, one hop at a time. A tier is added only
// where it connects groups that were apart.
func (f *forest) climb() {
	tier := f.wiring.sorted(func(d *device) bool { return d.adapters > 0 })
	for _, d := range tier {
		d.distance = 0
	}
	for distance := 1; distance <= maxHops && len(tier)+len(f.sideways) > 0; distance++ {
		above := f.explore(tier, distance)
		if distance == 1 {
			f.warnOfChains()
		}
		f.joinTier(above)
		f.checkUplinks(tier)
		tier = above
	}
	f.warn.List("switches with fewer uplinks than their neighbours, as with a dead cable", f.short)
	f.warn.List("switches that have no adapter and connect nothing new, left out", f.idle)
}

// explore returns the switches that are one hop further out, and notes the cables within the tier.
func (f *forest) explore(tier []*device, distance int) (above []*device) {
	for _, d := range tier {
		for _, peer := range slices.SortedFunc(maps.Keys(d.cables), byID) {
			switch {
			case peer.distance < 0:
				peer.distance = distance
				above = append(above, peer)
			case peer.distance == d.distance && d.id < peer.id:
				f.sideways = append(f.sideways, [2]*device{d, peer})
			}
		}
	}
	slices.SortFunc(above, byID)
	return above
}

func (f *forest) warnOfChains() {
	var pairs []string
	for _, cable := range f.sideways {
		pairs = append(pairs, fmt.Sprint(cable[0], " to ", cable[1]))
	}
	f.warn.List("leaves cabled to each other", pairs)
}

// joinTier joins the groups that a tier connects, and gives each such set a parent.
func (f *forest) joinTier(tier []*device) {
	below := map[*device]int{} // each group that may be joined, and its top
	reach := make([]map[*device]bool, len(tier))
	for i, d := range tier {
		reach[i] = map[*device]bool{}
		for peer := range d.cables {
			if peer.distance == d.distance-1 {
				group := peer.group()
				reach[i][group], below[group] = true, group.top
			}
		}
	}
	for _, cable := range f.sideways {
		for _, end := range cable {
			below[end.group()] = end.group().top
		}
	}

	for i, d := range tier {
		for group := range reach[i] {
			join(d, group)
		}
	}
	f.joinSideways(tier)

	children := map[*device][]int{}
	for group, top := range below {
		children[group.group()] = append(children[group.group()], top)
	}
	members := map[*device][]*device{}
	for i, d := range tier {
		switch {
		case len(reach[i]) > 1:
			members[d.group()] = append(members[d.group()], d)
		case d.distance > 1:
			f.idle = append(f.idle, d.String())
		}
	}
	for _, group := range slices.SortedFunc(maps.Keys(children), byID) {
		group.top = f.adopt(children[group], members[group])
	}
}

// joinSideways lets a group with no uplink follow its neighbour. Between groups that both
// have uplinks a cable waits, so that a stray one does not fuse two pods.
func (f *forest) joinSideways(tier []*device) {
	uplinked := map[*device]bool{}
	for _, d := range tier {
		uplinked[d.group()] = true
	}
	f.sideways = slices.DeleteFunc(f.sideways, func(cable [2]*device) bool {
		a, b := cable[0].group(), cable[1].group()
		if a != b && uplinked[a] && uplinked[b] {
			return false
		}
		uplinked[join(a, b)] = uplinked[a] || uplinked[b]
		return true
	})
}

// adopt returns the switch that tops some children: the only one, or a new parent of them all.
func (f *forest) adopt(children []int, members []*device) int {
	if len(children) == 1 {
		return children[0]
	}
	if members == nil {
		// They are cabled to each other, with no switch above.
		members = []*device{f.wiring.device(unused(f.switches[slices.Min(children)].ID+"-peers", f.wiring.switches))}
	}
	parent := f.add(members)
	for _, child := range children {
		f.switches[child].Parent = f.switches[parent].ID
	}
	return parent
}

// checkUplinks compares the switches of a tier that have come under one parent.
func (f *forest) checkUplinks(tier []*device) {
	uplinks := map[*device]int{}
	counts := map[*device][]int{}
	for _, d := range tier {
		for peer, cables := range d.cables {
			if peer.distance > d.distance && !d.invented {
				uplinks[d] += cables
			}
		}
		if !d.invented {
			counts[d.group()] = append(counts[d.group()], uplinks[d])
		}
	}
	expected := map[*device]int{}
	for group, siblings := range counts {
		expected[group] = usual(siblings)
	}
	for d, count := range uplinks {
		if count < expected[d.group()] {
			f.short = append(f.short, fmt.Sprintf("%s has %d of %d", d, count, expected[d.group()]))
		}
	}
}
