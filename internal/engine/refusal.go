package engine

import "allot.sh/allot/internal/model"

// This file says why one node refuses a pod, for a survey (survey.go).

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
	case n.Unusable != "":
		return model.Cause{Kind: model.Unusable, Name: n.Unusable}
	case !f.allowed.Has(n.index):
		return n.refusalBy(f)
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

// refusalBy returns why a filter does not allow the node.
func (n *node) refusalBy(f *filter) model.Cause {
	switch taint := f.BarredBy(n.Taints); {
	case taint != nil && taint.Key == model.CordonTaint:
		return model.Cause{Kind: model.Unusable, Name: model.CordonedCause}
	case taint != nil:
		return model.Cause{Kind: model.Tainted, Name: taint.Key + ": " + taint.Value, Key: taint.Key}
	case len(f.Reach) == 0 || !f.Selects(&n.Node):
		return model.Cause{Kind: model.NotSelected}
	}
	return model.Cause{Kind: model.OutOfReach}
}

// lack is a Miss without its names, which is quicker to make.
type lack struct {
	kind                      model.CauseKind
	resource                  model.Resource
	named                     int // which of the shape's, for LacksNamed
	requested, used, capacity int64
}

var gpusFirst = [...]model.Resource{model.GPU, model.CPU, model.Memory}

// appendLacks lists the resources of which the node has too little for the shape, under the load.
func (n *node) appendLacks(to []lack, s *shape, l *load) []lack {
	first := len(to)
	for _, r := range gpusFirst {
		if s.Amounts[r] > 0 && l.amounts[r]+s.Amounts[r] > n.Size.Amounts[r] {
			to = append(to, lack{kind: model.LacksResource, resource: r, requested: s.Amounts[r], used: l.amounts[r], capacity: n.Size.Amounts[r]})
		}
	}
	lacksGPUs := len(to) > first && to[first].resource == model.GPU
	for i, named := range s.Named {
		if named.Amount == 0 || (named.IsGPU && lacksGPUs) {
			continue
		}
		if used, capacity := amountOf(l.named, named.Name), amountOf(n.Size.Named, named.Name); used+named.Amount > capacity {
			to = append(to, lack{kind: model.LacksNamed, named: i, requested: named.Amount, used: used, capacity: capacity})
		}
	}
	if l.slots >= n.Slots {
		to = append(to, lack{kind: model.LacksSlot, requested: 1, used: int64(l.slots), capacity: int64(n.Slots)})
	}
	return to
}

func (l *lack) cause(s *shape) model.Cause {
	if l.kind == model.LacksNamed {
		return model.Cause{Kind: l.kind, Name: s.Named[l.named].Name}
	}
	return model.Cause{Kind: l.kind, Resource: l.resource}
}

// misses is like appendLacks, with the names.
func (n *node) misses(s *shape, l *load) (misses []model.Miss) {
	for _, lack := range n.appendLacks(nil, s, l) {
		misses = append(misses, model.Miss{Node: n.Name, Cause: lack.cause(s), Requested: lack.requested, Used: lack.used, Capacity: lack.capacity})
	}
	return misses
}
