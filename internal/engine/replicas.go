package engine

import (
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// A time-sliced node offers each GPU several times. A replica is placed as a whole
// GPU is, and costs its part of one. A waiting pod is charged in full, since it may
// get real GPUs. To be placed, its step is priced for each number of replicas in turn.

func (n *node) timeSliced() bool { return n.Replicas > 1 }

// discounted returns what a shape's full charge comes to on the node.
func (n *node) discounted(charge model.Amounts, s *shape) model.Amounts {
	charge[model.GPU] += n.Cost(s.Amounts[model.GPU]) - s.Amounts[model.GPU]
	return charge
}

// discounts reports whether the step could cost less in the pool than it does while it waits.
func (p *pool) discounts(s *step) bool { return p.timeSliced && s.gpus > 0 }

// pricedByReplicas returns the prices of one step on nodes with each number of replicas or more.
func (e *Engine) pricedByReplicas(prices []step, in *pool) (steps []step) {
	tiers := e.tiersFor(&prices[0], in)
	if len(tiers) == 0 {
		return prices
	}
	for i, tier := range tiers {
		var within bitset.Set // nil for the first, since no dearer node could take the step's GPUs
		if i > 0 {
			within = e.noDearerThan(tier, in)
		}
		for _, variant := range prices {
			variant.within = intersect(variant.within, within)
			for _, p := range variant.pods {
				variant.amounts = tier.discounted(variant.amounts, p.shape)
			}
			steps = append(steps, variant)
		}
	}
	return steps
}

// tiersFor returns one node for each number of replicas on which some of the step's GPUs could be had, the fewest first.
func (e *Engine) tiersFor(s *step, in *pool) (tiers []*node) {
	for run := range alike(s.pods) {
		shape := run[0].shape
		if shape.Amounts[model.GPU] == 0 {
			continue
		}
		allowed := e.filterOf(run[0]).allowed
		for _, n := range in.nodes {
			i, known := slices.BinarySearchFunc(tiers, n, func(a, b *node) int { return int(a.Replicas - b.Replicas) })
			if !known && n.usable() && allowed.Has(n.index) && n.largeEnough(shape) {
				tiers = slices.Insert(tiers, i, n)
			}
		}
	}
	return tiers
}

func (e *Engine) noDearerThan(tier *node, in *pool) bitset.Set {
	nodes := bitset.New(len(e.index))
	for _, n := range in.nodes {
		if n.Replicas >= tier.Replicas || n.Size.Amounts[model.GPU] == 0 {
			nodes.Add(n.index)
		}
	}
	return nodes
}
