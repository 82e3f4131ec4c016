package survey

import (
	"slices"
	"sort"
	"time"
)

const (
	// Remembered is how far back the history goes.
	Remembered = 24 * time.Hour
	// Samples stand at least this part of their age apart, so a day is a few hundred of them.
	grain        = 100
	closest      = time.Second
	queuesInEach = 8
)

// Sample is the cluster's GPUs from one moment until the next sample.
type Sample struct {
	Time      time.Time `json:"time"`
	Ready     float64   `json:"ready"`
	Allocated float64   `json:"allocated"`
	Pending   float64   `json:"pending"`
	// Queues are those that hold most.
	Queues []Holding `json:"queues"`
}

// Holding is what one queue holds.
type Holding struct {
	Name string  `json:"name"`
	GPUs float64 `json:"gpus"`
}

func sampleOf(s *Summary, at time.Time) Sample {
	sample := Sample{Time: at, Ready: s.Total.Ready.GPU, Allocated: s.Total.Allocated.GPU, Pending: s.Total.Waiting.GPU, Queues: []Holding{}}
	for _, q := range s.Busiest(queuesInEach) {
		sample.Queues = append(sample.Queues, Holding{q.Name, q.Allocated.GPU})
	}
	return sample
}

func (a Sample) same(b Sample) bool {
	return a.Ready == b.Ready && a.Allocated == b.Allocated && a.Pending == b.Pending && slices.Equal(a.Queues, b.Queues)
}

// history is in order of time.
type history []Sample

// add appends a sample, and drops those that held too briefly to be seen from here.
func (h *history) add(sample Sample) {
	if n := len(*h); n > 0 && (*h)[n-1].same(sample) {
		return
	}
	all := append(h.since(sample.Time.Add(-Remembered)), sample)
	kept := all[:0]
	for i, s := range all {
		// The sample that ends a burst may hold for hours, so it is the next one's distance that counts.
		if gap := max(closest, sample.Time.Sub(s.Time)/grain); i == 0 || i == len(all)-1 ||
			all[i+1].Time.Sub(kept[len(kept)-1].Time) >= 2*gap {
			kept = append(kept, s)
		}
	}
	*h = kept
}

// since returns a copy of the samples from then on. The first is the one that held then, if any did.
func (h history) since(then time.Time) []Sample {
	later := sort.Search(len(h), func(i int) bool { return h[i].Time.After(then) })
	samples := slices.Clone(h[max(0, later-1):])
	if later > 0 {
		samples[0].Time = then
	}
	return samples
}
