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
			checkMembers(t, sets[which], flags[which])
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

func checkMembers(t *testing.T, set Set, flags []bool) {
	t.Helper()
	var want []int
	for i, has := range flags {
		if has {
			want = append(want, i)
		}
	}
	if got := slices.Collect(set.All()); !slices.Equal(got, want) || set.Len() != len(want) {
		t.Fatalf("got %d members %v, want %v", set.Len(), got, want)
	}
}
