package model

import "time"

const (
	// DefaultWindow is how far back usage counts.
	DefaultWindow = 7 * 24 * time.Hour
	// MaxWindow is the furthest back that it can.
	MaxWindow = 31 * 24 * time.Hour
	// DefaultMaxContract is the longest contract under budgets that set no maximum.
	DefaultMaxContract = 8 * time.Hour
	// DebugContract is the longest contract that may use the debug lane.
	DebugContract = 15 * time.Minute
)

// Budget gives a queue a part of its parent's GPU time.
type Budget struct {
	Queue   string
	Created time.Time
	Percent float64
	// Window and MaxContract are inherited when nil.
	Window, MaxContract *time.Duration
	// Problem, unless empty, says why the budget is invalid. It then has no effect.
	Problem string
}

// Plan is where and when a queue's senior group will start at the latest.
type Plan struct {
	Nodes []string // sorted
	// Due is when the last of the work in its way ends or may be evicted.
	Due time.Time
	// Start adds the time that this work takes to stop. It is what users are promised.
	Start time.Time
}
