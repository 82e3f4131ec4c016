package sorted

// Heap keeps its least item first, and the others in no order that matters.
// It is quicker than a Set when few of its items will ever be taken.
type Heap[T Item[T]] []T

// NewHeap rearranges the items as a heap.
func NewHeap[T Item[T]](items []T) Heap[T] {
	h := Heap[T](items)
	for i := len(h)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
	return h
}

// Add puts an item in.
func (h *Heap[T]) Add(item T) {
	items := append(*h, item)
	for i := len(items) - 1; i > 0 && items[i].Compare(items[(i-1)/2]) < 0; i = (i - 1) / 2 {
		items[i], items[(i-1)/2] = items[(i-1)/2], items[i]
	}
	*h = items
}

// FixFirst restores the order after the first item has changed.
func (h Heap[T]) FixFirst() { h.sink(0) }

// RemoveFirst takes the least item out.
func (h *Heap[T]) RemoveFirst() {
	last := len(*h) - 1
	(*h)[0] = (*h)[last]
	*h = (*h)[:last]
	h.sink(0)
}

func (h Heap[T]) sink(i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].Compare(h[child]) < 0 {
			child++
		}
		if h[child].Compare(h[i]) >= 0 {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
