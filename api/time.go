package api

// Annotations that users write about time. Durations are as in Go: 90m, 8h.
const (
	// MinRuntimeAnnotation, on a workload, PodGroup or pod, is its contract: it is safe
	// from eviction for this long after each start, and charged to its queue's Budget.
	MinRuntimeAnnotation = "allot.sh/min-runtime"
	// MaxRuntimeAnnotation, on the same, is the running time after which it is stopped and not started again.
	MaxRuntimeAnnotation = "allot.sh/max-runtime"
	// DrainAnnotation, on a Node, says why it is to be emptied. Nothing new starts
	// there, and each job leaves when its contract ends.
	DrainAnnotation = "allot.sh/drain"
)
