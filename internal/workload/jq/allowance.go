package jq

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// stepLimit stops an endless loop at the same point on any machine, and before it has
	// gathered much. The largest shape that a built-in map can yield takes a few million.
	stepLimit = 10_000_000
	// timeLimit stops an expression whose steps are few but costly.
	timeLimit = 10 * time.Second

	// memoryLimit bounds all that one run makes, in bytes. Of that, one value may be
	// valueLimit and one string stringLimit, each more than a cluster stores in an object.
	memoryLimit = 64 << 20
	valueLimit  = 16 << 20
	stringLimit = 2 << 20
)

// ErrTooSlow is the cause of the error from an expression that was stopped.
var ErrTooSlow = errors.New("did not finish")

// allowance is the context of one run. gojq calls Done before every step, which
// is the only way that it offers to count them.
type allowance struct {
	context.Context
	cancel      context.CancelFunc
	steps, most int
	bytes       int
	patience    time.Duration
}

func newAllowance(steps int, patience time.Duration) *allowance {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	return &allowance{Context: ctx, cancel: cancel, most: steps, patience: patience}
}

func (a *allowance) Done() <-chan struct{} {
	if a.steps++; a.steps > a.most {
		a.cancel()
	}
	return a.Context.Done()
}

// charge ends the run once it has made too much. No try in the expression can catch that.
func (a *allowance) charge(count, each int) {
	if each > 0 && count > (memoryLimit-a.bytes)/each {
		a.bytes = memoryLimit + 1
		a.cancel()
		return
	}
	a.bytes += count * each
}

func (a *allowance) Err() error {
	switch {
	case a.bytes > memoryLimit:
		return fmt.Errorf("%w within its memory: %d MiB in all, %d MiB for a value and %d MiB for a string", ErrTooSlow, memoryLimit>>20, valueLimit>>20, stringLimit>>20)
	case a.steps > a.most:
		return fmt.Errorf("%w in %d steps", ErrTooSlow, a.most)
	case a.Context.Err() != nil:
		return fmt.Errorf("%w in %v", ErrTooSlow, a.patience)
	}
	return nil
}
