package scheduler

import (
	"sync"
	"time"
)

const (
	// With more than rushWrites binds, holds and evictions under way, there is a rush.
	rushWrites = 8
	// lull is the pause that ends one.
	lull = 300 * time.Millisecond
)

// rush says when the API server is busy with the scheduler's decisions, so that status can give way.
// Evictions are only the start of a claim's work: its victims are deleted and replaced, and then it is bound.
type rush struct {
	mu      sync.Mutex
	writes  int
	victims int // evicted in this rush, and yet to go
	until   time.Time
}

func (r *rush) on(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lasts(now)
}

func (r *rush) lasts(now time.Time) bool {
	if r.writes > rushWrites || now.Before(r.until) {
		return true
	}
	r.victims = 0
	return false
}

// countWrites notes that some writes have been decided or, if n is negative, done.
func (r *rush) countWrites(n int, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lasts(now); r.writes > rushWrites {
		r.until = now.Add(lull)
	}
	r.writes += n
}

func (r *rush) victimEvicted() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.victims++
}

// podGone prolongs a rush while its victims go without a lull. Those that take their time hold nothing up.
func (r *rush) podGone(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lasts(now) && r.victims > 0 {
		r.victims, r.until = r.victims-1, now.Add(lull)
	}
}
