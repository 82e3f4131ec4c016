package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/engine/packing"
	"allot.sh/allot/internal/model"
)

// peers is the usable GPU nodes of a pool that have the same room left in the
// later view. Packing judges each such set once, however many nodes it has.
type peers struct {
	free     model.Amounts
	gaps     []gap // rising
	stock    packing.Stock
	scale    *scale
	scarcity int64
	unbroken int64 // its GPUs, if none is taken
	nodes    []int // indexes, rising

	suitors     int64
	key         string
	shelf, slot int // its place in peerage.shelves
}

// gap is what is left on a shared GPU, for fractions in its mode.
type gap struct {
	steps int64 // of the scale
	mode  string
}

// peerage sorts a pool's nodes into peers, lazily.
type peerage struct {
	byKey map[string]*peers
	// shelves lets a pod skip the peers whose largest free piece is too small.
	shelves  [shelfCount][]*peers
	unsorted []*node // whose load has changed
	key      key
	gaps     []gap
}

// There is a shelf for each tenth of a GPU, and then one for each whole GPU up to eight.
const shelfCount = 10 + 8

func shelfFor(gpu int64) int {
	if gpu < model.OneGPU {
		return int(max(gpu, 0) * 10 / model.OneGPU)
	}
	return int(min(9+gpu/model.OneGPU, shelfCount-1))
}

func (p *pool) unsort(n *node) {
	if !n.unsorted {
		n.unsorted, p.peers.unsorted = true, append(p.peers.unsorted, n)
	}
}

// forgetPeers has all nodes sorted afresh.
func (p *pool) forgetPeers() {
	p.peers = peerage{}
	for _, n := range p.nodes {
		if n.peers, n.unsorted = nil, false; n.usable() && n.Size.Amounts[model.GPU] > 0 {
			p.unsort(n)
		}
	}
}

// sortPeers brings the peers up to date with the nodes' loads.
func (p *pool) sortPeers() {
	p.refreshLadders()
	for _, n := range p.peers.unsorted {
		n.unsorted = false
		if set := p.peersFor(n); set != n.peers {
			p.peers.leave(n)
			i, _ := slices.BinarySearch(set.nodes, n.index)
			n.peers, set.nodes = set, slices.Insert(set.nodes, i, n.index)
		}
	}
	p.peers.unsorted = p.peers.unsorted[:0]
}

// peersFor returns the set in which the node belongs, which may be new and empty.
func (p *pool) peersFor(n *node) *peers {
	all, scale := &p.peers, p.mix.scaleFor(n)
	free, suitors, unbroken := n.free(), p.mix.suitors(n), int64(0)
	if n.loads[later].amounts[model.GPU] == 0 {
		unbroken = free[model.GPU]
	}
	all.gaps = all.gaps[:0]
	for _, d := range n.devices {
		if left := n.leftOn(d, later); d.loads[later].users > 0 && !d.closed && left > 0 {
			all.gaps = append(all.gaps, gap{scale.Step(left), d.loads[later].mode()})
		}
	}
	slices.SortFunc(all.gaps, func(a, b gap) int { return cmp.Or(cmp.Compare(a.steps, b.steps), cmp.Compare(a.mode, b.mode)) })
	all.key = all.key[:0].number(free[model.CPU]).number(free[model.Memory]).number(free[model.GPU]).number(unbroken).number(n.GPUMiB).number(suitors)
	for _, gap := range all.gaps {
		all.key = all.key.number(gap.steps).text(gap.mode)
	}
	if set := all.byKey[string(all.key)]; set != nil {
		return set
	}

	set := &peers{free: free, gaps: slices.Clone(all.gaps), scale: scale, unbroken: unbroken, suitors: suitors, key: string(all.key)}
	p.mix.appraise(set)
	if set.shelf = shelfFor(free[model.GPU]); len(set.gaps) > 0 {
		set.shelf = max(set.shelf, shelfFor(set.gaps[len(set.gaps)-1].steps*model.OneGPU/packing.Steps))
	}
	if all.byKey == nil {
		all.byKey = map[string]*peers{}
	}
	all.byKey[set.key], set.slot, all.shelves[set.shelf] = set, len(all.shelves[set.shelf]), append(all.shelves[set.shelf], set)
	return set
}

// leave takes the node from its peers, and forgets them if it was the last.
func (all *peerage) leave(n *node) {
	set := n.peers
	if set == nil {
		return
	}
	if i, _ := slices.BinarySearch(set.nodes, n.index); i == 0 {
		set.nodes = set.nodes[1:] // the first is the one that is chosen
	} else {
		set.nodes = slices.Delete(set.nodes, i, i+1)
	}
	if len(set.nodes) == 0 {
		shelf := all.shelves[set.shelf]
		last := len(shelf) - 1
		shelf[set.slot], shelf[last].slot = shelf[last], set.slot
		shelf[last], all.shelves[set.shelf] = nil, shelf[:last]
		delete(all.byKey, set.key)
	}
}

// appraise works out what the peers' room is worth to the mix.
func (m *mix) appraise(set *peers) {
	set.scale, set.scarcity = m.scaleFor(set.scale.sample), m.scarcity(set.suitors)
	gpu := max(set.free[model.GPU], 0)
	for _, gap := range set.gaps {
		gpu += set.scale.Usable(gap.steps)
	}
	set.stock = set.scale.Stock(gpu, set.free[model.CPU], set.free[model.Memory])
}
