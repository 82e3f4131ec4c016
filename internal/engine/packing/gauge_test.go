package packing_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"allot.sh/allot/internal/engine/packing"
)

const one = packing.OneGPU

func TestGaps(t *testing.T) {
	g := packing.NewGauge([]packing.Request{{Pods: 99, Devices: 1, Portion: 40}, {Pods: 1, Devices: 1, Portion: 10}, {Pods: 5, Devices: 1, Portion: 101}}, 100)
	for room, want := range map[int64]int64{-1: 0, 9: 0, 10: 50_251, 45: 400_000, 50: 500_000, 80: 800_000} {
		if got := g.Usable(g.Step(room)); got != want {
			t.Errorf("of a gap of %d hundredths %d is usable, want %d", room, got, want)
		}
	}
}

func TestLoss(t *testing.T) {
	tenCoresEach := packing.NewGauge([]packing.Request{{Pods: 1, Whole: one, CPU: 4}, {Pods: 1, Whole: one, CPU: 16}}, 1)
	for _, c := range []struct {
		name                           string
		gauge                          *packing.Gauge
		gpus, cores, asksGPU, asksCPUs int64
		want                           int64
	}{
		{"cores to spare", tenCoresEach, 2, 100, 1, 16, one},
		{"strands a GPU", tenCoresEach, 2, 20, 1, 20, 2 * one},
		{"uses a stranded GPU", tenCoresEach, 2, 5, 1, 4, 0.4 * one},
		{"no GPU asked, none stranded", tenCoresEach, 2, 100, 0, 80, 0},
		{"no GPU asked, half stranded", tenCoresEach, 2, 100, 0, 85, 0.5 * one},
		{"nothing known", packing.NewGauge(nil, 0), 2, 20, 1, 20, one},
	} {
		if got := c.gauge.Stock(c.gpus*one, c.cores, 0).Loss(c.gauge.Need(c.asksGPU*one, c.asksCPUs, 0)); got != c.want {
			t.Errorf("%s: loss %d, want %d", c.name, got, c.want)
		}
	}
}

func TestHugeAmountsDoNotOverflow(t *testing.T) {
	g := packing.NewGauge([]packing.Request{{Pods: 1 << 20, Whole: 1 << 46, CPU: 1, Memory: 1 << 46}}, 1)
	if got := g.Stock(8*one, 1<<46, 1<<46).Loss(g.Need(one, 1, 1)); got != one {
		t.Errorf("loss %d, want %d", got, one)
	}
}

// naiveFill tries every sequence of requests that fits in a gap of so many hundredths.
func naiveFill(mix []packing.Request, gap int64) float64 {
	var best, fitting, others float64
	for _, r := range mix {
		if r.Portion > gap {
			others += float64(r.Pods)
			continue
		}
		fitting += float64(r.Pods)
		best = max(best, float64(r.Portion)/100+naiveFill(mix, gap-r.Portion))
	}
	return best * fitting / (fitting + others/100)
}

func TestAgainstNaiveTwin(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		mix := make([]packing.Request, 1+random.IntN(5))
		var gpu, cpu, memory float64
		for i := range mix {
			r := packing.Request{Pods: 1 + random.Int64N(200), CPU: 1 + random.Int64N(16000), Memory: 1 + random.Int64N(1<<36), Devices: 1, Portion: 15 + random.Int64N(85)}
			mix[i] = r
			gpu, cpu, memory = gpu+float64(r.Pods*r.Portion)/100, cpu+float64(r.Pods*r.CPU), memory+float64(r.Pods*r.Memory)
		}
		g, r := packing.NewGauge(mix, 100), mix[0]
		whole, gap := random.Int64N(8), r.Portion+random.Int64N(100-r.Portion)
		freeCPU, freeMemory := r.CPU+random.Int64N(64000), r.Memory+random.Int64N(1<<38)

		usable := func(gap, freeCPU, freeMemory int64) float64 {
			return min(float64(whole)+naiveFill(mix, gap), float64(freeCPU)*gpu/cpu, float64(freeMemory)*gpu/memory)
		}
		want := usable(gap, freeCPU, freeMemory) - usable(gap-r.Portion, freeCPU-r.CPU, freeMemory-r.Memory)
		stock := g.Stock(whole*one+g.Usable(g.Step(gap)), freeCPU, freeMemory)
		got := stock.Loss(g.Need(g.Taken(g.Step(gap), g.Step(r.Portion)), r.CPU, r.Memory))
		if math.Abs(float64(got)/one-want) > 1e-5 || got < 0 {
			t.Fatalf("seed %d: loss %d, want %.0f", seed, got, want*one)
		}
	}
}
