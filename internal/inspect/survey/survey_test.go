package survey

import (
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"allot.sh/allot/internal/inspect/replica"
	"allot.sh/allot/internal/model"
)

// slowCluster has one node, and takes a tenth of a second to be read.
type slowCluster struct {
	gpus    uint64
	looks   int
	restive bool // it has always changed
}

func (c *slowCluster) Version() uint64 {
	if c.restive {
		return uint64(time.Now().UnixNano())
	}
	return c.gpus
}

func (c *slowCluster) State() *replica.State {
	c.looks++
	state := &replica.State{Version: c.Version(), Taken: time.Now()}
	state.Facts.Nodes = []model.Node{{Name: "a", Size: model.Size{Amounts: model.Amounts{model.GPU: int64(c.gpus) * model.OneGPU}}}}
	time.Sleep(100 * time.Millisecond)
	return state
}

func TestAClusterAtRestIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Survey
		if _, _, err := s.View(); !errors.Is(err, ErrNotReady) {
			t.Errorf("with no source, got %v", err)
		}
		c := &slowCluster{gpus: 8}
		s.Follow(c)
		_, _, _ = s.View()
		for range 60 {
			time.Sleep(sampleEvery)
			s.sample()
			_, _ = s.Summary()
		}
		if c.looks != 1 || s.view != nil {
			t.Errorf("it was read %d times, and the view is kept: %t", c.looks, s.view != nil)
		}

		c.gpus = 16
		s.sample()
		if history := s.History(time.Time{}); len(history) != 2 || history[0].Ready != 8 || history[1].Ready != 16 || s.view != nil {
			t.Errorf("the history is %v, and the view is kept: %t", history, s.view != nil)
		}
	})
}

func TestABusyClusterIsReadWithRests(t *testing.T) {
	for name, test := range map[string]struct {
		ask   func(*Survey)
		looks int
	}{
		"people":  {func(s *Survey) { _, _, _ = s.View() }, 120},
		"metrics": {func(s *Survey) { _, _ = s.Summary() }, 12},
		"history": {(*Survey).sample, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			var s Survey
			c := &slowCluster{restive: true}
			s.Follow(c)
			for range 12_000 {
				test.ask(&s)
				time.Sleep(10 * time.Millisecond)
			}
			if c.looks != test.looks {
				t.Errorf("two minutes of questions for %s read it %d times, want %d", name, c.looks, test.looks)
			}
		})
	}
}

// Whatever the pace of changes, the history stays small, and one that lasted is never lost.
func TestHistoryIsThinnedFaithfully(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h, all history
	now := time.Unix(0, 0)
	for i := range 20_000 {
		pause := time.Duration(1+random.IntN(10)) * time.Second
		if random.IntN(2000) == 0 {
			pause = time.Hour
		}
		now = now.Add(pause)
		all = append(all, Sample{Time: now, Allocated: float64(i)})
		if h.add(all[i]); len(h) > 1000 {
			t.Fatalf("it has grown to %d samples", len(h))
		}
	}
	if age := now.Sub(h[0].Time); age != Remembered {
		t.Errorf("it goes back %v", age)
	}
	for i, s := range all[:len(all)-1] {
		if all[i+1].Time.Sub(s.Time) == time.Hour && now.Sub(s.Time) < Remembered {
			if got := h.since(s.Time.Add(time.Second))[0]; got.Allocated != s.Allocated {
				t.Errorf("sample %d held for an hour, and %g stands in its place", i, got.Allocated)
			}
		}
	}
}
