// Package survey decides when the cluster is looked over for the dashboard and
// the metrics. A look costs time in proportion to the cluster, so one is taken
// only after a change, is shared by all who ask, and is followed by a rest.
package survey

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"allot.sh/allot/internal/inspect/contain"
	"allot.sh/allot/internal/inspect/replica"
	"allot.sh/allot/internal/inspect/view"
)

// ErrNotReady is the answer until the cluster has been read.
var ErrNotReady = errors.New("the cluster has not been read yet")

// Source knows the cluster. Its version rises with each change.
type Source interface {
	Version() uint64
	State() *replica.State
}

// rest is how long the last look serves a changed cluster: so many times what it cost, up to a bound.
type rest struct {
	times   int64
	longest time.Duration
}

var (
	forPeople  = rest{10, 5 * time.Second}
	forMetrics = rest{100, 30 * time.Second}
	forHistory = rest{400, 5 * time.Minute}
)

const (
	sampleEvery = time.Minute
	// keepView is how long the large result of a look outlives its last reader.
	keepView     = time.Minute
	budgetsStand = time.Minute
)

// Survey is safe for concurrent use. It has no source until [Survey.Follow].
type Survey struct {
	// Log hears of a look that panics.
	Log *slog.Logger

	mu      sync.Mutex
	source  Source
	version uint64
	looked  time.Time // when the last look ended
	cost    time.Duration
	view    *view.View // nil while nobody reads it
	read    time.Time
	summary *Summary
	history history
}

// Follow sets where the cluster is read from; nil for nowhere, for now.
func (s *Survey) Follow(source Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source, s.view, s.summary = source, nil, nil
}

// View returns the whole cluster, and its summary.
func (s *Survey) View() (*view.View, *Summary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source == nil {
		return nil, nil, ErrNotReady
	}
	if s.view == nil || s.due(forPeople) {
		v, err := s.look()
		if err != nil {
			return nil, nil, err
		}
		s.view = v
	}
	s.read = time.Now()
	return s.view, s.summary, nil
}

// Summary returns the cluster's totals.
func (s *Survey) Summary() (*Summary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source == nil {
		return nil, ErrNotReady
	}
	if err := s.summarize(forMetrics); err != nil {
		return nil, err
	}
	return s.summary, nil
}

// History returns the samples that bear on the time since then, oldest first.
func (s *Survey) History(since time.Time) []Sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.history.since(since)
}

// Run samples the cluster for the history until the context ends.
func (s *Survey) Run(ctx context.Context) {
	// The first samples come sooner, so that a new dashboard has something to draw.
	for wait := 2 * time.Second; ; wait = min(2*wait, sampleEvery) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			s.sample()
		}
	}
}

func (s *Survey) sample() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.read) > keepView {
		s.view = nil
	}
	if s.source != nil {
		_ = s.summarize(forHistory) // it has been logged
	}
}

func (s *Survey) summarize(r rest) error {
	if s.summary != nil && !s.due(r) {
		return nil
	}
	v, err := s.look()
	if err == nil && s.view != nil {
		s.view = v
	}
	return err
}

func (s *Survey) due(r rest) bool {
	age := time.Since(s.looked)
	// Budgets move with the clock alone, but the history does not hold them.
	aged := r != forHistory && len(s.summary.Budgets) > 0 && age >= budgetsStand
	return (aged || s.source.Version() != s.version) && age >= min(time.Duration(r.times)*s.cost, r.longest)
}

func (s *Survey) look() (v *view.View, err error) {
	began := time.Now()
	err = contain.Panic(func() {
		v = view.New(s.source.State())
		s.summary = summarize(v)
	})
	if err != nil {
		s.Log.Error("cannot look over the cluster", "error", err)
		return nil, err
	}
	s.version = v.State.Version
	s.history.add(sampleOf(s.summary, began))
	s.looked = time.Now()
	s.cost = s.looked.Sub(began)
	return v, nil
}
