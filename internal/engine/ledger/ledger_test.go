package ledger

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	team  = Key{Queue: "team", Total: true}
)

func at(hours float64) time.Time { return epoch.Add(time.Duration(hours * float64(time.Hour))) }

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-6 {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

// The naive twin keeps one number for each minute.
func TestSumsEqualAMinuteByMinuteRecord(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var l Ledger
		var minutes []float64
		for range 60 {
			rate := float64(random.IntN(3) * random.IntN(9))
			l.SetRate(team, at(float64(len(minutes))/60), Tally{GPU: rate})
			for range random.IntN(200) {
				minutes = append(minutes, rate)
			}
			now, from := at(float64(len(minutes))/60), random.IntN(len(minutes)/60+1)
			want := 0.0
			for _, rate := range minutes[from*60:] {
				want += rate / 60
			}
			near(t, "the sum", l.Since(team, at(float64(from)), now).GPU, want)

			var restored Ledger
			for _, entry := range l.Entries(epoch, now) {
				restored.Add(entry)
			}
			if !reflect.DeepEqual(restored.Entries(epoch, now), l.Entries(epoch, now)) {
				t.Fatalf("seed %d: the entries do not survive a round trip", seed)
			}
		}
	}
}

func TestTheWindowSlidesThroughAnHour(t *testing.T) {
	var l Ledger
	l.SetRate(team, at(0), Tally{GPU: 8})
	near(t, "half of an hour that is still running", l.Since(team, at(0.25), at(0.5)).GPU, 2)
	near(t, "a window that begins within an hour", l.Since(team, at(0.75), at(3.5)).GPU, 22)
}

func TestOwedIsTheSmallerOfEachHour(t *testing.T) {
	var l Ledger
	l.SetRate(team, at(0), Tally{Allotted: 10, Asked: 30})
	l.SetRate(team, at(2), Tally{Allotted: 10, Asked: 4})
	near(t, "owed", l.Owed(team, epoch, at(5)), 2*10+3*4)
}

func TestMeanDecaysOnlyWithAHalfLife(t *testing.T) {
	var l Ledger
	l.SetRate(team, at(0), Tally{GPU: 6})
	l.SetRate(team, at(1), Tally{})
	near(t, "the plain mean", l.Mean(team, at(-100), at(2), 0).GPU, 3)
	near(t, "the decayed mean", l.Mean(team, at(-100), at(2), time.Hour).GPU, 2)
}

func TestAClockSetBackBooksNothingTwice(t *testing.T) {
	var l Ledger
	l.SetRate(team, at(0), Tally{GPU: 1})
	l.SetRate(team, at(2), Tally{GPU: 1})
	l.SetRate(team, at(1), Tally{GPU: 1})
	near(t, "the sum", l.Since(team, epoch, at(3)).GPU, 3)
}

func TestForgetBoundsWhatIsKept(t *testing.T) {
	var l Ledger
	l.SetRate(team, at(0), Tally{GPU: 1})
	l.Book(Key{Queue: "team", User: "ada"}, at(0), at(5), Tally{GPU: 1})
	l.Forget(at(7), at(9), at(10))
	if entries := l.Entries(epoch, at(10)); len(entries) != 3 || len(l.accounts) != 1 {
		t.Errorf("kept %v", entries)
	}
}
