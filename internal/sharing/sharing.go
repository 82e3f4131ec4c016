// Package sharing delivers fractions of GPUs.
package sharing

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/cluster"
)

// Options say where reservation pods run.
type Options struct {
	Cluster   *cluster.Cluster
	Namespace string // Allot's own
	Image     string // Allot's own; may be empty
	// Created is given each reservation pod as soon as it exists, ahead of the watch.
	Created func(*corev1.Pod)
}

// Sharing is safe for concurrent use.
type Sharing struct{}

// New registers Sharing with a cluster that is not yet running.
func New(Options) *Sharing { return &Sharing{} }

// Reserves returns the shared device that a pod takes from the kubelet, or "" if it is no reservation pod.
func (*Sharing) Reserves(*corev1.Pod) string { return "" }

// Prepare readies a pod's devices, and returns annotations for its Binding.
func (*Sharing) Prepare(context.Context, *corev1.Pod, *corev1.Node, []string) (map[string]string, error) {
	return nil, nil
}

// Release deletes a reservation pod that the engine has found idle.
func (*Sharing) Release(context.Context, *corev1.Pod) error { return nil }
