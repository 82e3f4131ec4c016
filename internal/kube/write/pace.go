package write

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A Pace allows so many writes, and twice as many in a burst.
	writesPerSecond = 100
	// maxYield is how long one write waits for more urgent ones to pass.
	maxYield  = time.Second
	yieldPoll = 20 * time.Millisecond
)

// Pace spaces out one kind of write.
type Pace struct {
	limiter *rate.Limiter
	busy    func() bool
}

// NewPace returns a Pace whose writes give way while busy, which may be nil, reports more urgent ones.
func NewPace(busy func() bool) Pace {
	return Pace{rate.NewLimiter(writesPerSecond, 2*writesPerSecond), busy}
}

// Wait returns when one more write may be made.
func (p Pace) Wait(ctx context.Context) error {
	deadline := time.Now().Add(maxYield)
	for p.busy != nil && p.busy() && time.Now().Before(deadline) && ctx.Err() == nil {
		time.Sleep(yieldPoll)
	}
	return p.limiter.Wait(ctx)
}
