package scheduler

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics counts what has really happened: a bind or an eviction only once the API server has accepted it.
type Metrics struct {
	passes                                prometheus.Histogram
	boundPods, evictedPods, evictedGroups *prometheus.CounterVec
}

// NewMetrics registers the scheduler's metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Metrics{
		passes: with.NewHistogram(prometheus.HistogramOpts{
			Name: "allot_pass_seconds", Help: "Time that the engine takes over each pass.", Buckets: prometheus.ExponentialBuckets(1e-5, 4, 10),
		}),
		boundPods:     counter("allot_bound_pods_total", "Pods bound to a node.", "queue"),
		evictedPods:   counter("allot_evicted_pods_total", "Pods evicted.", "queue", "rule"),
		evictedGroups: counter("allot_evicted_groups_total", "Times that a PodGroup lost all its pods to eviction.", "queue", "rule"),
	}
}

// forgetQueue drops the series of a queue that has gone.
func (m *Metrics) forgetQueue(name string) {
	for _, counters := range []*prometheus.CounterVec{m.boundPods, m.evictedPods, m.evictedGroups} {
		counters.DeletePartialMatch(prometheus.Labels{"queue": name})
	}
}
