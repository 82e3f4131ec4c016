package scheduler

import (
	"testing"
	"time"
)

func TestARushLastsWhileItsVictimsGo(t *testing.T) {
	for _, c := range []struct {
		name          string
		victims, gone int
		every         time.Duration
		want          bool
	}{
		{"a few evictions", rushWrites, 2, 0, false},
		{"victims that go at once", 20, 20, lull / 2, true},
		{"victims that take their time", 20, 1, 2 * lull, false},
		{"other pods that go afterwards", 20, 25, lull / 2, false},
	} {
		var r rush
		now := time.Unix(1, 0)
		r.countWrites(c.victims, now)
		for range c.victims {
			r.victimEvicted()
			r.countWrites(-1, now)
		}
		for range c.gone {
			now = now.Add(c.every)
			r.podGone(now)
		}
		if got := r.on(now); got != c.want {
			t.Errorf("%s: got %t, want %t", c.name, got, c.want)
		}
		if r.on(now.Add(lull)) {
			t.Errorf("%s: the rush outlasts a lull", c.name)
		}
	}
}
