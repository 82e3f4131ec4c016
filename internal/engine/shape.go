package engine

import (
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// shape is one distinct Needs, shared by the pods that have it. Shapes, filters
// and terms go when their last pod does, which bounds what is cached in them.
type shape struct {
	model.Size
	ports      []model.Port
	filter     *filter
	affinities []affinity
	spreads    []*spread
	fraction   model.Fraction
	otherGPUs  int64
	stocked    bool
	inventory  model.Inventory

	key    string
	serial int
	refs   int

	// roomyIn is the pool last found to have a node large enough, and crampedIn
	// the one found to have none, as of nodeVersion.
	roomyIn, crampedIn *pool
	nodeVersion        int
}

func (s *shape) asksGPU() bool { return s.Amounts[model.GPU] > 0 || s.fraction.Devices > 0 }

// filter is one distinct NodeRules and, as of nodeVersion, what it makes of each node.
type filter struct {
	model.NodeRules
	key  string
	refs int
	live map[string]int // unfinished pods by pool; kept only if there are tolerations

	nodeVersion int
	allowed     bitset.Set
	count       int   // of allowed nodes
	likings     []int // by node index; nil if all allowed nodes are liked equally
	bestLiking  int
}

func (e *Engine) acquireShape(needs *model.Needs) *shape {
	e.key = e.key[:0].needs(needs)
	s := e.shapes[string(e.key)]
	if s == nil {
		e.serial++
		s = &shape{Size: needs.Size, ports: needs.Ports, key: string(e.key), serial: e.serial}
		s.fraction, s.otherGPUs, s.stocked, s.inventory = needs.Fraction, needs.OtherGPUs, needs.Stocked, e.inventory
		e.shapes[s.key] = s
		if s.stocked {
			e.stockedShapes++
		}
		s.filter = e.acquireFilter(&needs.Nodes)
		for _, r := range needs.Pods {
			s.affinities = append(s.affinities, e.acquireAffinity(r, nil))
		}
		for _, r := range needs.Spread {
			// Like a required affinity, a spread can be met by placing another pod.
			near := e.acquireAffinity(model.PodRule{Pods: r.Pods}, spreadAmong(&r, &needs.Nodes))
			s.spreads = append(s.spreads, &spread{SpreadRule: r, term: near.term})
		}
	}
	s.refs++
	return s
}

func (e *Engine) releaseShape(s *shape) {
	if s.refs--; s.refs > 0 {
		return
	}
	delete(e.shapes, s.key)
	if s.stocked {
		e.stockedShapes--
	}
	if s.filter.refs--; s.filter.refs == 0 {
		delete(e.filters, s.filter.key)
	}
	for _, r := range s.affinities {
		e.releaseAffinity(r)
	}
	for _, r := range s.spreads {
		e.releaseAffinity(affinity{term: r.term})
	}
}

func (e *Engine) acquireFilter(rules *model.NodeRules) *filter {
	e.key = e.key[:0].nodeRules(rules)
	f := e.filters[string(e.key)]
	if f == nil {
		f = &filter{NodeRules: *rules, key: string(e.key), live: map[string]int{}}
		e.filters[f.key] = f
	}
	f.refs++
	return f
}

// filterOf returns the pod's filter, brought up to date with the nodes.
func (e *Engine) filterOf(p *pod) *filter { return e.refreshFilter(p.shape.filter) }

func (e *Engine) refreshFilter(f *filter) *filter {
	if f.nodeVersion == e.nodeVersion {
		return f
	}
	old := *f
	missedOneChange := old.allowed != nil && old.nodeVersion == e.nodeVersion-1
	f.nodeVersion, f.allowed, f.count, f.likings = e.nodeVersion, bitset.New(len(e.index)), 0, nil
	for i, n := range e.index {
		if was := e.formerIndex[i]; missedOneChange && was >= 0 {
			if old.allowed.Has(was) {
				f.allow(i, old.liking(was), len(e.index))
			}
		} else if f.Admits(&n.Node) {
			f.allow(i, f.Liking(&n.Node), len(e.index))
		}
	}
	return f
}

// allow adds one of so many nodes to those that the filter allows.
func (f *filter) allow(index, liking, nodes int) {
	if f.count == 0 {
		f.bestLiking = liking
	}
	if f.likings == nil && liking != f.bestLiking {
		f.likings = slices.Repeat([]int{f.bestLiking}, nodes)
	}
	if f.likings != nil {
		f.likings[index] = liking
	}
	f.allowed.Add(index)
	f.count++
	f.bestLiking = max(f.bestLiking, liking)
}

func (f *filter) liking(index int) int {
	if f.likings == nil {
		return f.bestLiking
	}
	return f.likings[index]
}

// couldFit reports whether some node of the pool would take the pod if it were empty.
func (e *Engine) couldFit(p *pod, in *pool) bool {
	s := p.shape
	if s.nodeVersion != e.nodeVersion {
		s.nodeVersion, s.roomyIn, s.crampedIn = e.nodeVersion, nil, nil
	}
	if s.roomyIn == in || s.crampedIn == in {
		return s.roomyIn == in
	}
	for i := range e.filterOf(p).allowed.All() {
		if n := e.index[i]; n.pool == in && n.largeEnough(s) {
			s.roomyIn = in
			return true
		}
	}
	s.crampedIn = in
	return false
}
