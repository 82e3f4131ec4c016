package engine

import (
	"cmp"
	"hash/fnv"
	"math/bits"
	"slices"

	"allot.sh/allot/internal/model"
)

// The mix must depend on the pods alone, so that a new engine packs as the old one
// did. It must also change seldom, since learning it costs more than placing a pod.
// So it is learnt from the pods that a hash of their ID picks, with their counts rounded.

const (
	// A sample has fewer than 2^sampleBits pods, and at least half as many if there are that many.
	sampleBits = 10
	// countBits is how many leading bits of a count are kept.
	countBits = 3
	// maxDepth is enough for 2^(sampleBits+maxDepth) pods.
	maxDepth = 14
)

// sample counts the pods that ask for GPUs and may run in one pool.
type sample struct {
	pods int
	// byShape counts at each depth d the one pod in 2^d that the hash picks.
	byShape map[*shape]*[maxDepth + 1]int32
	changed bool // since its kinds were last taken
}

// depth is that at which the sample has the right size.
func (s *sample) depth() int { return min(max(0, bits.Len(uint(s.pods))-sampleBits), maxDepth) }

// depthOf returns the greatest depth at which the pod is picked.
func depthOf(id model.PodID) int {
	const spread = 0x9e3779b97f4a7c15 // FNV alone leaves IDs that differ at the end alike in their high bits
	h := fnv.New64a()
	h.Write([]byte(id))
	return min(bits.LeadingZeros64(h.Sum64()*spread), maxDepth)
}

func roundCount(n int32) int64 {
	dropped := max(0, bits.Len32(uint32(n))-countBits)
	return int64(n) >> dropped << dropped
}

// countInSamples adds one of a group's pods to the sample of each pool that it may run in, or with a negative sign takes it out.
func (e *Engine) countInSamples(p *pod, sign int) {
	if !p.shape.asksGPU() || p.standIn {
		return
	}
	for _, home := range p.group.homes {
		s := e.samples[home.Pool]
		if s == nil {
			s = &sample{byShape: map[*shape]*[maxDepth + 1]int32{}}
			e.samples[home.Pool] = s
		}
		s.count(p, sign)
		if s.pods == 0 {
			delete(e.samples, home.Pool)
		}
	}
}

func (s *sample) count(p *pod, sign int) {
	counts := s.byShape[p.shape]
	if counts == nil {
		counts = new([maxDepth + 1]int32)
		s.byShape[p.shape] = counts
	}
	depth := s.depth()
	before := roundCount(counts[depth])
	s.pods += sign
	for d := range depthOf(p.ID) + 1 {
		counts[d] += int32(sign)
	}
	if s.depth() != depth || roundCount(counts[depth]) != before {
		s.changed = true
	}
	if counts[0] == 0 {
		delete(s.byShape, p.shape)
	}
}

// takeKinds returns about how many pods have each shape, in the order of the shapes' keys.
func (s *sample) takeKinds() (kinds []kind) {
	if s == nil {
		return nil
	}
	s.changed = false
	depth := s.depth()
	for shape, counts := range s.byShape {
		if counts[depth] > 0 {
			kinds = append(kinds, kind{shape, roundCount(counts[depth]) << depth})
		}
	}
	slices.SortFunc(kinds, func(a, b kind) int { return cmp.Compare(a.shape.key, b.shape.key) })
	return kinds
}
