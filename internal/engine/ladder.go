package engine

import (
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// ladder keeps nodes in the order in which a strategy prefers them, so that
// choosing a node means taking the first that fits and not scoring them all.
// Nodes on a lower rung come first, and within a rung the order is by name.
type ladder struct {
	resource model.Resource
	strategy model.Strategy
	size     int // of the bitsets
	rungs    []bitset.Set
	counts   []int
}

// rung is where a node stands on a ladder.
type rung struct {
	height int
	on     bool
}

// spreadRungs is how finely Spread tells the free parts of nodes apart.
const spreadRungs = 64

// exactRungs is how many GPUs or cores BinPack tells apart one by one.
const exactRungs = 32

// packHeight rises with the free amount: by one for each of the first GPUs or cores, and more slowly from there.
func (l *ladder) packHeight(free int64) int {
	whole := max(free, 0) / 1000
	if l.resource == model.GPU {
		whole = max(free, 0) / model.OneGPU
	}
	if whole > exactRungs {
		whole = exactRungs + min((whole-exactRungs)/4, 128)
	}
	return int(whole)
}

// skim returns at most so many nodes from the top of a ladder of GPUs, and no less than the GPUs that any other has free.
func (l *ladder) skim(most int) (indexes []int, mostFree int64) {
	if l.strategy == model.Spread {
		return nil, model.MaxAmount
	}
	top := len(l.counts) - 1
	for ; top > 0 && len(indexes)+l.counts[top] <= most; top-- {
		if l.counts[top] > 0 {
			indexes = slices.AppendSeq(indexes, l.rungs[top].All())
		}
	}
	if top >= exactRungs {
		return indexes, model.MaxAmount
	}
	return indexes, int64(top+1)*model.OneGPU - 1
}

// lowest returns the first rung that can have a node with room for the shape.
func (l *ladder) lowest(s *shape) int {
	if l.strategy == model.Spread {
		return 0
	}
	return l.packHeight(s.Amounts[l.resource])
}

func (l *ladder) put(n *node, at *rung) {
	free, total := max(0, n.free()[l.resource]), n.Size.Amounts[l.resource]
	height := l.packHeight(free)
	if l.strategy == model.Spread {
		height = int(spreadRungs * (total - free) / max(total, 1))
	}
	if at.on {
		if at.height == height {
			return
		}
		l.rungs[at.height].Remove(n.index)
		l.counts[at.height]--
	}
	for len(l.rungs) <= height {
		l.rungs, l.counts = append(l.rungs, bitset.New(l.size)), append(l.counts, 0)
	}
	l.rungs[height].Add(n.index)
	l.counts[height]++
	*at = rung{height, true}
}

// climb calls visit with each allowed node that may have room for the shape,
// best first, until it returns false. It reports whether it reached the top.
func (l *ladder) climb(s *shape, allowed bitset.Set, visit func(index int) bool) bool {
	for height := l.lowest(s); height < len(l.rungs); height++ {
		if l.counts[height] == 0 {
			continue
		}
		nodes := l.rungs[height]
		for i := nodes.NextIn(allowed, 0); i >= 0; i = nodes.NextIn(allowed, i+1) {
			if !visit(i) {
				return false
			}
		}
	}
	return true
}
