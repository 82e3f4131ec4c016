package sorted

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type number int

func (a number) Compare(b number) int { return int(a - b) }

func TestSetAgreesWithASortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var set Set[number]
	var want []number
	// It grows to several chunks, is emptied, and grows again.
	for _, addsInTen := range []int{8, 0, 5} {
		for range 6000 {
			n := number(random.IntN(5 * chunkSize))
			i, found := slices.BinarySearch(want, n)
			if random.IntN(10) < addsInTen {
				if set.Add(n); !found {
					want = slices.Insert(want, i, n)
				}
			} else if set.Remove(n); found {
				want = slices.Delete(want, i, i+1)
			}
			if got := slices.Collect(set.All()); !slices.Equal(got, want) || set.Len() != len(want) {
				t.Fatalf("got %d items %v, want %v", set.Len(), got, want)
			}
			n = number(random.IntN(5 * chunkSize))
			i, found = slices.BinarySearch(want, n)
			if got := slices.Collect(set.From(n)); !slices.Equal(got, want[i:]) {
				t.Fatalf("from %d come %v, want %v", n, got, want[i:])
			}
			if found {
				i++
			}
			if got := set.After(n); got != append(slices.Clip(want), 0)[i] {
				t.Fatalf("after %d comes %d, in %v", n, got, want)
			}
			if len(want) > 0 && set.First() != want[0] || len(want) == 0 && set.First() != 0 {
				t.Fatalf("the first of %v is not %d", want, set.First())
			}
		}
	}
}
