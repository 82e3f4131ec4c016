// Package inventory knows what pods need besides room on a node: claimed devices, volumes and ConfigMaps.
package inventory

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/cluster"
	"allot.sh/allot/internal/engine"
)

// Loop is the scheduler's loop, to which the Inventory belongs.
type Loop interface {
	// Post runs a function in the loop. The other methods may be called only there.
	Post(func())
	// RereadPod and RereadNode have a fact described again.
	RereadPod(types.UID)
	RereadNode(name string)
	// Retry has waiting pods tried again.
	Retry()
}

// Inventory belongs to the scheduler's loop.
type Inventory struct{}

// New registers an Inventory with a cluster that is not yet running.
func New(context.Context, *cluster.Cluster, Loop) (*Inventory, error) { return &Inventory{}, nil }

// DescribePod adds to the fact of any pod that the engine is told of.
func (*Inventory) DescribePod(*corev1.Pod, *engine.Pod) {}

// ForgetPod is called for each described pod that goes.
func (*Inventory) ForgetPod(*corev1.Pod) {}

// DescribeNode adds to a node's fact.
func (*Inventory) DescribeNode(*corev1.Node, *engine.Node) {}

// Refusal implements [engine.Inventory].
func (*Inventory) Refusal(engine.PodID, string, []engine.PodID) string { return "" }

// Reservation is the claims and volumes chosen for one step. Its methods run outside the loop.
type Reservation struct{}

// Reserve chooses for the pods of a step, in memory. It returns nil if they need nothing.
func (*Inventory) Reserve([]engine.Placement) *Reservation { return nil }

// Prepare stores the choices and waits until they have taken effect.
func (*Reservation) Prepare(context.Context) error { return nil }

// Finish is called once after Prepare, with the pods that were not bound.
func (*Reservation) Finish(context.Context, []engine.PodID) {}
