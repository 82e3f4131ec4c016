// Package report sums up a replay, and writes it for people and for programs.
package report

import (
	"cmp"
	"maps"
	"slices"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/sim"
	"allot.sh/allot/internal/sim/trace"
)

// Report is the outcome of a replay in figures. Its JSON form is a promise to
// users, set out in docs/simulator.md.
type Report struct {
	Nodes int     `json:"nodes"`
	GPUs  float64 `json:"gpus"`
	// Seconds runs from the first submission to the end.
	Seconds          float64    `json:"seconds"`
	Ending           sim.Ending `json:"ending"`
	OccupancyPercent float64    `json:"occupancyPercent"`
	Usage
	Queues       []Queue `json:"queues"`
	NeverStarted []Cause `json:"neverStarted"`
}

// Queue is the part of a report about one queue and all below it.
type Queue struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	// QuotaGPUs is -1 for no bound, as in a manifest.
	QuotaGPUs        float64 `json:"quotaGPUs"`
	PeakGPUs         float64 `json:"peakGPUs"`
	BorrowedGPUHours float64 `json:"borrowedGPUHours"`
	SharePercent     float64 `json:"sharePercent"`
	Usage
}

// Cause counts the jobs that never started for one reason, and quotes the first.
type Cause struct {
	Reason     string `json:"reason"`
	Jobs       int    `json:"jobs"`
	ExampleJob string `json:"exampleJob"`
	Message    string `json:"message"`
}

const unlimited = -1

// New sums up the result of replaying a scenario.
func New(scenario sim.Scenario, result sim.Result) Report {
	report := Report{
		Nodes:        len(scenario.Nodes),
		GPUs:         devices(trace.GPUs(scenario.Nodes)),
		Ending:       result.Ending,
		Usage:        usageOf(result.Jobs),
		Queues:       []Queue{},
		NeverStarted: causes(result.Jobs),
	}
	held, _ := gpuHours(result.Jobs)
	if len(result.Jobs) > 0 {
		span := result.End - result.Jobs[0].Submit
		report.Seconds, report.OccupancyPercent = span.Seconds(), percent(held, report.GPUs*span.Hours())
	}
	jobs := jobsUnder(scenario.Queues, result.Jobs)
	for _, queue := range scenario.Queues {
		report.Queues = append(report.Queues, newQueue(queue, jobs[queue.Name], held))
	}
	slices.SortFunc(report.Queues, func(a, b Queue) int { return cmp.Compare(a.Name, b.Name) })
	return report
}

func newQueue(queue engine.Queue, jobs []*sim.Record, heldByAll float64) Queue {
	quota := queue.Quota[engine.GPU]
	held, _ := gpuHours(jobs)
	row := Queue{
		Name:         queue.Name,
		Parent:       queue.Parent,
		QuotaGPUs:    unlimited,
		SharePercent: percent(held, heldByAll),
		Usage:        usageOf(jobs),
	}
	if quota != engine.Unlimited {
		row.QuotaGPUs = devices(quota)
	}
	row.PeakGPUs, row.BorrowedGPUHours = peakAndBorrowed(jobs, quota)
	return row
}

// jobsUnder returns, for each queue, its jobs and those of the queues below it.
func jobsUnder(queues []engine.Queue, jobs []*sim.Record) map[string][]*sim.Record {
	parents := map[string]string{}
	for _, queue := range queues {
		parents[queue.Name] = queue.Parent
	}
	under := map[string][]*sim.Record{}
	for _, job := range jobs {
		for name := job.Queue; name != ""; name = parents[name] {
			if listed := under[name]; len(listed) > 0 && listed[len(listed)-1] == job {
				break // the parents form a cycle
			}
			under[name] = append(under[name], job)
		}
	}
	return under
}

// causes returns why jobs never started, the commonest reason first.
func causes(jobs []*sim.Record) []Cause {
	byReason := map[string]Cause{}
	for _, job := range jobs {
		if len(job.Runs) == 0 {
			cause := cmp.Or(byReason[job.Reason], Cause{Reason: job.Reason, ExampleJob: job.Name, Message: job.Message})
			cause.Jobs++
			byReason[job.Reason] = cause
		}
	}
	all := slices.AppendSeq([]Cause{}, maps.Values(byReason))
	slices.SortFunc(all, func(a, b Cause) int { return cmp.Or(b.Jobs-a.Jobs, cmp.Compare(a.Reason, b.Reason)) })
	return all
}
