package fairshare

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDivide(t *testing.T) {
	const unit = 1000
	sibling := func(quota int64, weight float64, demand int64) Sibling {
		return Sibling{Quota: quota * unit, Weight: weight, Demand: demand * unit}
	}
	ranked := Sibling{Quota: 2 * unit, Weight: 1, Demand: 12 * unit, Priority: 1}
	used := []Sibling{{Weight: 1, Demand: 16 * unit, Usage: 0.75}, {Weight: 1, Demand: 16 * unit, Usage: 0.25}}
	for _, c := range []struct {
		name     string
		total    int64
		k        float64
		siblings []Sibling
		want     []int64
	}{
		{"the earlier sibling wins a tie in rounding", 40, 0, []Sibling{sibling(10, 1, 40), sibling(10, 3, 40), sibling(10, 1, 2)}, []int64{15, 23, 2}},
		{"what a limit turns down goes to the others", 32, 0, []Sibling{sibling(4, 2, 8), sibling(4, 1, 30), sibling(0, 1, 30)}, []int64{8, 14, 10}},
		{"priority comes before weight", 20, 0, []Sibling{ranked, sibling(4, 9, 20), sibling(2, 0, 20)}, []int64{12, 6, 2}},
		{"what rounding leaves stays in its priority", 7, 0, []Sibling{ranked, ranked, sibling(0, 1, 20)}, []int64{4, 3, 0}},
		{"the top of a tree", 24, 0, []Sibling{sibling(8, 1, 26), sibling(8, 3, 10)}, []int64{14, 10}},
		{"the level below it", 14, 0, []Sibling{sibling(4, 1, 20), sibling(2, 2, 6)}, []int64{8, 6}},
		{"quotas are not scaled down", 8, 0, []Sibling{sibling(6, 1, 10), sibling(6, 1, 10)}, []int64{6, 6}},
		{"usage is ignored when k is 0", 16, 0, used, []int64{8, 8}},
		{"usage shifts the surplus", 16, 1, used, []int64{4, 12}},
		{"a large k shifts all of it", 16, 2, used, []int64{0, 16}},
		{"an unlimited quota is the total", 8, 0, []Sibling{{Quota: Unlimited, Demand: 20 * unit}, sibling(0, 1, 4)}, []int64{8, 0}},
		{"no weight, no surplus", 8, 0, []Sibling{sibling(1, 0, 8), sibling(0, 0, 8)}, []int64{1, 0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			Divide(c.siblings, c.total*unit, unit, c.k)
			if !slices.EqualFunc(c.siblings, c.want, func(c Sibling, want int64) bool { return c.Share == want*unit }) {
				t.Errorf("got %+v, want shares of %v thousand", c.siblings, c.want)
			}
		})
	}
}

func TestDivideHandsOutAllThatIsWantedAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		siblings, total := make([]Sibling, 1+random.IntN(6)), random.Int64N(100)
		var guaranteed, wanted, given int64
		for i := range siblings {
			c := Sibling{Quota: random.Int64N(10), Demand: random.Int64N(40), Weight: float64(1 + random.IntN(5)), Priority: -i / 3}
			siblings[i], guaranteed, wanted = c, guaranteed+min(c.Quota, c.Demand), wanted+c.Demand
		}
		Divide(siblings, total, 1, 0)
		for _, c := range siblings {
			if given += c.Share; c.Share < min(c.Quota, c.Demand) || c.Share > c.Demand {
				t.Fatalf("a share of %d is out of bounds: %+v", total, siblings)
			}
		}
		if want := max(guaranteed, min(total, wanted)); given != want {
			t.Fatalf("%d of %d is handed out, want %d: %+v", given, total, want, siblings)
		}
	}
}
