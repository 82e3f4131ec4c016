package trace

import (
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/table"
)

// readCSV reads Allot's own format.
func readCSV(file string, r io.Reader, warn Warn) ([]Job, error) {
	t, err := table.Read(file, r, "job", "queue", "submit", "duration", "pods", "gpus")
	if err != nil {
		return nil, err
	}
	jobs, err := collectJobs(file, t, "job", warn, csvJob)
	if err != nil {
		return nil, err
	}
	warnOfUnknownColumns(file, t.Others("min_runtime", "max_runtime", "priority", "priority_class", "cpu", "memory_mib", "models", "user"), warn)
	return jobs, nil
}

func csvJob(row *table.Row) Job {
	job := Job{
		Queue:    row.Name("queue"),
		Submit:   timeIn(row, "submit", time.Second),
		Duration: Endless,
		Priority: DefaultPriority,
		Pods:     row.Int("pods", 1, maxJobPods),
		Size:     cpuAndMemory(row, 0),
	}
	job.Size[model.GPU] = podGPUs(row)
	if row.Has("duration") {
		job.Duration = timeIn(row, "duration", time.Second)
	}
	if row.Has("min_runtime") {
		job.Contract = timeIn(row, "min_runtime", time.Second)
		job.NoContract = job.Contract == 0
	}
	if row.Has("max_runtime") {
		job.RunLimit = timeIn(row, "max_runtime", time.Second)
	}
	if row.Has("user") {
		job.User = row.Name("user")
	}
	if row.Has("priority") {
		job.Priority, job.StatesPriority = row.Int("priority", math.MinInt32, math.MaxInt32), true
	}
	if row.Has("priority_class") {
		if job.Class = row.Name("priority_class"); job.StatesPriority {
			row.Fail("priority_class", "a job has a priority or a priority_class, not both")
		}
	}
	if row.Has("models") {
		for model := range strings.SplitSeq(row.Name("models"), "|") {
			job.Models = append(job.Models, strings.TrimSpace(model))
		}
		if slices.Contains(job.Models, "") {
			row.Fail("models", "has an empty name beside a |")
		}
	}
	return job
}

func podGPUs(row *table.Row) int64 {
	gpus := row.Number("gpus", 0, maxGPUs)
	amount := int64(math.Round(gpus * model.OneGPU))
	switch {
	case gpus > 0 && amount == 0:
		row.Fail("gpus", "%v is less than a millionth of a GPU", gpus)
	case amount > model.OneGPU && amount%model.OneGPU != 0:
		row.Fail("gpus", "%v is neither a whole number nor a fraction below 1", gpus)
	}
	return amount
}
