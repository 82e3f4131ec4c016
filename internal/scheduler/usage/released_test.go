package usage

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/engine/ledger"
)

// The release at commit d100473 wrote these records. Never write them again. The second day
// has two: a first that stopped early, and the one that a later scheduler wrote in its place.
func TestReleasedRecordsOpen(t *testing.T) {
	text, err := os.ReadFile("testdata/d100473/records.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var records []*corev1.ConfigMap
	if err := yaml.UnmarshalStrict(text, &records); err != nil {
		t.Fatal(err)
	}
	want := releasedDays()
	got, faults := read(records, want[0].Start, want[1].Through, Open)
	if len(faults) > 0 {
		t.Error(faults)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func releasedDays() []*Day {
	hour := func(n int) time.Time { return time.Date(2026, time.March, 1, n, 0, 0, 0, time.UTC) }
	research, vision := ledger.Key{Queue: "research", Total: true}, ledger.Key{Queue: "vision", Total: true}
	ada := ledger.Key{Queue: "vision", User: "ada"}
	return []*Day{
		{Record: "allot-usage-2026-03-01", Start: hour(0), Through: hour(24), Entries: []ledger.Entry{
			{Key: research, Hour: hour(0), Tally: ledger.Tally{GPU: 8.75, CPU: 35, Memory: 280}},
			{Key: research, Hour: hour(23), Tally: ledger.Tally{GPU: 16, CPU: 64, Memory: 512}},
			{Key: vision, Hour: hour(0), Tally: ledger.Tally{GPU: 8.75, CPU: 35, Memory: 280, Charged: 8, Asked: 24, Allotted: 12.5}},
			{Key: vision, Hour: hour(12), Tally: ledger.Tally{Allotted: 12.5}},
			{Key: vision, Hour: hour(23), Tally: ledger.Tally{GPU: 16, CPU: 64, Memory: 512, Charged: 16, Asked: 16, Allotted: 12.5}},
			{Key: ledger.Key{Queue: "vision"}, Hour: hour(0), Tally: ledger.Tally{GPU: 0.5, CPU: 2, Memory: 16}},
			{Key: ledger.Key{Queue: "vision", User: "(others)"}, Hour: hour(0), Tally: ledger.Tally{GPU: 0.25, CPU: 1, Memory: 8}},
			{Key: ada, Hour: hour(0), Tally: ledger.Tally{GPU: 8, CPU: 32, Memory: 256, Charged: 8}},
			{Key: ada, Hour: hour(23), Tally: ledger.Tally{GPU: 16, CPU: 64, Memory: 512, Charged: 16}},
		}},
		{Record: "allot-usage-2026-03-02-2", Start: hour(24), Through: hour(25).Add(30*time.Minute + 500*time.Millisecond), Entries: []ledger.Entry{
			{Key: vision, Hour: hour(24), Tally: ledger.Tally{GPU: 16, CPU: 64, Memory: 512, Charged: 16, Asked: 16, Allotted: 12.5}},
			{Key: vision, Hour: hour(25), Tally: ledger.Tally{GPU: 8, CPU: 32, Memory: 256, Charged: 8, Asked: 8, Allotted: 6.25}},
			{Key: ada, Hour: hour(25), Tally: ledger.Tally{GPU: 8, CPU: 32, Memory: 256, Charged: 8}},
		}},
	}
}
