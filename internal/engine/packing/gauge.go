// Package packing measures how much of a node's free GPU a mix of requests could
// still use. The rest is stranded: slivers of shared GPUs that no requests add up
// to, and GPUs that lack the CPU or memory to go with them.
package packing

const (
	// OneGPU is the amount of a whole device.
	OneGPU = 1_000_000
	// Steps is the number of parts in which the room on a shared device is counted.
	Steps = 1000
	// patience is about how many fractions pass by while a gap waits to be
	// filled. A gap that fits only one in so many is worth half its size.
	patience = 100
	// ample is more than any node has, and leaves room to subtract.
	ample = 1 << 60
)

// Request is one kind of pod that asks for GPUs, and how many there are of it.
type Request struct {
	Pods        int64
	CPU, Memory int64
	Whole       int64 // in millionths of a device
	Devices     int64 // that it shares
	Portion     int64 // of each of them, in the unit of the gauge's size
}

// Gauge judges room against one mix of requests, on devices of one size.
type Gauge struct {
	size int64
	// The GPU that the mix takes with each unit of CPU and of memory; zero if it takes none of them.
	perCPU, perMemory float64
	fills             [Steps + 1]int32 // the usable part of a gap, by its size; never falls
}

// NewGauge returns the gauge for a mix. The order of the requests can matter only
// once their sums pass 2^53.
func NewGauge(mix []Request, deviceSize int64) *Gauge {
	g := &Gauge{size: max(deviceSize, 1)}
	var gpu, cpu, memory float64
	var fractions [Steps + 1]int64
	for _, r := range mix {
		each := r.Whole
		if r.Devices > 0 {
			if r.Portion > g.size {
				continue
			}
			step := max(g.Step(r.Portion), 1)
			fractions[step] += r.Pods * r.Devices
			each += r.Devices * step * (OneGPU / Steps)
		}
		gpu, cpu, memory = gpu+product(r.Pods, each), cpu+product(r.Pods, r.CPU), memory+product(r.Pods, r.Memory)
	}
	if cpu > 0 {
		g.perCPU = gpu / cpu
	}
	if memory > 0 {
		g.perMemory = gpu / memory
	}
	g.fillGaps(&fractions)
	return g
}

// product rounds before anything is added to it, so that every processor gives the same sum.
func product(a, b int64) float64 { return float64(float64(a) * float64(b)) }

// fillGaps solves a knapsack for each size of gap, discounting each pod that
// goes in by the chance that none that fits will come.
func (g *Gauge) fillGaps(fractions *[Steps + 1]int64) {
	var all, fitting int64
	for _, pods := range fractions {
		all += pods
	}
	var sizes []int // that fit the gap
	for gap := 1; gap <= Steps && all > 0; gap++ {
		if fractions[gap] > 0 {
			sizes, fitting = append(sizes, gap), fitting+fractions[gap]
		}
		var best int64
		for _, size := range sizes {
			best = max(best, int64(size)*(OneGPU/Steps)+int64(g.fills[gap-size]))
		}
		g.fills[gap] = int32(best * patience * fitting / (patience*fitting + all - fitting)) //nolint:gosec // at most OneGPU
	}
}

// Step returns room on a device in steps, rounded down.
func (g *Gauge) Step(room int64) int64 { return min(max(room, 0), g.size) * Steps / g.size }

// Usable returns how much of a shared device's gap, given in steps, the mix can be expected to fill.
func (g *Gauge) Usable(gap int64) int64 { return int64(g.fills[gap]) }

// Taken returns by how much the usable GPU falls when a portion goes into a gap
// that fits it. Both are in steps. A GPU that is not yet shared is usable in full.
func (g *Gauge) Taken(gap, portion int64) int64 {
	if gap == Steps {
		return OneGPU - g.Usable(gap-portion)
	}
	return g.Usable(gap) - g.Usable(gap-portion)
}

// Stock is free room, or what a pod needs of it. Each resource is given as the amount of
// GPU that the mix would take along with it, so the least of them is what can be used.
type Stock struct{ GPU, CPU, Memory int64 }

// Stock converts what a node has free. Its gpu counts only the usable part of shared devices.
func (g *Gauge) Stock(gpu, cpu, memory int64) Stock {
	s := g.Need(gpu, cpu, memory)
	if g.perCPU == 0 {
		s.CPU = ample
	}
	if g.perMemory == 0 {
		s.Memory = ample
	}
	return s
}

// Need converts what a pod takes.
func (g *Gauge) Need(gpu, cpu, memory int64) Stock {
	convert := func(amount int64, rate float64) int64 { return int64(min(float64(max(amount, 0))*rate, ample)) }
	return Stock{gpu, convert(cpu, g.perCPU), convert(memory, g.perMemory)}
}

// Loss returns by how much the usable GPU falls when the need is taken from the stock.
func (s Stock) Loss(need Stock) int64 {
	return min(s.GPU, s.CPU, s.Memory) - min(s.GPU-need.GPU, s.CPU-need.CPU, s.Memory-need.Memory)
}
