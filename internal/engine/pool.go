package engine

import (
	"cmp"
	"reflect"
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// pool is a set of nodes with a queue tree of its own.
type pool struct {
	name   string
	root   *queue // stands above the top-level queues
	effort int    // spent on it in this pass

	// The rest is rebuilt whenever a node's fact changes.
	version     int // the engine's nodeVersion
	settings    model.Settings
	cards       []cards    // by rising size
	nodes       []*node    // sorted by name
	members     bitset.Set // the same
	usable      bitset.Set // those of them that are
	offers      map[string]*offer
	gpus        int64         // of the usable nodes
	healthyGPUs int64         // real ones, on the nodes that are open but for any maintenance
	largest     model.Amounts // that any of them has
	mix         mix
	peers       peerage
	// timeSliced says that some usable node offers its GPUs in replicas.
	timeSliced bool

	// Each usable node is on one of the CPU ladders, and on byGPU if it has GPUs.
	byGPU, byCPUOnly, byCPUBesideGPU ladder
	offLadder                        []*node
	// These are current after refreshLadders.
	summaries []nodeSummary // by node index, and shared by all pools
	freeGPUs  int64         // whole ones, in the later view
	otherGPUs int64         // those that are shared, and those that are offered in other ways
}

// offer is what the usable nodes with one set of taints have for Allot's pods.
type offer struct {
	taints  []model.Taint
	amounts model.Amounts
}

func (e *Engine) poolNamed(name string) *pool {
	i, found := slices.BinarySearchFunc(e.pools, name, func(p *pool, name string) int { return cmp.Compare(p.name, name) })
	if !found {
		p := &pool{name: name}
		p.root = newRoot(p)
		e.pools, e.dirty.nodes = slices.Insert(e.pools, i, p), true
	}
	return e.pools[i]
}

// SetPools replaces all pools' own settings.
func (e *Engine) SetPools(pools []model.Pool) {
	if !reflect.DeepEqual(pools, e.poolFacts) {
		e.poolFacts, e.dirty.nodes = pools, true
	}
}

func (e *Engine) settingsOf(pool string) model.Settings {
	s := e.settings
	for _, p := range e.poolFacts {
		if p.Name == pool {
			s.GPUStrategy, s.CPUStrategy = *cmp.Or(p.GPUStrategy, &s.GPUStrategy), *cmp.Or(p.CPUStrategy, &s.CPUStrategy)
			s.PreemptMinRuntime = *cmp.Or(p.PreemptMinRuntime, &s.PreemptMinRuntime)
			s.ReclaimMinRuntime = *cmp.Or(p.ReclaimMinRuntime, &s.ReclaimMinRuntime)
		}
	}
	return s
}

// numberNodes puts the nodes in order of name, so that the first bit of any set is the one that wins a tie.
func (e *Engine) numberNodes() {
	e.index = slices.DeleteFunc(e.index, func(n *node) bool { return !n.indexed })
	for _, n := range e.nodes {
		if n.pool != nil && !n.indexed {
			n.index = -1
			e.index = append(e.index, n)
		}
	}
	slices.SortFunc(e.index, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	e.formerIndex = e.formerIndex[:0]
	for i, n := range e.index {
		e.formerIndex = append(e.formerIndex, n.index)
		n.index, n.indexed = i, true
	}
}

// indexNodes rebuilds all that is kept by node index.
func (e *Engine) indexNodes() {
	e.dirty.nodes, e.dirty.shares = false, true
	e.retryAll()
	e.nodeVersion++
	e.numberNodes()
	summaries := make([]nodeSummary, len(e.index))
	for _, p := range e.pools {
		settings := e.settingsOf(p.name)
		byCPU := ladder{resource: model.CPU, strategy: settings.CPUStrategy, size: len(e.index)}
		*p = pool{
			name: p.name, root: p.root, effort: p.effort, version: e.nodeVersion, settings: settings, offers: map[string]*offer{},
			members: bitset.New(len(e.index)), usable: bitset.New(len(e.index)), summaries: summaries,
			byGPU:     ladder{resource: model.GPU, strategy: settings.GPUStrategy, size: len(e.index)},
			byCPUOnly: byCPU, byCPUBesideGPU: byCPU,
		}
	}
	for i, n := range e.index {
		p := n.pool
		n.offer, n.offered, n.rungs, n.offLadder = nil, model.Amounts{}, [2]rung{}, true
		n.freeGPUs, n.sharedGPUs = 0, 0
		n.peers, n.unsorted = nil, false
		p.nodes, p.offLadder = append(p.nodes, n), append(p.offLadder, n)
		p.members.Add(i)
		p.healthyGPUs += n.healthyGPUs()
		if !n.usable() {
			continue
		}
		p.usable.Add(i)
		p.gpus += n.Size.Amounts[model.GPU]
		p.otherGPUs += n.OtherGPUs
		if n.timeSliced() {
			p.timeSliced, p.otherGPUs = true, p.otherGPUs+n.Size.Amounts[model.GPU]
		}
		for _, r := range model.Resources {
			p.largest[r] = max(p.largest[r], n.Size.Amounts[r])
		}
		if n.Closed() != "" {
			continue
		}
		e.key = e.key[:0].hardTaints(n.Taints)
		if n.offer = p.offers[string(e.key)]; n.offer == nil {
			n.offer = &offer{taints: n.Taints}
			p.offers[string(e.key)] = n.offer
		}
		n.updateOffer()
	}
	for _, p := range e.pools {
		p.refreshLadders()
	}
	e.indexCards()
	for g := range e.roaming {
		e.touch(g)
	}
	for g := range e.homeless {
		e.touch(g)
	}
}

func (n *node) updateOffer() {
	if n.offer == nil {
		return
	}
	all := n.Capacity()
	for _, r := range model.Resources {
		offered := max(0, all[r]-n.foreign[r])
		n.offer.amounts[r] += offered - n.offered[r]
		n.offered[r] = offered
	}
}

// capacity is what shares are cut from. A tainted node counts only while some
// live pod of the pool tolerates it.
func (e *Engine) capacity(p *pool) (total model.Amounts) {
	for taints, o := range p.offers {
		if taints == "" || e.tolerated(o.taints, p) {
			total = total.Plus(o.amounts)
		}
	}
	return total
}

// countTolerant keeps count of the live pods that may bring tainted nodes into their pool's capacity.
func (e *Engine) countTolerant(p *pod, sign int) {
	f := p.shape.filter
	if len(f.Tolerations) == 0 || p.state == done || p.state == refused || p.standIn {
		return
	}
	for _, home := range p.group.homes {
		before := f.live[home.Pool]
		f.live[home.Pool] = before + sign
		if before+sign == 0 {
			delete(f.live, home.Pool)
		}
		e.dirty.shares = e.dirty.shares || before == 0 || before+sign == 0
	}
}

func (e *Engine) tolerated(taints []model.Taint, in *pool) bool {
	for _, f := range e.filters {
		if f.live[in.name] > 0 && f.BarredBy(taints) == nil {
			return true
		}
	}
	return false
}

// refreshLadders brings the ladders, summaries and freeGPUs up to date with the nodes' loads.
func (p *pool) refreshLadders() {
	for _, n := range p.offLadder {
		n.offLadder = false
		if !n.usable() {
			continue
		}
		p.summaries[n.index] = nodeSummary{free: n.free(), open: n.loads[later].slots < n.Slots}
		if n.Size.Amounts[model.GPU] == 0 {
			p.byCPUOnly.put(n, &n.rungs[0])
			continue
		}
		p.byCPUBesideGPU.put(n, &n.rungs[0])
		p.byGPU.put(n, &n.rungs[1])
		p.unsort(n)
		free, shared := max(0, n.free()[model.GPU]), int64(len(n.devices))*model.OneGPU
		p.freeGPUs += free - n.freeGPUs
		p.otherGPUs += shared - n.sharedGPUs
		n.freeGPUs, n.sharedGPUs = free, shared
	}
	p.offLadder = p.offLadder[:0]
}

// ladders returns the ladders to look for a node on, in order. Pods without
// GPUs keep off GPU nodes while they can.
func (p *pool) ladders(s *shape) [2]*ladder {
	p.refreshLadders()
	if s.asksGPU() {
		return [2]*ladder{&p.byGPU}
	}
	return [2]*ladder{&p.byCPUOnly, &p.byCPUBesideGPU}
}

// mostFreeGPUs returns no less than the whole GPUs that any one node has free.
func (p *pool) mostFreeGPUs() int64 {
	_, mostFree := p.freest(0)
	return mostFree
}

// largestGap is no less than the GPUs that one pod could have without an eviction.
func (p *pool) largestGap() int64 { return p.mostFreeGPUs() + p.otherGPUs }

// nodesWithGaps returns those that have a whole GPU free.
func (p *pool) nodesWithGaps() bitset.Set {
	p.refreshLadders()
	nodes, oneGPU := bitset.New(p.byGPU.size), &shape{Size: model.Size{Amounts: model.Amounts{model.GPU: model.OneGPU}}}
	p.byGPU.climb(oneGPU, p.usable, func(i int) bool { nodes.Add(i); return true })
	return nodes
}

// freest returns at most so many of the nodes with the most free GPUs, and no less than the whole GPUs that any other has free.
func (p *pool) freest(most int) (indexes []int, mostFree int64) {
	p.refreshLadders()
	indexes, mostFree = p.byGPU.skim(most)
	return indexes, min(p.freeGPUs, mostFree)
}

// chargesInFull reports whether no victim can free more whole GPUs than it is charged for.
func (p *pool) chargesInFull() bool { return p.otherGPUs == 0 }
