package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/model"
)

// survey asks every node of the pool why it refuses one of a step's pods. It returns
// how many give each cause, and what the nodes that come nearest lack.
func (e *Engine) survey(in *pool, s *step, p *pod) ([]model.Cause, []model.Miss) {
	var counts causeCounts
	var nearest [][]model.Miss
	var misses []model.Miss
	var widestGap float64 // of the nearest
	f := e.filterOf(p)
	for _, n := range in.nodes {
		if cause := n.refusal(p, f); cause.Kind != model.NoCause {
			counts.add(&cause)
			continue
		}
		misses = n.appendMisses(misses[:0], p.shape, &n.loads[later])
		if len(misses) == 0 {
			if cause := n.lastRefusal(p, s); cause.Kind != model.NoCause {
				counts.add(&cause)
			}
			continue
		}
		for i := range misses {
			counts.add(&misses[i].Cause)
		}
		if len(nearest) < nearestMisses || gapOf(misses) < widestGap {
			nearest = append(nearest, slices.Clone(misses))
			slices.SortStableFunc(nearest, func(a, b []model.Miss) int { return cmp.Compare(gapOf(a), gapOf(b)) })
			nearest = nearest[:min(len(nearest), nearestMisses)]
			widestGap = gapOf(nearest[len(nearest)-1])
		}
	}
	return counts.inOrder(), slices.Concat(nearest...)
}

// causeCounts counts nodes by cause. There are few causes without a name, and no bound on those with one.
type causeCounts struct {
	unnamed []model.Cause
	named   map[model.Cause]int
}

func (c *causeCounts) add(cause *model.Cause) {
	if cause.Name != "" {
		if c.named == nil {
			c.named = map[model.Cause]int{}
		}
		c.named[*cause]++
		return
	}
	for i := range c.unnamed {
		if known := &c.unnamed[i]; known.Kind == cause.Kind && known.Resource == cause.Resource {
			known.Nodes++
			return
		}
	}
	c.unnamed = append(c.unnamed, model.Cause{Kind: cause.Kind, Resource: cause.Resource, Nodes: 1})
}

func (c *causeCounts) inOrder() []model.Cause {
	causes := c.unnamed
	for cause, nodes := range c.named {
		cause.Nodes = nodes
		causes = append(causes, cause)
	}
	slices.SortFunc(causes, func(a, b model.Cause) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	})
	return causes
}

// lastRefusal returns why a node that has the resources for the pod is still wrong for it.
func (n *node) lastRefusal(p *pod, s *step) model.Cause {
	switch {
	case s.within != nil && !s.within.Has(n.index):
		return model.Cause{Kind: model.TooCostly}
	case p.shape.fraction.Devices > 0 && !n.hasDevices(p.shape, laterOnly):
		return model.Cause{Kind: model.LacksDevice}
	case p.shape.stocked:
		if refusal := n.outOfStock(p, laterOnly); refusal != "" {
			return model.Cause{Kind: model.OutOfStock, Name: refusal}
		}
	}
	return model.Cause{}
}

// refusal returns why the node is wrong for the pod, unless that is only for want of resources.
func (n *node) refusal(p *pod, f *filter) model.Cause {
	switch {
	case !f.allowed.Has(n.index):
		return n.refusalBy(f)
	case n.Unusable != "":
		return model.Cause{Kind: model.Unusable, Name: n.Unusable}
	case p.shape.fraction.Devices > 0 && n.Size.Amounts[model.GPU] == 0 && n.OtherGPUs == 0:
		return model.Cause{Kind: model.LacksResource, Resource: model.GPU}
	case p.shape.fraction.Devices > 0 && !n.Sharing:
		return model.Cause{Kind: model.NotSharing}
	case p.shape.fraction.MiB > 0 && n.GPUMiB == 0:
		return model.Cause{Kind: model.UnknownGPUSize}
	case portsClash(p.shape.ports, n.loads[later].ports):
		return model.Cause{Kind: model.PortTaken}
	}
	return model.Cause{Kind: n.unwelcome(p, later)}
}

// refusalBy returns why a filter does not allow the node. What happens to a node that the pod does not select is no news to it.
func (n *node) refusalBy(f *filter) model.Cause {
	switch taint := f.BarredBy(n.Taints); {
	case taint == nil && len(f.Reach) == 0, !f.Selects(&n.Node):
		return model.Cause{Kind: model.NotSelected}
	case n.Unusable != "":
		return model.Cause{Kind: model.Unusable, Name: n.Unusable}
	case taint == nil:
		return model.Cause{Kind: model.OutOfReach}
	case taint.Key == model.CordonTaint:
		return model.Cause{Kind: model.Unusable, Name: model.CordonedCause}
	default:
		return model.Cause{Kind: model.Tainted, Name: taint.Key + ": " + taint.Value, Key: taint.Key}
	}
}

// appendMisses lists the resources of which the node has too little for the shape, under the load.
func (n *node) appendMisses(to []model.Miss, s *shape, l *load) []model.Miss {
	first := len(to)
	check := func(c model.Cause, requested, used, capacity int64) {
		if requested > 0 && used+requested > capacity {
			to = append(to, model.Miss{Node: n.Name, Cause: c, Requested: requested, Used: used, Capacity: capacity})
		}
	}
	for _, r := range [...]model.Resource{model.GPU, model.CPU, model.Memory} {
		check(model.Cause{Kind: model.LacksResource, Resource: r}, s.Amounts[r], l.amounts[r], n.Size.Amounts[r])
	}
	lacksGPUs := len(to) > first && to[first].Cause.Resource == model.GPU
	for _, named := range s.Named {
		if !named.IsGPU || !lacksGPUs {
			check(model.Cause{Kind: model.LacksNamed, Name: named.Name}, named.Amount, amountOf(l.named, named.Name), amountOf(n.Size.Named, named.Name))
		}
	}
	check(model.Cause{Kind: model.LacksSlot}, 1, int64(l.slots), int64(n.Slots))
	return to
}

// gapOf adds up the parts of a request that a node lacks.
func gapOf(misses []model.Miss) (sum float64) {
	for i := range misses {
		m := &misses[i]
		sum += float64(m.Used+m.Requested-m.Capacity) / float64(m.Requested)
	}
	return sum
}
