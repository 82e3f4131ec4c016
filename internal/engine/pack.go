package engine

import (
	"allot.sh/allot/internal/engine/packing"
	"allot.sh/allot/internal/model"
)

// BinPack gives a pod the place where it takes the least from what the mix
// (mix.go) could still use. Where nothing is at risk of being stranded, every
// place costs the same, and the node with the least free wins, as on the ladder.

const (
	// breakCost is what it costs to go on a node whose GPUs are all free, for each
	// beyond one. It keeps nodes whole for gangs, whether or not any has been seen.
	breakCost = model.OneGPU / 100
	// grain is the least difference in loss that counts, so that rounding breaks no tie.
	grain = model.OneGPU / 1000
)

// harm is what one place for a pod costs. The fields are in order of weight.
type harm struct {
	opens bool  // a fraction takes a whole GPU
	loss  int64 // in grains
	gap   int64 // that a fraction goes into
	free  int64 // of the node: GPUs, or CPU for a pod that asks for none
	index int
}

func (h *harm) less(other *harm) bool {
	switch {
	case h.opens != other.opens:
		return other.opens
	case h.loss != other.loss:
		return h.loss < other.loss
	case h.gap != other.gap:
		return h.gap < other.gap
	case h.free != other.free:
		return h.free < other.free
	}
	return h.index < other.index
}

// packs reports whether the mix has a say in the shape's node. Asking the
// inventory is too costly to be done for more nodes than the ladder does.
func (p *pool) packs(s *shape) bool {
	strategy := p.settings.CPUStrategy
	if s.asksGPU() {
		strategy = p.settings.GPUStrategy
	}
	return strategy == model.BinPack && !s.stocked && s.fraction.Devices <= 1
}

// pack returns the GPU node, of those that the pod likes most, on which it does the least harm, or nil.
func (pl *placer) pack(p *pod) (best *node) {
	pl.pool.weigh(p.shape)
	s, f := p.shape, pl.filterOf(p)
	var least harm
	for _, shelf := range pl.pool.peers.shelves[shelfFor(max(s.Amounts[model.GPU], s.fraction.Share-model.OneGPU/packing.Steps)):] {
		for _, set := range shelf {
			if !s.Amounts.Within(set.free, s.Amounts) {
				continue
			}
			gap, found := set.bestGap(s)
			if !found {
				continue
			}
			// No node of the set does better than this.
			bound := set.harm(s, gap)
			for _, i := range set.nodes {
				if bound.index = i; best != nil && !bound.less(&least) {
					break
				}
				if n := pl.index[i]; f.allowed.Has(i) && f.liking(i) == f.bestLiking && n.fits(p, pl.views) {
					if h := n.harm(s, pl.views); best == nil || h.less(&least) {
						best, least = n, h
					}
				}
			}
		}
	}
	return best
}

// harmless reports whether a pod without GPUs strands none on the node.
func (p *pool) harmless(s *shape, n *node) bool {
	if n.Size.Amounts[model.GPU] == 0 {
		return true
	}
	p.weigh(s)
	return n.peers.harm(s, 0).loss == 0
}

// weigh readies the peers and the scales for judging the shape.
func (p *pool) weigh(s *shape) {
	p.sortPeers()
	for _, scale := range p.mix.scales {
		scale.need = scale.Need(s.Amounts[model.GPU], s.Amounts[model.CPU], s.Amounts[model.Memory])
		scale.portion = scale.Step(scale.sample.portion(s))
	}
}

// bestGap returns the gap that a fraction would take on these nodes; a whole GPU is a gap of all the steps.
func (set *peers) bestGap(s *shape) (best int64, found bool) {
	if s.fraction.Devices == 0 {
		return 0, true
	}
	var least int64
	for _, gap := range set.gaps {
		if gap.steps >= set.scale.portion && gap.mode == s.fraction.Mode {
			if taken := set.scale.Taken(gap.steps, set.scale.portion); !found || taken < least {
				best, least, found = gap.steps, taken, true
			}
		}
	}
	if !found {
		return packing.Steps, set.free[model.GPU] >= model.OneGPU
	}
	return best, true
}

// harm judges the shape on these nodes, with its fraction, if it has one, in the gap.
func (set *peers) harm(s *shape, gap int64) harm {
	need, h := set.scale.need, harm{opens: gap == packing.Steps, gap: gap, free: set.free[model.CPU]}
	if s.fraction.Devices > 0 {
		need.GPU += set.scale.Taken(gap, set.scale.portion)
	}
	loss := set.stock.Loss(need) + need.GPU*set.scarcity/1000 + max(set.unbroken/model.OneGPU-1, 0)*breakCost
	if s.asksGPU() {
		h.free = set.free[model.GPU]
	}
	h.loss = (loss + grain/2) / grain
	return h
}

// harm judges a shape that fits the node, on the device that it would be given.
func (n *node) harm(s *shape, views []view) harm {
	var gap int64
	if s.fraction.Devices > 0 {
		var buffer [2]*device
		gap = packing.Steps
		if chosen, _ := n.chooseDevices(buffer[:0], s, views); chosen[0] != nil {
			gap = n.peers.scale.Step(n.leftOn(chosen[0], later))
		}
	}
	h := n.peers.harm(s, gap)
	h.index = n.index
	return h
}

// deviceCost ranks putting a portion on a device that has so much left; lower is better.
func (n *node) deviceCost(left, portion int64) int64 {
	switch size := n.deviceSize(); {
	case n.pool.settings.GPUStrategy == model.Spread:
		return size - left
	case left == size:
		return 2 * model.OneGPU // more than can be taken from a shared one
	}
	scale := n.pool.mix.scaleFor(n)
	return scale.Taken(scale.Step(left), scale.Step(portion))
}
