package engine

import (
	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// Counting comes before placing: a domain with too little room is refused
// without trying a pod. A count may be too high, since it leaves out ports and
// affinity and is not lowered as pods are seated, but is never too low.

// demand measures some pods in the kind that takes most of their room.
type demand struct {
	pod    *pod
	least  int // how many are of that kind
	likely int // how many of that kind would take as much as all of them do
}

func demandOf(pods []*pod) demand {
	counts := map[*shape]int{}
	var all model.Amounts
	for run := range alike(pods) {
		counts[run[0].shape] += len(run)
		all = all.Plus(run[0].charge.Times(len(run)))
	}
	r := model.CPU
	if all[model.GPU] > 0 {
		r = model.GPU
	}
	var d demand
	for run := range alike(pods) {
		if p, n := run[0], counts[run[0].shape]; d.pod == nil || p.charge[r]*int64(n) > d.pod.charge[r]*int64(d.least) {
			d = demand{p, n, n}
		}
	}
	if each := d.pod.charge[r]; each > 0 {
		d.likely = int((all[r] + each - 1) / each)
	}
	return d
}

type roomKey struct {
	topology *topology
	shape    *shape
}

// roomIn returns how many pods of a kind each domain has room for, by serial, as first counted by this placer.
func (pl *placer) roomIn(t *topology, p *pod) []int {
	k := roomKey{t, p.shape}
	if pl.rooms[k] == nil {
		if pl.rooms == nil {
			pl.rooms = map[roomKey][]int{}
		}
		pl.rooms[k] = pl.countRoom(t, t.nodes, p, nil)
	}
	return pl.rooms[k]
}

func (pl *placer) countRoom(t *topology, nodes []*node, p *pod, within bitset.Set) []int {
	room, allowed := make([]int, t.domains), pl.filterOf(p).allowed
	for _, n := range nodes {
		if n.pool != pl.pool || !n.usable() || !allowed.Has(n.index) || within != nil && !within.Has(n.index) {
			continue
		}
		if count := pl.roomOn(n, p.shape); count > 0 {
			for d := t.leafOf[n.index]; d != nil; d = d.parent {
				room[d.serial] += count
			}
		}
	}
	return room
}

// usedUp reports whether the pods seated since the count have left the domain too
// little. The tightest domains come first, so each subgroup meets those of all before it.
func (pl *placer) usedUp(d *domain, want demand) bool {
	if pl.search != nil || len(pl.trial.seats) == 0 {
		return false
	}
	lacking := want.least
	for _, n := range d.nodes() {
		if n.pool == pl.pool {
			if lacking -= max(0, pl.roomOn(n, want.pod.shape)); lacking <= 0 {
				return false
			}
		}
	}
	return true
}

// roomOn counts in free room and, if there may be evictions, in the room of every pod that is exposed to them.
func (pl *placer) roomOn(n *node, s *shape) int {
	if pl.search == nil {
		count := n.Slots
		for _, v := range pl.views {
			count = min(count, n.Slots-n.loads[v].slots, roomFor(s, n.Size.Amounts.Minus(n.loads[v].amounts)), n.fractionRoom(s, v))
		}
		return count
	}
	free := n.Size.Amounts
	for _, p := range n.pods {
		if p.state != leaving && p.Reserves == "" && !pl.search.exposed(p.group) {
			if free = free.Minus(p.shape.Amounts); !s.Amounts.Within(free, s.Amounts) {
				return 0
			}
		}
	}
	return min(n.Slots, roomFor(s, free), n.fractionsIn(s, free[model.GPU]))
}

// plenty is a count that nothing needs more than, and that can be summed over all nodes.
const plenty = 1 << 30

// roomFor returns how many pods of the shape the amounts would hold.
func roomFor(s *shape, free model.Amounts) int {
	n := int64(plenty)
	for _, r := range model.Resources {
		if s.Amounts[r] > 0 {
			n = min(n, max(0, free[r])/s.Amounts[r])
		}
	}
	return int(n)
}
