package api

// GPUEnforcementKey, as a label on a Node, is the [GPUEnforcement] that its fractions
// get. As an annotation on a pod, it is the weakest that the pod's fraction accepts.
const GPUEnforcementKey = "allot.sh/gpu-enforcement"

// GPUEnforcement is what keeps a fraction within its memory.
type GPUEnforcement string

// The levels of enforcement, weakest first.
const (
	// EnforcedByNone leaves it to the application.
	EnforcedByNone GPUEnforcement = "none"
	// EnforcedByMPS limits each process, unless the process lifts its limit.
	EnforcedByMPS GPUEnforcement = "mps"
	// EnforcedByDriver limits the container's cgroup.
	EnforcedByDriver GPUEnforcement = "driver"
)

const (
	// IdleTimeoutAnnotation, on a Queue, is how long a workload in it or below
	// it may leave all of its GPUs idle before it is stopped.
	IdleTimeoutAnnotation = "allot.sh/idle-timeout"
	// IdlePodsAnnotation, on a Node, is versioned JSON in which its agent says
	// since when pods have left their GPUs idle.
	IdlePodsAnnotation = "allot.sh/idle-pods"
)
