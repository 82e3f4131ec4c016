package facts

import (
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/engine"
)

// describeGPUs adds a pod's fraction or MIG slices to its fact, and returns what is wrong with them.
func describeGPUs(pod *corev1.Pod, _ *engine.Pod) (problem string) {
	for _, key := range []string{"gpu-fraction", "gpu-memory"} {
		if _, ok := pod.Annotations[key]; ok {
			return "Allot cannot honour the annotation " + key
		}
	}
	return ""
}

// describeNodeGPUs adds how a node's GPUs can be divided to its fact.
func describeNodeGPUs(*corev1.Node, *engine.Node) {}
