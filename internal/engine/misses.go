package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/model"
)

// nearestMisses is how many nodes or domains a verdict gives numbers for.
const nearestMisses = 3

// whyNoPlace says why the step does not fit on the nodes, in its domains, or both; or nothing if it does.
func (e *Engine) whyNoPlace(g *group, s *step, in *pool, d detail) (reasons []model.Reason) {
	pl := placer{Engine: e, pool: in, views: laterOnly}
	culprit := pl.place(s.pods, s.within)
	e.trial.undo(mark{})
	if culprit != nil {
		reasons = append(reasons, e.whyNoRoom(&pl, s, culprit, d))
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
		reasons = append(reasons, e.whyNoRoom(&pl, s, culprit, d))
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

// whyNoRoom says why no node takes the culprit, with the pods before it seated.
func (e *Engine) whyNoRoom(pl *placer, s *step, culprit *pod, d detail) model.Reason {
	if misses := e.tooLarge(culprit, pl.pool); len(misses) > 0 {
		return model.Reason{Code: model.TooLarge, Final: true, Size: culprit.shape.Size, Misses: misses, Shape: culprit.shape.serial}
	}
	if d == brief {
		return model.Reason{Code: model.NoRoom}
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

	r.Causes, r.Misses = e.survey(pl.pool, s, culprit)
	return r
}

// couldFitRun reports whether some nodes of a pool, all empty, have room for so many pods like this one.
func (e *Engine) couldFitRun(p *pod, count int, nodes []*node, in *pool) bool {
	allowed := e.filterOf(p).allowed
	for _, n := range nodes {
		if count <= 0 {
			break
		}
		if n.pool == in && allowed.Has(n.index) && n.largeEnough(p.shape) {
			count -= min(n.Slots, roomFor(p.shape, n.Size.Amounts), n.fractionsIn(p.shape, n.Size.Amounts[model.GPU]))
		}
	}
	return count <= 0
}

// tooLarge lists the resources of which even the pool's largest node has too little.
func (e *Engine) tooLarge(p *pod, in *pool) []model.Miss {
	if e.couldFit(p, in) {
		return nil
	}
	s := p.shape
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
	return largest.misses(s, &load{})
}
