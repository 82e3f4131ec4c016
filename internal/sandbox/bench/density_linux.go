package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox"
)

// For density, a sandbox goes to the store almost as soon as it has answered, and few are awake at once.
const densityRoom = 3

var densityIdle = sandbox.Idle{
	Pause: sandbox.Duration(200 * time.Millisecond), Suspend: sandbox.Duration(300 * time.Millisecond), Store: sandbox.Duration(300 * time.Millisecond),
}

// measureDensity gives each sandbox a slot of the interval, and sends its request at a random moment of that slot.
func (b *bench) measureDensity(ctx context.Context, s *served) error {
	fmt.Fprintf(b.Progress, "sending %d sandboxes a request each %v, for %v\n", b.Sandboxes, b.Interval, b.Interval*time.Duration(b.Rounds))
	all, err := s.Create(ctx, sandbox.Creation{Name: "agent", Template: "bench", Count: b.Sandboxes})
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var times []time.Duration
	var agents sync.WaitGroup
	r := &b.report
	began, slot := time.Now(), max(b.Interval/time.Duration(b.Sandboxes), 1)
	for i, one := range all {
		agents.Go(func() {
			for round := range b.Rounds {
				select {
				case <-ctx.Done():
				case <-time.After(time.Until(began.Add(time.Duration(round)*b.Interval + time.Duration(i)*slot + rand.N(slot)))):
				}
				took, err := s.ask(ctx, one.Name, round+1)
				mu.Lock()
				if times = append(times, took); err != nil && ctx.Err() == nil {
					r.Failed++
					fmt.Fprintln(b.Progress, "a request failed:", err)
				}
				mu.Unlock()
			}
		})
	}
	done := make(chan struct{})
	go func() { agents.Wait(); time.Sleep(settle); close(done) }()
	var peak, uncached int64
	for {
		select {
		case <-time.After(10 * time.Millisecond):
			used := s.group.MemoryUsed()
			peak, uncached = max(peak, used), max(uncached, used-s.group.MemoryCached())
		case <-done:
			r.Sandboxes, r.Requests, r.DensityP95 = b.Sandboxes, len(times), percentile(times, 95)
			r.PeakMiB, r.PeakUncachedMiB = mebibytes(peak), mebibytes(uncached)
			r.Density = rounded(r.RunningMiB * float64(b.Sandboxes) / r.PeakMiB)
			return ctx.Err()
		}
	}
}
