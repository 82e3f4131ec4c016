package write

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// NodeStatus sends the strategic merge patch that patchFor makes for a node's status, unless that is nil.
func NodeStatus(ctx context.Context, nodes corev1client.NodeInterface, node *corev1.Node, patchFor func(*corev1.Node) ([]byte, error)) error {
	patch, err := patchFor(node)
	if patch != nil {
		_, err = nodes.Patch(ctx, node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}
