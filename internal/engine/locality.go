package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// A step with topology constraints is placed from the root of its group down.
// Each constrained part counts what fits in every domain, takes the tightest at
// its preferred level, and failing that a wider one, up to its required level.
// Its children then choose within that.

// maxComparing bounds the pods that one part's search visits in further domains
// once it has found one that works, and the whole search ten times as many.
const maxComparing = 50_000

// area is where a part's pods may go.
type area struct {
	nodes  bitset.Set // nil for anywhere
	domain *domain    // the narrowest one around them, if any
}

func (a area) narrowed(d *domain, nodes bitset.Set) area {
	if a.nodes != nil {
		nodes = bitset.Set(nil).Intersect(nodes, a.nodes)
	}
	if a.domain != nil && a.domain.topology == d.topology && a.domain.level > d.level {
		d = a.domain
	}
	return area{nodes, d}
}

// placeStep seats all of a step, or else none and returns a pod that did not fit.
func (pl *placer) placeStep(g *group, s *step) (culprit *pod) {
	if !g.root.located {
		return pl.place(s.pods, s.within)
	}
	return pl.placePart(&g.root, s.pods, area{nodes: s.within})
}

func (pl *placer) placePart(x *part, pods []*pod, in area) (culprit *pod) {
	l := x.locality
	if l == nil {
		return pl.placeChildren(x, pods, in)
	}
	if pl.search != nil && pl.withoutEvictions().placePart(x, pods, in) == nil {
		return nil
	}
	t := pl.current(l.topology)
	scope := t.levels[0][0]
	if in.domain != nil && in.domain.topology == t {
		scope = in.domain
	}
	anchor := x.anchor(t)
	if anchor != nil {
		scope = scope.overlap(t.domainOf(anchor, l.required))
	}

	want := demandOf(pods)
	for level := l.preferred; scope != nil && level >= l.required; level-- {
		try := func(d *domain) *pod {
			if pl.usedUp(d, want) {
				return want.pod
			}
			if level < l.preferred {
				return pl.span(x, pods, in.narrowed(d, d.nodeSet()), d)
			}
			return pl.placeChildren(x, pods, in.narrowed(d, d.nodeSet()))
		}
		if pl.choose(pl.rankDomains(scope.at(level), want, anchor), try) {
			return nil
		}
		if level <= scope.level {
			break // a wider domain has no more of the scope in it
		}
	}
	pl.unplaced = cmp.Or(pl.unplaced, x)
	return want.pod
}

func (pl *placer) withoutEvictions() *placer {
	if pl.free == nil {
		pl.free = &placer{Engine: pl.Engine, pool: pl.pool, views: pl.views}
	}
	return pl.free
}

// anchor returns the node of one of the part's pods that already has its place, which the others must be near.
// One that has left the group's pool counts only if they all have.
func (x *part) anchor(t *topology) (anchor *node) {
	x.eachPod(func(p *pod) bool {
		if !p.state.allocated() || t.domainOf(p.node, 0) == nil {
			return true
		}
		pool := p.group.home.Pool
		if anchor == nil || cmp.Or(compareFlags(p.node.Pool != pool, anchor.Pool != pool), p.node.index-anchor.index) < 0 {
			anchor = p.node
		}
		return true
	})
	return anchor
}

// rankDomains returns the domains that might take the pods: the anchor's, and then the
// tightest first. If there must be evictions, the one that lacks least comes first.
func (pl *placer) rankDomains(all []*domain, want demand, anchor *node) (ranked []*domain) {
	if len(all) == 0 {
		return nil
	}
	t := all[0].topology
	room := pl.roomIn(t, want.pod)
	for _, d := range all {
		if room[d.serial] >= want.least {
			ranked = append(ranked, d)
		}
	}
	order := func(a, b *domain) (order int) {
		// Among equals, the one in the tighter parent leaves the larger domains whole.
		for ; order == 0 && a != b; a, b = a.parent, b.parent {
			order = cmp.Compare(room[a.serial], room[b.serial])
		}
		return order
	}
	if pl.search != nil {
		free := pl.withoutEvictions().roomIn(t, want.pod)
		order = func(a, b *domain) int { return cmp.Compare(free[b.serial], free[a.serial]) }
	}
	var anchored *domain
	if anchor != nil {
		anchored = t.domainOf(anchor, all[0].level)
	}
	slices.SortFunc(ranked, func(a, b *domain) int {
		return cmp.Or(compareFlags(a != anchored, b != anchored), order(a, b), a.first-b.first)
	})
	return ranked
}

// choose seats pods in the first domain in which try works or, if that takes evictions, in the cheapest.
func (pl *placer) choose(domains []*domain, try func(*domain) (culprit *pod)) bool {
	s := pl.search
	if s == nil || len(domains) == 1 {
		return slices.ContainsFunc(domains, func(d *domain) bool { return try(d) == nil })
	}
	var cheapest *domain
	var least cost
	start, visits := pl.trial.mark(), s.visits
	for _, d := range domains {
		if cheapest != nil && (s.visits-visits > maxComparing || s.visits > 10*maxComparing) {
			break
		}
		if try(d) != nil {
			continue
		}
		if c := s.costSince(start); cheapest == nil || c.compare(&least) < 0 {
			cheapest, least = d, c
		}
		pl.trial.undo(start)
	}
	return cheapest != nil && try(cheapest) == nil
}

