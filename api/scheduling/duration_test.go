package scheduling_test

import (
	"testing"
	"time"

	"allot.sh/allot/api/scheduling"
)

func TestDurationParse(t *testing.T) {
	for text, want := range map[scheduling.Duration]time.Duration{"": 0, "0s": 0, "1h30m": 90 * time.Minute, "-1s": -time.Second} {
		if got, err := text.Parse(); got != want || err != nil {
			t.Errorf("%q parses as %v, %v; want %v", text, got, err, want)
		}
	}
	const want = `"2d" is not a duration such as 90s or 1h30m`
	if _, err := scheduling.Duration("2d").Parse(); err == nil || err.Error() != want {
		t.Errorf("got error %v, want %s", err, want)
	}
}
