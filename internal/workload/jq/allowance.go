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
)

// ErrTooSlow is the cause of the error from an expression that was stopped.
var ErrTooSlow = errors.New("did not finish")

// allowance is the context of one run. gojq calls Done before every step, which
// is the only way that it offers to count them.
type allowance struct {
	context.Context
	cancel      context.CancelFunc
	steps, most int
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

func (a *allowance) Err() error {
	switch {
	case a.steps > a.most:
		return fmt.Errorf("%w in %d steps", ErrTooSlow, a.most)
	case a.Context.Err() != nil:
		return fmt.Errorf("%w in %v", ErrTooSlow, a.patience)
	}
	return nil
}