// span seats pods that fit in no one domain of their preferred level in as few
// as it can, inside a wider one: the roomiest, and for the rest the tightest.
func (pl *placer) span(x *part, pods []*pod, in area, wide *domain) (culprit *pod) {
	want := demandOf(pods)
	room := pl.countRoom(wide.topology, wide.nodes(), want.pod, in.nodes)
	left := slices.DeleteFunc(slices.Clone(wide.at(x.locality.preferred)), func(d *domain) bool { return room[d.serial] == 0 })
	slices.SortStableFunc(left, func(a, b *domain) int { return cmp.Compare(room[b.serial], room[a.serial]) })

	chosen := bitset.New(len(pl.index))
	// The count is of one kind of pod, so it may fall short. Then twice as much is taken.
	for lacking, taken := want.likely, 0; len(left) > 0; lacking = taken {
		for lacking > 0 && len(left) > 0 {
			i := 0
			for j := 1; j < len(left) && room[left[j].serial] >= lacking; j++ {
				if room[left[j].serial] < room[left[i].serial] {
					i = j
				}
			}
			for _, n := range left[i].nodes() {
				chosen.Add(n.index)
			}
			lacking, taken = lacking-room[left[i].serial], taken+room[left[i].serial]
			left = slices.Delete(left, i, i+1)
		}
		if pl.placeChildren(x, pods, in.narrowed(wide, chosen)) == nil {
			return nil
		}
	}
	return pl.placeChildren(x, pods, in) // its other pods may fit where that kind does not
}

// placeChildren seats the pods of each child that has constraints, and then all the others. Those that have begun go first, and then the largest.
func (pl *placer) placeChildren(x *part, pods []*pod, in area) (culprit *pod) {
	type share struct {
		child *part
		pods  []*pod
		gpus  int64
		begun bool // it has pods with places, and so no choice of domain
	}
	var shares []share
	var rest []*pod
	at := map[*part]int{}
	for _, p := range pods {
		child := p.part
		for child != x && child.parent != x {
			child = child.parent
		}
		if child == x || !child.located {
			rest = append(rest, p)
			continue
		}
		if _, seen := at[child]; !seen {
			at[child], shares = len(shares), append(shares, share{child: child, begun: child.total(seated) > 0})
		}
		s := &shares[at[child]]
		s.pods, s.gpus = append(s.pods, p), s.gpus+p.charge[model.GPU]
	}
	slices.SortStableFunc(shares, func(a, b share) int {
		return cmp.Or(compareFlags(b.begun, a.begun), cmp.Compare(b.gpus, a.gpus), a.pods[0].Compare(b.pods[0]))
	})

	start := pl.trial.mark()
	for _, s := range shares {
		if culprit = pl.placePart(s.child, s.pods, in); culprit != nil {
			pl.trial.undo(start)
			return culprit
		}
	}
	if len(rest) == 0 {
		return nil
	}
	first := len(pl.trial.seats)
	if culprit = pl.place(rest, in.nodes); culprit != nil {
		pl.trial.undo(start)
	} else if in.domain != nil {
		inRankOrder(pl.trial.seats[first:], in.domain.topology)
	}
	return culprit
}

// inRankOrder swaps equal pods between their seats, so that neighbours in rank are neighbours in the topology.
func inRankOrder(seats []seat, t *topology) {
	for start, end := 0, 1; start < len(seats); end++ {
		p := seats[start].pod
		if end < len(seats) && seats[end].pod.like(p) && seats[end].pod.part == p.part {
			continue
		}
		if run := seats[start:end]; len(run) > 1 && p.state == waiting && p.shape.fraction.Devices == 0 && !p.shape.stocked {
			nodes := make([]*node, len(run))
			for i := range run {
				nodes[i] = run[i].node
			}
			slices.SortFunc(nodes, func(a, b *node) int { return t.position[a.index] - t.position[b.index] })
			for i := range run {
				run[i].node = nodes[i]
			}
		}
		start = end
	}
}

// keepsTogether reports whether the trial's seats meet every required level, with the pods that have their places.
func (e *Engine) keepsTogether() bool {
	in := map[*part]*domain{}
	for _, s := range e.trial.seats {
		for x := s.pod.part; x != nil; x = x.parent {
			if x.locality == nil {
				continue
			}
			t, level := e.current(x.locality.topology), x.locality.required
			if in[x] == nil {
				in[x] = t.domainOf(cmp.Or(x.anchor(t), s.node), level)
			}
			if in[x] == nil || in[x] != t.domainOf(s.node, level) {
				return false
			}
		}
	}
	return true
}
