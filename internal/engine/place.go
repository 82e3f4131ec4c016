package engine

import (
	"cmp"
	"iter"
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// Bounds on the ways in which a placement is tried again.
const (
	maxPromotions    = 3    // of the pods that failed to the front
	maxNeighbourhood = 64   // domains tried for pods that must be near each other
	maxExhaustive    = 32   // pods in a step that is searched exhaustively
	maxBacktracks    = 2000 // steps of that search
)

// placer seats pods in the engine's trial.
type placer struct {
	*Engine
	pool   *pool
	views  []view
	search *search // makes room when there is none; nil to use free room only

	// For topology constraints:
	free     *placer // the same, without the search
	rooms    map[roomKey][]int
	unplaced *part // the first that found no domain
}

// placeInFreeRoom seats all of a step without evictions, or else none and returns a pod that did not fit.
func (e *Engine) placeInFreeRoom(g *group, s *step, views []view) (culprit *pod) {
	pl := placer{Engine: e, pool: g.queue.pool, views: views}
	return pl.placeStep(g, s)
}

// place seats all the pods on nodes within the set, or anywhere if that is nil.
// Taking the best node for each pod in turn is exact for equal pods. For mixed
// ones, and ones that must be near each other, a few other ways are tried.
func (pl *placer) place(pods []*pod, within bitset.Set) (culprit *pod) {
	mixed := slices.ContainsFunc(pods, func(p *pod) bool { return !p.like(pods[0]) })
	if mixed {
		pods = slices.Clone(pods)
		slices.SortStableFunc(pods, pl.hardestFirst)
	}
	if culprit = pl.fill(pods, within); culprit == nil {
		return nil
	}
	if len(pods) > 1 && pl.fillNearby(pods, within) || mixed && (pl.fillPromoting(pods, culprit, within) || pl.backtrack(pods, within)) {
		return nil
	}
	return culprit
}

func (p *pod) like(other *pod) bool {
	return p.shape == other.shape && slices.Equal(p.matches, other.matches)
}

// alike yields the runs of pods that any node takes or refuses together.
func alike(pods []*pod) iter.Seq[[]*pod] {
	return func(yield func([]*pod) bool) {
		for start, end := 0, 1; start < len(pods); end++ {
			if end == len(pods) || !pods[end].like(pods[start]) {
				if !yield(pods[start:end]) {
					return
				}
				start = end
			}
		}
	}
}

func firstAlike(pods []*pod) []*pod {
	for run := range alike(pods) {
		return run
	}
	return nil
}

// hardestFirst puts last the pods that follow others, and first those with the fewest nodes to choose from.
func (pl *placer) hardestFirst(a, b *pod) int {
	follows := func(p *pod) bool { t := p.attraction(); return t != nil && !slices.Contains(p.matches, t) }
	return cmp.Or(
		compareFlags(follows(a), follows(b)),
		cmp.Compare(pl.filterOf(a).count, pl.filterOf(b).count),
		cmp.Compare(b.shape.Amounts[model.GPU], a.shape.Amounts[model.GPU]),
		cmp.Compare(b.shape.Amounts[model.CPU], a.shape.Amounts[model.CPU]),
		cmp.Compare(b.shape.Amounts[model.Memory], a.shape.Amounts[model.Memory]),
		cmp.Compare(a.shape.key, b.shape.key),
	)
}

// fill seats the pods in order, each on its best node. If one does not fit, it seats none and returns that one.
func (pl *placer) fill(pods []*pod, within bitset.Set) (culprit *pod) {
	start := pl.trial.mark()
	for run := range alike(pods) {
		i := 0
		for ; i < len(run); i++ {
			n := pl.best(run[i], within)
			if n == nil {
				break
			}
			pl.trial.seat(seat{run[i], n, pl.views, within})
		}
		if i < len(run) && pl.search != nil {
			i += pl.search.makeRoom(run[i:], within)
		}
		if i < len(run) {
			pl.trial.undo(start)
			return run[i]
		}
	}
	return nil
}

// eachFit calls visit with each node that fits the pod, in the strategy's order, until it returns false.
func (pl *placer) eachFit(p *pod, within bitset.Set, visit func(*node) bool) {
	allowed := pl.filterOf(p).allowed
	if within != nil {
		pl.allowed = pl.allowed.Intersect(allowed, within)
		allowed = pl.allowed
	}
	for _, l := range pl.pool.ladders(p.shape) {
		if l == nil || !l.climb(p.shape, allowed, func(i int) bool {
			n := pl.index[i]
			return !n.fits(p, pl.views) || visit(n)
		}) {
			return
		}
	}
}

// best returns the node that the pod likes most; among equals, the one that the strategy prefers.
func (pl *placer) best(p *pod, within bitset.Set) *node {
	pl.effort.spent += effortOfSeat
	s := p.shape
	choosy := slices.ContainsFunc(s.affinities, func(r affinity) bool { return !r.required() })
	packs := !choosy && within == nil && pl.pool.packs(s)
	if packs && s.asksGPU() {
		if n := pl.pack(p); n != nil {
			return n
		}
	}
	first := pl.firstLiked(p, within, choosy)
	if packs && !s.asksGPU() && first != nil && !pl.pool.harmless(s, first) {
		return cmp.Or(pl.pack(p), first)
	}
	return first
}

// firstLiked returns the node that the pod likes most; among equals, the first on the ladder.
func (pl *placer) firstLiked(p *pod, within bitset.Set, choosy bool) (best *node) {
	f, bestScore := pl.filterOf(p), 0
	pl.eachFit(p, within, func(n *node) bool {
		score := f.liking(n.index)
		if choosy {
			score += n.company(p)
		}
		if best == nil || score > bestScore {
			best, bestScore = n, score
		}
		return choosy || score < f.bestLiking
	})
	return best
}

// fillPromoting tries again with the pods that failed going first.
func (pl *placer) fillPromoting(pods []*pod, culprit *pod, within bitset.Set) bool {
	pods = slices.Clone(pods)
	for range maxPromotions {
		if culprit.like(pods[0]) {
			return false
		}
		promoted := culprit
		slices.SortStableFunc(pods, func(a, b *pod) int { return compareFlags(b.like(promoted), a.like(promoted)) })
		if culprit = pl.fill(pods, within); culprit == nil {
			return true
		}
	}
	return false
}

// fillNearby is for pods that must be near each other, where the first one's
// node decides for all. It tries each domain in turn, the freest first.
func (pl *placer) fillNearby(pods []*pod, within bitset.Set) bool {
	i := slices.IndexFunc(pods, func(p *pod) bool { return p.attraction() != nil })
	if i < 0 {
		return false
	}
	type domain struct {
		nodes []*node
		free  model.Amounts
	}
	var domains []*domain
	byValue, label := map[string]*domain{}, pods[i].attraction().TopologyKey
	for _, n := range pl.pool.nodes {
		if value, ok := n.Labels[label]; ok && n.usable() && (within == nil || within.Has(n.index)) {
			if byValue[value] == nil {
				byValue[value] = &domain{}
				domains = append(domains, byValue[value])
			}
			d := byValue[value]
			d.nodes, d.free = append(d.nodes, n), d.free.Plus(n.free())
		}
	}
	slices.SortStableFunc(domains, func(a, b *domain) int {
		return cmp.Or(cmp.Compare(b.free[model.GPU], a.free[model.GPU]), cmp.Compare(b.free[model.CPU], a.free[model.CPU]))
	})
	for _, d := range domains[:min(len(domains), maxNeighbourhood)] {
		nodes := bitset.New(len(pl.index))
		for _, n := range d.nodes {
			nodes.Add(n.index)
		}
		if pl.fill(pods, nodes) == nil {
			return true
		}
	}
	return false
}

// backtrack searches a small step's placements in free room, depth first, for a bounded number of steps.
func (pl *placer) backtrack(pods []*pod, within bitset.Set) bool {
	steps := maxBacktracks
	var from func(i int) bool
	from = func(i int) bool {
		if i == len(pods) {
			return true
		}
		for _, n := range pl.distinctFits(pods[i], within) {
			if steps--; steps < 0 {
				return false
			}
			before := pl.trial.mark()
			pl.trial.seat(seat{pods[i], n, pl.views, within})
			if from(i + 1) {
				return true
			}
			pl.trial.undo(before)
		}
		return false
	}
	return pl.search == nil && len(pods) <= maxExhaustive && from(0)
}

// distinctFits returns a few of the pod's first nodes, no two of them with the same room.
func (pl *placer) distinctFits(p *pod, within bitset.Set) (nodes []*node) {
	const most, looks = 4, 16
	looked := 0
	pl.eachFit(p, within, func(n *node) bool {
		if p.sociable() || len(n.devices) > 0 || !slices.ContainsFunc(nodes, func(m *node) bool { return m.free() == n.free() }) {
			nodes = append(nodes, n)
		}
		looked++
		return len(nodes) < most && looked < looks
	})
	return nodes
}
