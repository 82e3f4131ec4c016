package heap

import "testing"

func TestMemoryIsReleasedOnceAfterEachBurst(t *testing.T) {
	const live = 100 << 20
	var b bursts
	for i, look := range []struct {
		allocated uint64
		want      bool
	}{
		{200 << 20, false}, {400 << 20, false}, {400<<20 + 500, true}, {400<<20 + 900, false},
		{410 << 20, false}, {410 << 20, false}, // too small a burst
		{430 << 20, false}, {430 << 20, true},
	} {
		if got := b.ended(look.allocated, live); got != look.want {
			t.Errorf("look %d: got %t, want %t", i, got, look.want)
		}
	}
}
