package report

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim"
)

// Size is the waits of the jobs of one size. A job that never started counts with its
// wait so far, or a policy would look better for starving it.
type Size struct {
	Class        string `json:"class"`
	Jobs         int    `json:"jobs"`
	NeverStarted int    `json:"neverStarted"`
	WaitSeconds  Waits  `json:"waitSeconds"`
}

const debugClass = "debug"

// A job is of the last class whose least GPUs it has, unless it is a debug job.
var (
	classes   = []string{debugClass, "0-1", "2-7", "8-15", "16-63", "64+"}
	leastGPUs = []int64{0, model.OneGPU + 1, 8 * model.OneGPU, 16 * model.OneGPU, 64 * model.OneGPU}
)

func (s Size) label() string { return classLabel(s.Class) }

func classLabel(class string) string {
	if class == debugClass {
		return class
	}
	return class + " GPUs"
}

// classOf takes for a debug job one that fits a node and says that it is short.
func classOf(job *sim.Record, largestNode int64) string {
	short := func(declared time.Duration) bool { return declared > 0 && declared <= model.DebugContract }
	if job.GPUs() <= largestNode && (short(job.Contract) || short(job.RunLimit)) {
		return debugClass
	}
	reached, _ := slices.BinarySearch(leastGPUs, job.GPUs()+1)
	return classes[reached]
}

func sizesOf(jobs []*sim.Record, largestNode int64, end time.Duration) []Size {
	byClass := waitsBy(jobs, end, func(job *sim.Record) string { return classOf(job, largestNode) })
	sizes := []Size{}
	for _, class := range classes {
		if size, has := byClass[class]; has {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

// waitsBy sorts the jobs into classes, and sums up the waits of each.
func waitsBy(jobs []*sim.Record, end time.Duration, classify func(*sim.Record) string) map[string]Size {
	waits, neverStarted := map[string][]time.Duration{}, map[string]int{}
	for _, job := range jobs {
		switch class := classify(job); {
		case job.Resident:
		case len(job.Runs) == 0:
			waits[class] = append(waits[class], end-job.Submit)
			neverStarted[class]++
		default:
			waits[class] = append(waits[class], job.Runs[0].Start-job.Submit)
		}
	}
	byClass := map[string]Size{}
	for class, all := range waits {
		byClass[class] = Size{Class: class, Jobs: len(all), NeverStarted: neverStarted[class], WaitSeconds: waitsOf(all)}
	}
	return byClass
}
