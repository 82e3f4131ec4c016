package report

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim"
)

// Change is something that would happen to a workload of the cluster that a replay started from.
type Change struct {
	Seconds float64 `json:"seconds"`
	Action  string  `json:"action"`
	Job     string  `json:"job"`
	Queue   string  `json:"queue"`
	Pods    int     `json:"pods"`
	GPUs    float64 `json:"gpus"`
	Rule    string  `json:"rule,omitempty"`
}

const (
	starts, evicts = "start", "evict"
	changesShown   = 40
)

func changesOf(jobs []*sim.Record) []Change {
	changes := []Change{}
	for _, job := range jobs {
		for _, run := range job.Runs {
			change := Change{Seconds: run.Start.Seconds(), Action: starts, Job: job.Name, Queue: job.Queue, Pods: len(run.Places), GPUs: devices(run.GPUs)}
			if job.Resident && !run.Inherited {
				changes = append(changes, change)
			}
			if job.Resident && run.Rule != model.NoRule {
				change.Seconds, change.Action, change.Rule = (run.Start + run.Work).Seconds(), evicts, run.Rule.String()
				changes = append(changes, change)
			}
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return changes
}

func (r Report) changesText() string {
	if len(r.Changes) == 0 {
		return "None of the cluster's workloads would start or be evicted.\n"
	}
	text := align(r.changeRows(changesShown))
	if more := len(r.Changes) - changesShown; more > 0 {
		text += "and " + count(more) + " more, which -o json lists\n"
	}
	return text
}

func (r Report) changeRows(most int) [][]string {
	rows := [][]string{{"AFTER", "WOULD", "WORKLOAD", "QUEUE", "PODS", "GPUS", "RULE"}}
	for _, c := range r.Changes[:min(most, len(r.Changes))] {
		rows = append(rows, []string{span(c.Seconds), c.Action, c.Job, c.Queue, count(c.Pods), decimal(c.GPUs, 3), cmp.Or(c.Rule, "-")})
	}
	return rows
}
