package trace

import (
	"io"
	"time"

	"allot.sh/allot/internal/sim/table"
)

// readHelios reads extracts of SenseTime's Helios traces (Hu et al., SC 2021).
// A job is replayed for as long as it ran, however it ended.
func readHelios(file string, r io.Reader, warn Warn) ([]Job, error) {
	t, err := table.Read(file, r, "job_id", "tenant", "submit_time", "num_chips", "num_nodes", "duration_s")
	if err != nil {
		return nil, err
	}
	return collectJobs(file, t, "job_id", warn, heliosJob)
}

// heliosJob ignores the column walltime_limit_s. It is a copy of the duration, and would show the engine the future.
func heliosJob(row *table.Row) Job {
	nodes := row.Int("num_nodes", 1, maxJobPods)
	gpus := row.Int("num_chips", 0, nodes*maxGPUs)
	job := Job{
		Queue:    row.Name("tenant"),
		Submit:   timeIn(row, "submit_time", time.Microsecond),
		Duration: timeIn(row, "duration_s", time.Second),
		Priority: DefaultPriority,
	}
	job.spread(gpus, nodes)
	if row.Has("user") {
		job.User = row.Name("user")
	}
	return job
}
