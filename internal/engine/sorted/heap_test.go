package sorted

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestHeapKeepsItsLeastFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	want := make([]number, 300)
	for i := range want {
		want[i] = number(random.IntN(100))
	}
	for heap := NewHeap(slices.Clone(want)); len(want) > 0; {
		slices.Sort(want)
		if len(heap) != len(want) || heap[0] != want[0] {
			t.Fatalf("got %v, want the items %v", heap, want)
		}
		if more := number(random.IntN(40)); more < 20 {
			heap[0], want[0] = heap[0]+more, want[0]+more
			heap.FixFirst()
		} else if more < 28 {
			item := number(random.IntN(150))
			heap.Add(item)
			want = slices.Insert(want, 0, item)
		} else {
			want = want[1:]
			heap.RemoveFirst()
		}
	}
}
