package v1alpha1

import (
	"testing"
	"time"
)

func TestDurationParse(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[Duration]time.Duration{
		"": 0, "0": 0, "0s": 0, "90s": 90 * time.Second, "250ms": 250 * time.Millisecond,
		"1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "2w1d": 15 * day,
	} {
		if got, err := text.Parse(); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []Duration{"soon", "5", "1d5", "-1h", "1y", "1..5d", "1h 30m", "99999w", "15000w15000w"} {
		if got, err := text.Parse(); err == nil {
			t.Errorf("%q is %v; want an error", text, got)
		}
	}
}
