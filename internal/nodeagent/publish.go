package nodeagent

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/util/retry"

	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/nodeagent/nodestatus"
)

const (
	// These are the kubelet's own.
	renewInterval = 10 * time.Second
	leaseSeconds  = 40

	requestTimeout = 10 * time.Second
)

// publish keeps the Node saying what the agent has found, and says at the end that it has stopped.
func (a *agent) publish(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-a.changed:
		case <-time.After(renewInterval):
		}
		if ctx.Err() == nil && !a.hasStalled() {
			a.write(ctx, *a.status.Load())
		}
	}
	a.write(context.WithoutCancel(ctx), nodestatus.Status{Reason: nodestatus.Stopped, Message: "The node agent has stopped"})
}

// write renews the lease only after the status, so a live lease vouches for it.
func (a *agent) write(ctx context.Context, status nodestatus.Status) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodes := a.Kube.CoreV1().Nodes()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(limited, a.Node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := write.NodeStatus(limited, nodes, node, status.Patch); err != nil {
			return err
		}
		lease := coordinationv1.Lease(nodestatus.LeaseName(a.Node), a.Namespace).
			WithOwnerReferences(applymeta.OwnerReference().WithAPIVersion("v1").WithKind("Node").WithName(node.Name).WithUID(node.UID)).
			WithSpec(coordinationv1.LeaseSpec().WithHolderIdentity(a.Node).WithLeaseDurationSeconds(leaseSeconds).WithRenewTime(metav1.NowMicro()))
		_, err = a.Kube.CoordinationV1().Leases(a.Namespace).Apply(limited, lease, metav1.ApplyOptions{FieldManager: "allot-agent", Force: true})
		return err
	})
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot publish the node's status", "error", err)
	}
}
