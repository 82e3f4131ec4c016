// Package usage is the engine's ledger as the cluster stores it: one ConfigMap for each UTC day. Package keeper writes them.
//
// A record holds a day's totals so far, never an increment, and says when they end. Days are
// written oldest first, so whenever a writer dies, the records together are the whole ledger up
// to the end of the newest. The next scheduler charges from there, and no time counts twice.
package usage

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/engine/ledger"
	"allot.sh/allot/internal/kube"
)

const (
	// Name is what the ledger is called in errors, and how its records' names begin.
	Name = kube.UsageName

	version    = "1"
	versionKey = "version"
	dataKey    = "usage.json.gz"
	// A ConfigMap takes 1 MiB. The other limit is on what that may unpack to.
	maxPacked   = 900 << 10
	maxUnpacked = 64 << 20
	// maxSeconds is more of any resource than an hour of any cluster has.
	maxSeconds = 1e15

	day = 24 * time.Hour
)

// Day is one record.
type Day struct {
	Start time.Time
	// Through is when its entries end: the end of the day, or the last checkpoint in it.
	Through time.Time
	// Entries are by account, and then by hour.
	Entries []ledger.Entry

	// Record is the name of its ConfigMap, once it has one.
	Record string
}

// storedDay is version 1 of the format. Amounts are in GPU-seconds, core-seconds and GiB-seconds.
type storedDay struct {
	Through  time.Time       `json:"through"`
	Accounts []storedAccount `json:"accounts"`
}

type storedAccount struct {
	Queue string       `json:"queue"`
	Total bool         `json:"total,omitzero"`
	User  string       `json:"user,omitzero"`
	Hours []storedHour `json:"hours"`
}

type storedHour struct {
	Hour     int     `json:"hour"`
	GPU      float64 `json:"gpu,omitzero"`
	CPU      float64 `json:"cpu,omitzero"`
	Memory   float64 `json:"memory,omitzero"`
	Charged  float64 `json:"charged,omitzero"`
	Asked    float64 `json:"asked,omitzero"`
	Allotted float64 `json:"allotted,omitzero"`
}

// StartOfDay returns the UTC midnight at or before a time.
func StartOfDay(t time.Time) time.Time { return t.UTC().Truncate(day) }

// RecordName names a day's first record or, if that cannot be read, one that stands in for it.
func RecordName(start time.Time, try int) string {
	name := Name + "-" + start.Format(time.DateOnly)
	if try > 1 {
		return fmt.Sprint(name, "-", try)
	}
	return name
}

// DayOf returns the start of the day that a record's name gives.
func DayOf(name string) (time.Time, error) {
	date, ok := strings.CutPrefix(name, Name+"-")
	start, err := time.Parse(time.DateOnly, date[:min(len(date), len(time.DateOnly))])
	if !ok || err != nil {
		return start, errors.New("its name gives no day")
	}
	return start, nil
}

// pack returns the day in its stored form, or nil if that is too large.
func (d *Day) pack() ([]byte, error) {
	seconds := func(hours float64) float64 { return min(max(math.Round(hours*3600*100)/100, 0), maxSeconds) }
	stored := storedDay{Through: d.Through.UTC(), Accounts: []storedAccount{}}
	for i, e := range d.Entries {
		if i == 0 || e.Key != d.Entries[i-1].Key {
			stored.Accounts = append(stored.Accounts, storedAccount{Queue: e.Queue, Total: e.Total, User: e.User})
		}
		a := &stored.Accounts[len(stored.Accounts)-1]
		a.Hours = append(a.Hours, storedHour{
			e.Hour.UTC().Hour(), seconds(e.GPU), seconds(e.CPU), seconds(e.Memory), seconds(e.Charged), seconds(e.Asked), seconds(e.Allotted),
		})
	}
	text, err := json.Marshal(stored)
	if err != nil || len(text) > maxUnpacked {
		return nil, err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(text)
	if err = errors.Join(err, packer.Close()); err != nil || packed.Len() > maxPacked {
		return nil, err
	}
	return packed.Bytes(), nil
}

// Fill makes a ConfigMap the day's record, coarser if that is needed for it to fit.
func (d *Day) Fill(record *corev1.ConfigMap) error {
	packed, err := d.packWithinLimits()
	if err != nil {
		return err
	}
	if record.Name == "" {
		record.Name = RecordName(d.Start, 1)
	}
	if record.Labels == nil {
		record.Labels = map[string]string{}
	}
	record.Labels[api.UsageLabel] = "true"
	record.Data, record.BinaryData = map[string]string{versionKey: version}, map[string][]byte{dataKey: packed}
	return nil
}

// Open reads a record.
func Open(record *corev1.ConfigMap) (*Day, error) {
	start, err := DayOf(record.Name)
	switch found := record.Data[versionKey]; {
	case err != nil:
		return nil, err
	case record.Labels[api.UsageLabel] != "true":
		return nil, fmt.Errorf("it lacks the label %s", api.UsageLabel)
	case found != version:
		return nil, fmt.Errorf("it is of version %.20q, and this Allot reads version %s", found, version)
	}
	d := &Day{Start: start, Record: record.Name}
	if err := d.unpack(record.BinaryData[dataKey]); err != nil {
		return nil, fmt.Errorf("its %s is damaged: %w", dataKey, err)
	}
	return d, nil
}

func (d *Day) unpack(packed []byte) error {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, maxUnpacked+1))
	if err != nil {
		return err
	}
	if len(text) > maxUnpacked {
		return fmt.Errorf("it unpacks to more than %d MiB", maxUnpacked>>20)
	}
	var stored storedDay
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	if d.Through = stored.Through; d.Through.Before(d.Start) || d.Through.After(d.Start.Add(day)) {
		return fmt.Errorf("it ends at %s, outside its day", d.Through.Format(time.RFC3339))
	}
	for _, a := range stored.Accounts {
		for _, h := range a.Hours {
			if h.Hour < 0 || h.Hour > 23 || min(h.GPU, h.CPU, h.Memory, h.Charged, h.Asked, h.Allotted) < 0 ||
				max(h.GPU, h.CPU, h.Memory, h.Charged, h.Asked, h.Allotted) > maxSeconds {
				return fmt.Errorf("hour %d of queue %.64q is out of range", h.Hour, a.Queue)
			}
			d.Entries = append(d.Entries, ledger.Entry{
				Key: ledger.Key{Queue: a.Queue, Total: a.Total, User: a.User}, Hour: d.Start.Add(time.Duration(h.Hour) * time.Hour),
				Tally: ledger.Tally{
					GPU: h.GPU / 3600, CPU: h.CPU / 3600, Memory: h.Memory / 3600, Charged: h.Charged / 3600, Asked: h.Asked / 3600, Allotted: h.Allotted / 3600,
				},
			})
		}
	}
	return nil
}
