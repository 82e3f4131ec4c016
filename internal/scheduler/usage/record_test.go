package usage

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/engine/ledger"
)

var march = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func fixture(t testing.TB) (record *corev1.ConfigMap) {
	text, err := os.ReadFile("testdata/version1.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &record)
	}
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func reopen(t testing.TB, d *Day) *Day {
	t.Helper()
	var record corev1.ConfigMap
	if err := d.Fill(&record); err != nil {
		t.Fatal(err)
	}
	again, err := Open(&record)
	if err != nil {
		t.Fatal(err)
	}
	return again
}

func TestVersion1Opens(t *testing.T) {
	d, err := Open(fixture(t))
	if err != nil {
		t.Fatal(err)
	}
	first := ledger.Entry{
		Key: ledger.Key{Queue: "vision", Total: true}, Hour: march.Add(13 * time.Hour),
		Tally: ledger.Tally{GPU: 8, CPU: 2, Memory: 64, Charged: 6, Asked: 10, Allotted: 4},
	}
	if !d.Through.Equal(march.Add(14*time.Hour+30*time.Minute)) || d.Entries[0] != first || !slices.Equal(reopen(t, d).Entries, d.Entries) {
		t.Errorf("got %+v", d)
	}
	rows, total := (&Query{ByDay: true, ByUser: true}).Rows([]*Day{d})
	want := []Row{{Day: "2026-03-01", GPU: 2.5}, {Day: "2026-03-01", User: "ann", GPU: 6, Charged: 6, CPU: 2, Memory: 64}}
	if !slices.Equal(rows, want) || total.GPU != 8.5 {
		t.Errorf("got %+v and the total %+v", rows, total)
	}
}

func zipped(text []byte) []byte {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = packer.Write(text)
	_ = packer.Close()
	return packed.Bytes()
}

func TestDamageIsNamed(t *testing.T) {
	const day = `{"through":"2026-03-01T01:00:00Z","accounts":[{"queue":"q","hours":[%s]}]}`
	for want, packed := range map[string][]byte{
		"unexpected EOF":   fixture(t).BinaryData[dataKey][:60],
		"outside its day":  zipped([]byte(`{"through":"2026-03-03T00:00:00Z"}`)),
		"hour 24 of queue": zipped(fmt.Appendf(nil, day, `{"hour":24}`)),
		"hour 0 of queue":  zipped(fmt.Appendf(nil, day, `{"hour":0,"gpu":-1}`)),
		"more than 64 MiB": zipped(make([]byte, maxUnpacked+1)),
	} {
		record := fixture(t)
		record.BinaryData[dataKey] = packed
		if _, err := Open(record); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"through":"2026-03-01T01:00:00Z","accounts":[{"queue":"q","user":"u","hours":[{"hour":0,"gpu":1.5}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if d := (&Day{Start: march}); d.unpack(zipped(text)) == nil {
			reopen(t, d)
		}
	})
}

func TestADayThatIsTooLargeKeepsItsTotals(t *testing.T) {
	for _, c := range []struct{ queues, users int }{{10, 210}, {3000, 0}} {
		random := rand.New(rand.NewPCG(1, 2))
		var books ledger.Ledger
		for q := range c.queues {
			for u := -1; u < c.users; u++ {
				key, hours := ledger.Key{Queue: fmt.Sprint("q", q), User: fmt.Sprint("u", u)}, 2
				if u < 0 {
					key, hours = ledger.Key{Queue: key.Queue, Total: true}, 24
				}
				for h := range hours {
					x := func() float64 { return float64(u+2) + random.Float64() }
					books.Add(ledger.Entry{Key: key, Hour: march.Add(time.Duration(h) * time.Hour), Tally: ledger.Tally{GPU: x(), CPU: x(), Memory: x(), Charged: x(), Asked: x(), Allotted: x()}})
				}
			}
		}
		whole := &Day{Start: march, Through: march.Add(day), Entries: books.Entries(march, march.Add(day))}
		stored, off, users := reopen(t, whole), map[ledger.Key]float64{}, map[string]bool{}
		for _, e := range whole.Entries {
			off[ledger.Key{Queue: e.Queue, Total: e.Total}] += e.GPU
		}
		for _, e := range stored.Entries {
			off[ledger.Key{Queue: e.Queue, Total: e.Total}] -= e.GPU
			users[e.User] = true
		}
		for key, hours := range off {
			if math.Abs(hours) > 1e-3 {
				t.Fatalf("%+v: %+v is off by %g hours", c, key, hours)
			}
		}
		if len(stored.Entries) >= len(whole.Entries) || c.users > 0 && (!users[Others] || users["u0"] || !users["u209"]) {
			t.Errorf("%+v: %d of %d entries are kept, of %d users", c, len(stored.Entries), len(whole.Entries), len(users))
		}
	}
}
