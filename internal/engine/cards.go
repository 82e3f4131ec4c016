package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// A fraction that is asked for in MiB costs more of a small GPU than of a large
// one. While it waits it is charged as on the largest. To be placed, its step is
// priced for each size in turn, so that a limit sends it to the GPUs it can afford.

// cards is the nodes of a pool whose shareable GPUs have at least some size.
type cards struct {
	mib   int64
	nodes bitset.Set
}

func (e *Engine) indexCards() {
	e.largestCard = 0
	for _, p := range e.pools {
		for _, n := range p.nodes {
			if i, found := slices.BinarySearchFunc(p.cards, n.GPUMiB, func(c cards, mib int64) int { return cmp.Compare(c.mib, mib) }); !found && n.Sharing && n.GPUMiB > 0 {
				p.cards, e.largestCard = slices.Insert(p.cards, i, cards{mib: n.GPUMiB}), max(e.largestCard, n.GPUMiB)
			}
		}
	}
	for p := range e.byMemory {
		if p.state != absent && p.charge != e.chargeOf(p, p.node) {
			e.setState(p, p.state, p.node)
		}
	}
}

func (e *Engine) chargeOf(p *pod, on *node) model.Amounts {
	if on == nil {
		return p.shape.chargeOn(e.largestCard)
	}
	return on.discounted(p.shape.chargeOn(cmp.Or(on.GPUMiB, e.largestCard)), p.shape)
}

// priced returns the step as it would be charged on each kind of node, from the dearest down.
func (e *Engine) priced(s *step, in *pool) []step {
	steps := e.pricedByMemory(s, in)
	if in.discounts(s) {
		return e.pricedByReplicas(steps, in)
	}
	return steps
}

// pricedByMemory returns the step as it would be charged on each size of GPU, from the smallest up.
func (e *Engine) pricedByMemory(s *step, in *pool) (steps []step) {
	if !s.byMemory || len(in.cards) == 0 {
		return []step{*s}
	}
	for i := range in.cards {
		c, variant := &in.cards[i], *s
		if c.nodes == nil && i > 0 {
			c.nodes = bitset.New(len(e.index))
			for _, n := range in.nodes {
				if n.GPUMiB >= c.mib || !n.Sharing {
					c.nodes.Add(n.index)
				}
			}
		}
		variant.amounts, variant.within = model.Amounts{}, c.nodes
		for _, p := range s.pods {
			variant.amounts = variant.amounts.Plus(p.shape.chargeOn(c.mib))
		}
		steps = append(steps, variant)
	}
	return steps
}
