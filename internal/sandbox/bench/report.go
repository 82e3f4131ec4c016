// Package bench measures sandboxes through a gateway, on this machine.
package bench

import (
	"io"
	"math"
	"slices"
	"time"
)

// Options size a run.
type Options struct {
	// Wakes is how many wake-ups of each kind are timed, and Burst how many sandboxes start at once.
	Wakes, Burst int
	// For density, each of Sandboxes gets Rounds requests, about Interval apart.
	Sandboxes, Rounds int
	Interval          time.Duration
	// Idle is how long sandboxes are left alone before their first answer is timed.
	Idle time.Duration
	// Python is an interpreter on this machine, of which the sandboxes get a copy.
	Python   string
	Progress io.Writer
}

// Report is what a run measured.
type Report struct {
	Version int `json:"version"`
	// Milliseconds from a request to its whole answer. Wake is from a local snapshot.
	WakeP50      float64 `json:"wake_p50_ms"`
	WakeP95      float64 `json:"wake_p95_ms"`
	PauseWakeP50 float64 `json:"pause_wake_p50_ms"`
	PauseWakeP95 float64 `json:"pause_wake_p95_ms"`
	StoreWakeP50 float64 `json:"store_wake_p50_ms"`
	StoreWakeP95 float64 `json:"store_wake_p95_ms"`
	PlainP50     float64 `json:"plain_restore_p50_ms"`
	// IdleWake is after Options.Idle, and IdlePlain the plain restores that took turns with it.
	IdleWakeP50  float64 `json:"idle_wake_p50_ms"`
	IdleWakeP95  float64 `json:"idle_wake_p95_ms"`
	IdlePlainP50 float64 `json:"idle_plain_restore_p50_ms"`
	// Starts count from the call that creates a burst to its last answer. The first burst finds no spares.
	FirstStartsPerSecond float64 `json:"first_starts_per_second"`
	StartsPerSecond      float64 `json:"starts_per_second"`
	// A command is run in each of Sandboxes at once.
	CommandsSeconds float64 `json:"commands_seconds"`
	CommandsFailed  int     `json:"commands_failed"`

	// Density is RunningMiB for every sandbox, over PeakMiB. Memory is all that the
	// service's cgroup is charged for: gateway, worker, sandboxes, kernel and page cache.
	Density    float64 `json:"density"`
	RunningMiB float64 `json:"running_sandbox_mib"`
	PeakMiB    float64 `json:"peak_mib"`
	// PeakUncachedMiB leaves the page cache out.
	PeakUncachedMiB float64 `json:"peak_uncached_mib"`
	Sandboxes       int     `json:"density_sandboxes"`
	Requests        int     `json:"density_requests"`
	Failed          int     `json:"density_failed"`
	DensityP95      float64 `json:"density_request_p95_ms"`
}

func rounded(x float64) float64 { return math.Round(x*10) / 10 }

// percentile returns one by nearest rank, in milliseconds.
func percentile(times []time.Duration, p float64) float64 {
	rank := int(math.Ceil(p / 100 * float64(len(times))))
	return rounded(slices.Sorted(slices.Values(times))[rank-1].Seconds() * 1000)
}
