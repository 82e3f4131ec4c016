package fairshare

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDivide(t *testing.T) {
	const unit = 1000
	claim := func(quota int64, weight float64, demand int64) Claim {
		return Claim{Quota: quota * unit, Weight: weight, Demand: demand * unit}
	}
	ranked := Claim{Quota: 2 * unit, Weight: 1, Demand: 12 * unit, Rank: 1}
	used := []Claim{{Weight: 1, Demand: 16 * unit, Usage: 0.75}, {Weight: 1, Demand: 16 * unit, Usage: 0.25}}
	for _, c := range []struct {
		name   string
		total  int64
		k      float64
		claims []Claim
		want   []int64
	}{
		{"the earlier claim wins a tie in rounding", 40, 0, []Claim{claim(10, 1, 40), claim(10, 3, 40), claim(10, 1, 2)}, []int64{15, 23, 2}},
		{"what a limit turns down goes to the others", 32, 0, []Claim{claim(4, 2, 8), claim(4, 1, 30), claim(0, 1, 30)}, []int64{8, 14, 10}},
		{"rank comes before weight", 20, 0, []Claim{ranked, claim(4, 9, 20), claim(2, 0, 20)}, []int64{12, 6, 2}},
		{"the top of a tree", 24, 0, []Claim{claim(8, 1, 26), claim(8, 3, 10)}, []int64{14, 10}},
		{"the level below it", 14, 0, []Claim{claim(4, 1, 20), claim(2, 2, 6)}, []int64{8, 6}},
		{"quotas are not scaled down", 8, 0, []Claim{claim(6, 1, 10), claim(6, 1, 10)}, []int64{6, 6}},
		{"usage is ignored when k is 0", 16, 0, used, []int64{8, 8}},
		{"usage shifts the surplus", 16, 1, used, []int64{4, 12}},
		{"a large k shifts all of it", 16, 2, used, []int64{0, 16}},
		{"an unlimited quota is the total", 8, 0, []Claim{{Quota: Unlimited, Demand: 20 * unit}, claim(0, 1, 4)}, []int64{8, 0}},
		{"no weight, no surplus", 8, 0, []Claim{claim(1, 0, 8), claim(0, 0, 8)}, []int64{1, 0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			Divide(c.claims, c.total*unit, unit, c.k)
			if !slices.EqualFunc(c.claims, c.want, func(c Claim, want int64) bool { return c.Share == want*unit }) {
				t.Errorf("got %+v, want shares of %v thousand", c.claims, c.want)
			}
		})
	}
}

func TestDivideHandsOutAllThatIsWantedAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		claims, total := make([]Claim, 1+random.IntN(6)), random.Int64N(100)
		var guaranteed, wanted, given int64
		for i := range claims {
			c := Claim{Quota: random.Int64N(10), Demand: random.Int64N(40), Weight: float64(1 + random.IntN(5)), Rank: -i / 3}
			claims[i], guaranteed, wanted = c, guaranteed+min(c.Quota, c.Demand), wanted+c.Demand
		}
		Divide(claims, total, 1, 0)
		for _, c := range claims {
			if given += c.Share; c.Share < min(c.Quota, c.Demand) || c.Share > c.Demand {
				t.Fatalf("a share of %d is out of bounds: %+v", total, claims)
			}
		}
		if want := max(guaranteed, min(total, wanted)); given != want {
			t.Fatalf("%d of %d is handed out, want %d: %+v", given, total, want, claims)
		}
	}
}
