package engine

import (
	"cmp"
	"maps"
	"slices"

	"allot.sh/allot/internal/engine/packing"
	"allot.sh/allot/internal/model"
)

// Packing expects the pods to come to be like those that the engine knows now,
// waiting, running or done: the mix. It is learnt from a sample of them (sample.go).

const (
	// minPicked is how much picky pods must ask for in all before they make anything scarce.
	minPicked = 16 * model.OneGPU
	// maxPicky bounds the filters that are looked at: those whose pods ask for most.
	maxPicky = 16
	// scarcityWeight is what taking a GPU costs on top, if picky pods would take all
	// GPUs like it in a full pool. It grows with their demand, up to twice that.
	scarcityWeight = 0.6
)

// kind is a shape and how many pods have it.
type kind struct {
	shape *shape
	pods  int64
}

// mix is what a pool's packing is judged against.
type mix struct {
	sample *sample // that it was learnt from; nil if no pod asks for GPUs
	kinds  []kind
	scales map[int64]*scale // by GPUMiB
	picky  []picky          // sorted by key
}

// scale is the gauge for nodes with one size of GPU.
type scale struct {
	*packing.Gauge
	sample *node // any of them

	// The pod that is being placed, in the gauge's terms.
	need    packing.Stock
	portion int64 // in steps
}

// picky is a filter that keeps its pods off some of the pool's GPUs, and so makes the others scarce.
type picky struct {
	filter   *filter
	scarcity int64 // that it adds to each GPU that it allows, in thousandths
}

// learnMixes brings each pool's mix up to date if its nodes or its sample have changed.
func (e *Engine) learnMixes() {
	for _, p := range e.pools {
		s := e.samples[p.name]
		changed := s != p.mix.sample || (s != nil && s.changed)
		if changed || p.mix.scales == nil {
			e.learnMix(p, s)
		}
	}
}

func (e *Engine) learnMix(p *pool, from *sample) {
	// Pods that no node could hold say nothing of what will be placed.
	kinds := slices.DeleteFunc(from.takeKinds(), func(k kind) bool { return !k.shape.Amounts.Within(p.largest, k.shape.Amounts) })
	before := p.mix.picky
	p.mix = mix{sample: from, kinds: kinds, scales: map[int64]*scale{}, picky: e.pickiest(p, kinds)}
	if !slices.EqualFunc(before, p.mix.picky, func(a, b picky) bool { return a.filter == b.filter }) {
		p.forgetPeers()
	}
	for _, set := range p.peers.byKey {
		p.mix.appraise(set)
	}
}

// scaleFor returns the scale for the node's GPUs.
func (m *mix) scaleFor(n *node) *scale {
	if m.scales[n.GPUMiB] == nil {
		requests := make([]packing.Request, len(m.kinds))
		for i, k := range m.kinds {
			s := k.shape
			requests[i] = packing.Request{
				Pods: k.pods, CPU: s.Amounts[model.CPU], Memory: s.Amounts[model.Memory],
				Whole: s.Amounts[model.GPU], Devices: int64(s.fraction.Devices), Portion: n.portion(s),
			}
		}
		m.scales[n.GPUMiB] = &scale{Gauge: packing.NewGauge(requests, n.deviceSize()), sample: n}
	}
	return m.scales[n.GPUMiB]
}

// pickiest returns the filters whose pods ask for the most GPUs, of those that rule some out.
func (e *Engine) pickiest(p *pool, kinds []kind) (list []picky) {
	var all, picked float64
	gpus := map[*filter]float64{}
	for _, k := range kinds {
		asked := float64(float64(k.pods) * float64(k.shape.chargeOn(e.largestCard)[model.GPU]))
		all, gpus[k.shape.filter] = all+asked, gpus[k.shape.filter]+asked
	}
	filters := slices.SortedFunc(maps.Keys(gpus), func(a, b *filter) int { return cmp.Or(cmp.Compare(gpus[b], gpus[a]), cmp.Compare(a.key, b.key)) })
	for _, f := range filters[:min(len(filters), maxPicky)] {
		gpusAllowed, allowed := int64(0), e.refreshFilter(f).allowed
		for _, n := range p.nodes {
			if allowed.Has(n.index) && n.usable() {
				gpusAllowed += n.Size.Amounts[model.GPU]
			}
		}
		if gpusAllowed > 0 && gpusAllowed < p.gpus {
			scarcity := int64(1000 * scarcityWeight * (gpus[f] / all) * (float64(p.gpus) / float64(gpusAllowed)))
			list, picked = append(list, picky{f, scarcity}), picked+gpus[f]
		}
	}
	if picked < minPicked {
		return nil
	}
	slices.SortFunc(list, func(a, b picky) int { return cmp.Compare(a.filter.key, b.filter.key) })
	return list
}

// suitors returns a bit for each picky filter that allows the node.
func (m *mix) suitors(n *node) (bits int64) {
	for i, x := range m.picky {
		if x.filter.allowed.Has(n.index) {
			bits |= 1 << i
		}
	}
	return bits
}

// scarcity returns what it costs on top, in thousandths, to take GPUs that have these suitors.
func (m *mix) scarcity(suitors int64) (sum int64) {
	for i, x := range m.picky {
		sum += x.scarcity * (suitors >> i & 1)
	}
	return min(sum, 2*1000*scarcityWeight)
}
