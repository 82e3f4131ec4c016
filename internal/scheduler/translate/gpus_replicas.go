package translate

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const (
	gpuCountLabel = "nvidia.com/gpu.count"
	maxReplicas   = 1000
)

// replicaLabels say how many times a device plugin offers each GPU: NVIDIA's, and GKE's.
var replicaLabels = [...]string{"nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu"}

// statedReplicas returns zero for a node whose labels say that each GPU is offered once.
func statedReplicas(node *corev1.Node) int64 {
	for _, key := range replicaLabels {
		if replicas, err := strconv.ParseInt(node.Labels[key], 10, 64); err == nil && replicas > 1 {
			return min(replicas, maxReplicas)
		}
	}
	return 0
}

// chargedReplicas is like statedReplicas, but zero while the node may still offer real
// GPUs: the labels and the device plugin do not change at the same moment.
func chargedReplicas(node *corev1.Node) int64 {
	cards, _ := strconv.ParseInt(node.Labels[gpuCountLabel], 10, 64) // zero if it does not say
	if plain := node.Status.Allocatable[NvidiaGPU]; plain.Sign() > 0 && plain.CmpInt64(cards) <= 0 {
		return 0
	}
	return statedReplicas(node)
}
