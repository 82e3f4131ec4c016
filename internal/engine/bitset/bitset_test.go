package bitset

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetAgreesWithFlags(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, size := range []int{1, 63, 64, 65, 128, 300} {
		sets, flags := [...]Set{New(size), New(size)}, [...][]bool{make([]bool, size), make([]bool, size)}
		for range 3000 {
			which, i := random.IntN(2), random.IntN(size)
			if flags[which][i] = random.IntN(4) == 0; flags[which][i] {
				sets[which].Add(i)
			} else {
				sets[which].Remove(i)
			}
			if i = random.IntN(size); sets[which].Has(i) != flags[which][i] {
				t.Fatalf("size %d: Has(%d) is wrong", size, i)
			}
			var members []int
			for i, has := range flags[which] {
				if has {
					members = append(members, i)
				}
			}
			if got := slices.Collect(sets[which].All()); !slices.Equal(got, members) || sets[which].Len() != len(members) {
				t.Fatalf("size %d: got %d members %v, want %v", size, sets[which].Len(), got, members)
			}
			start, want := random.IntN(size+1), -1
			for i := size - 1; i >= start; i-- {
				if flags[0][i] && flags[1][i] {
					want = i
				}
			}
			if got := sets[0].NextIn(sets[1], start); got != want {
				t.Fatalf("size %d: NextIn from %d is %d, want %d", size, start, got, want)
			}
		}
	}
}
