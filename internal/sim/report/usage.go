package report

import (
	"cmp"
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim"
)

// Usage is what some jobs got.
type Usage struct {
	Jobs Jobs `json:"jobs"`
	// HeldGPUHours is WorkGPUHours plus the time that evicted jobs took to leave.
	HeldGPUHours float64 `json:"heldGPUHours"`
	WorkGPUHours float64 `json:"workGPUHours"`
	// WaitSeconds is nil if no job started.
	WaitSeconds *Waits `json:"waitSeconds,omitempty"`
	// Evictions counts evicted runs by rule.
	Evictions map[string]int `json:"evictions"`
}

// Jobs counts jobs by where they stood at the end. The others add up to Submitted.
type Jobs struct {
	Submitted    int `json:"submitted"`
	Finished     int `json:"finished"`
	Expired      int `json:"expired"` // stopped at their run limit
	Running      int `json:"running"`
	Requeued     int `json:"requeued"` // evicted, and waiting again
	NeverStarted int `json:"neverStarted"`
}

// Waits describes the time from submission to first start, among jobs that started.
type Waits struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	Max float64 `json:"max"`
}

func usageOf(jobs []*sim.Record) Usage {
	held, work := gpuHours(jobs)
	usage := Usage{HeldGPUHours: round(held), WorkGPUHours: round(work), Evictions: map[string]int{}}
	var waits []time.Duration
	for _, job := range jobs {
		usage.Jobs.count(job)
		for i, run := range job.Runs {
			if i == 0 && !job.Resident {
				waits = append(waits, run.Start-job.Submit)
			}
			if run.Outcome == sim.Evicted && run.Rule != model.NoRule {
				usage.Evictions[run.Rule.String()]++
			}
		}
	}
	if len(waits) > 0 {
		usage.WaitSeconds = new(waitsOf(waits))
	}
	return usage
}

func waitsOf(waits []time.Duration) Waits {
	slices.Sort(waits)
	nearestRank := func(p int) float64 { return waits[(p*len(waits)-1)/100].Seconds() }
	return Waits{P50: nearestRank(50), P90: nearestRank(90), Max: nearestRank(100)}
}

func (j *Jobs) count(job *sim.Record) {
	j.Submitted++
	if len(job.Runs) == 0 {
		j.NeverStarted++
		return
	}
	outcome := job.Runs[len(job.Runs)-1].Outcome
	if slices.ContainsFunc(job.Runs, func(run sim.Run) bool { return run.Outcome == sim.Running }) {
		outcome = sim.Running
	}
	switch outcome {
	case sim.Expired:
		j.Expired++
	case sim.Finished:
		j.Finished++
	case sim.Running:
		j.Running++
	case sim.Evicted:
		j.Requeued++
	}
}

func gpuHours(jobs []*sim.Record) (held, work float64) {
	for _, job := range jobs {
		for _, run := range job.Runs {
			held += devices(run.GPUs) * (run.End - run.Start).Hours()
			work += devices(run.GPUs) * run.Work.Hours()
		}
	}
	return held, work
}

// peakAndBorrowed returns the most GPUs that the jobs held at once, and the
// GPU-hours that they held above a quota.
func peakAndBorrowed(jobs []*sim.Record, quota int64) (peakGPUs, borrowedGPUHours float64) {
	type change struct {
		at   time.Duration
		gpus int64
	}
	var changes []change
	for _, job := range jobs {
		for _, run := range job.Runs {
			changes = append(changes, change{run.Start, run.GPUs})
			if run.Outcome == sim.Running {
				run.End++ // so that a job that started at the very end counts towards the peak
			}
			changes = append(changes, change{run.End, -run.GPUs})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.gpus, b.gpus)) })
	var held, peak int64
	var since time.Duration
	for _, c := range changes {
		if held > quota {
			borrowedGPUHours += devices(held-quota) * (c.at - since).Hours()
		}
		held, since = held+c.gpus, c.at
		peak = max(peak, held)
	}
	return devices(peak), round(borrowedGPUHours)
}

func devices(amount int64) float64 { return float64(amount) / model.OneGPU }

func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return round(100 * part / whole)
}

// round keeps three decimals, which hides the noise of floating-point sums.
func round(value float64) float64 { return math.Round(value*1000) / 1000 }
