package engine

import (
	"cmp"
	"maps"
	"slices"

	"allot.sh/allot/internal/model"
)

// nearestMisses is how many nodes or domains a verdict gives numbers for.
const nearestMisses = 3

// whyNoPlace says why the step does not fit on the nodes, in its domains, or both; or nothing if it does.
func (e *Engine) whyNoPlace(g *group, s *step, in *pool) (reasons []model.Reason) {
	pl := placer{Engine: e, pool: in, views: laterOnly}
	culprit := pl.place(s.pods, s.within)
	e.trial.undo(mark{})
	if culprit != nil {
		reasons = append(reasons, e.whyNoRoom(&pl, s, culprit))
	}
	if !g.root.located || (culprit != nil && reasons[0].Code == model.TooLarge) {
		return reasons
	}

	fitsAnywhere := culprit == nil
	culprit = pl.placeStep(g, s)
	e.trial.undo(mark{})
	switch {
	case culprit == nil:
	case pl.unplaced != nil && (fitsAnywhere || pl.unplaced.locality.required > 0):
		reasons = append(reasons, pl.whyNoDomain(pl.unplaced, s))
	case fitsAnywhere: // every part found a domain, and that left no room for the other pods
		reasons = append(reasons, e.whyNoRoom(&pl, s, culprit))
	}
	return reasons
}

// whyNoDomain gives the room in the roomiest domains that a part could use.
func (pl *placer) whyNoDomain(x *part, s *step) model.Reason {
	want := demandOf(slices.DeleteFunc(slices.Clone(s.pods), func(p *pod) bool { return !x.contains(p.part) }))
	l, t := x.locality, pl.current(x.locality.topology)
	r := model.Reason{Code: model.NoDomain, Subgroup: x.name, Topology: t.Name, Need: want.least}
	if l.required > 0 {
		r.Level = t.Levels[l.required-1].Label
	}
	domains, room := slices.Clone(t.levels[l.required]), pl.roomIn(t, want.pod)
	if anchor := x.anchor(t); anchor != nil {
		domains = []*domain{t.domainOf(anchor, l.required)}
	}
	domains = slices.DeleteFunc(domains, func(d *domain) bool {
		return !slices.ContainsFunc(d.nodes(), func(n *node) bool { return n.pool == pl.pool })
	})
	r.Final = !slices.ContainsFunc(domains, func(d *domain) bool { return pl.couldFitRun(want.pod, want.least, d.nodes(), pl.pool) })
	slices.SortStableFunc(domains, func(a, b *domain) int { return cmp.Compare(room[b.serial], room[a.serial]) })
	for _, d := range domains[:min(len(domains), nearestMisses)] {
		r.Domains = append(r.Domains, model.DomainRoom{Name: d.name(), Pods: room[d.serial]})
	}
	return r
}

// whyNoRoom asks every node why it refuses the culprit, with the pods before it seated.
func (e *Engine) whyNoRoom(pl *placer, s *step, culprit *pod) model.Reason {
	if misses := tooLarge(culprit.shape, pl.pool); len(misses) > 0 {
		return model.Reason{Code: model.TooLarge, Final: true, Size: culprit.shape.Size, Misses: misses, Shape: culprit.shape.serial}
	}
	defer e.trial.undo(mark{})
	for _, p := range slices.SortedStableFunc(slices.Values(s.pods), pl.hardestFirst) {
		n := pl.best(p, s.within)
		if n == nil {
			break
		}
		e.trial.seat(seat{pod: p, node: n, views: laterOnly})
	}
	r := model.Reason{Code: model.NoRoom, Need: len(s.pods), Have: min(len(e.trial.seats), len(s.pods)-1), Shape: culprit.shape.serial}
	for run := range alike(s.pods) {
		r.Final = r.Final || !e.couldFitRun(run[0], len(run), pl.pool.nodes, pl.pool)
	}

	counts := map[model.Cause]int{}
	var nearest [][]model.Miss
	var misses []model.Miss
	for _, n := range pl.pool.nodes {
		if cause := n.refusal(culprit); cause.Kind != model.NoCause {
			counts[cause]++
			continue
		}
		misses = n.appendMisses(misses[:0], culprit.shape, &n.loads[later])
		if len(misses) == 0 {
			if cause := n.lastRefusal(culprit, s); cause.Kind != model.NoCause {
				counts[cause]++
			}
			continue
		}
		for _, m := range misses {
			counts[m.Cause]++
		}
		if i, _ := slices.BinarySearchFunc(nearest, misses, compareMisses); i < nearestMisses {
			nearest = slices.Insert(nearest, i, slices.Clone(misses))
			nearest = nearest[:min(len(nearest), nearestMisses)]
		}
	}
	r.Misses = slices.Concat(nearest...)
	for _, c := range slices.SortedFunc(maps.Keys(counts), func(a, b model.Cause) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	}) {
		c.Nodes = counts[c]
		r.Causes = append(r.Causes, c)
	}
	return r
}

// couldFitRun reports whether some nodes of a pool, all empty, have room for so many pods like this one.
func (e *Engine) couldFitRun(p *pod, count int, nodes []*node, in *pool) bool {
	allowed := e.filterOf(p).allowed
	for _, n := range nodes {
		if count > 0 && n.pool == in && allowed.Has(n.index) && n.largeEnough(p.shape) {
			count -= min(n.Slots, roomFor(p.shape, n.Size.Amounts), n.fractionsIn(p.shape, n.Size.Amounts[model.GPU]))
		}
	}
	return count <= 0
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
func (n *node) refusal(p *pod) model.Cause {
	f := p.shape.filter
	switch taint := f.BarredBy(n.Taints); {
	case n.Unusable != "":
		return model.Cause{Kind: model.Unusable, Name: n.Unusable}
	case taint != nil && taint.Key == model.CordonTaint:
		return model.Cause{Kind: model.Unusable, Name: model.CordonedCause}
	case taint != nil:
		return model.Cause{Kind: model.Tainted, Name: taint.Key + ": " + taint.Value, Key: taint.Key}
	case !f.Selects(&n.Node):
		return model.Cause{Kind: model.NotSelected}
	case !f.Reaches(&n.Node):
		return model.Cause{Kind: model.OutOfReach}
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

// compareMisses puts first the node that lacks the smallest part of the request.
func compareMisses(a, b []model.Miss) int {
	gap := func(misses []model.Miss) (sum float64) {
		for _, m := range misses {
			sum += float64(m.Used+m.Requested-m.Capacity) / float64(m.Requested)
		}
		return sum
	}
	return cmp.Or(cmp.Compare(gap(a), gap(b)), cmp.Compare(a[0].Node, b[0].Node))
}

// tooLarge lists the resources of which even the pool's largest node has too little.
func tooLarge(s *shape, in *pool) []model.Miss {
	largest := node{Node: model.Node{Slots: 1, Size: model.Size{Named: slices.Clone(s.Named)}}}
	for i := range largest.Size.Named {
		largest.Size.Named[i].Amount = 0
	}
	for _, n := range in.nodes {
		for _, r := range model.Resources {
			largest.Size.Amounts[r] = max(largest.Size.Amounts[r], n.Size.Amounts[r])
		}
		for i, named := range largest.Size.Named {
			largest.Size.Named[i].Amount = max(named.Amount, amountOf(n.Size.Named, named.Name))
		}
	}
	return largest.appendMisses(nil, s, &load{})
}
