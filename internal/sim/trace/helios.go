package trace

import (
	"io"
	"time"

	"allot.sh/allot/internal/engine"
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

// heliosJob gives a job one pod for each node, and spreads its GPUs over them
// as evenly as whole devices allow.
func heliosJob(row *table.Row) Job {
	pods := row.Int("num_nodes", 1, maxJobPods)
	gpus := row.Int("num_chips", 0, pods*maxGPUs)
	return Job{
		Queue:    row.Name("tenant"),
		Submit:   timeIn(row, "submit_time", time.Microsecond),
		Duration: timeIn(row, "duration_s", time.Second),
		Priority: DefaultPriority,
		Pods:     pods,
		Size:     engine.Amounts{engine.GPU: int64(gpus/pods) * engine.OneGPU},
		Larger:   gpus % pods,
	}
}
