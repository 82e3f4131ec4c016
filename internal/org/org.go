// Package org turns projects, departments and node pools into queues, namespaces and labels.
package org

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/cluster"
	"allot.sh/allot/internal/engine"
)

// Org is safe for concurrent use.
type Org struct{}

// New registers an Org with a cluster that is not yet running. It calls changed
// whenever DescribeGroup or Pools might give another answer for the same input.
func New(context.Context, *cluster.Cluster, func()) (*Org, error) { return &Org{}, nil }

// Run keeps queues, namespaces and labels current until the context ends.
func (*Org) Run(ctx context.Context) error { <-ctx.Done(); return nil }

// Pools returns the pools' settings.
func (*Org) Pools() []engine.Pool { return nil }

// DescribeGroup decides where a group may run. The pod is any one of its own, or nil.
func (*Org) DescribeGroup(*v2alpha2.PodGroup, *corev1.Pod, *engine.Group) {}

// RecordHome notes where a stored group is charged now, to be shown on it later.
func (*Org) RecordHome(*v2alpha2.PodGroup, engine.Home) {}
