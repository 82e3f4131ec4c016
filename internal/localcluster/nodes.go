package localcluster

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
)

const (
	// SimulatedLabel is "true" on a node that has no machine behind
	// it. The stand-in kubelet leaves all other nodes and their pods alone.
	SimulatedLabel = "allot.sh/simulated"
	// RackLabel names a simulated node's rack.
	RackLabel = "allot.sh/rack"
	// GPUsPerNode is the size of the nodes that Racks makes.
	GPUsPerNode = 8

	nodesPerRack = 4
	gpuResource  = "nvidia.com/gpu"
)

// Racks returns count simulated nodes, four to a rack.
func Racks(count int) []*corev1.Node {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		rack := fmt.Sprintf("rack%d", i/nodesPerRack+1)
		nodes[i] = Node(fmt.Sprintf("simulated-%s-node%d", rack, i%nodesPerRack+1), GPUsPerNode)
		nodes[i].Labels[RackLabel] = rack
	}
	return nodes
}

// Node returns a Ready simulated node with 128 CPUs, 1 TiB of memory and room
// for 110 pods. Its GPUs have 80 GiB each, and can be shared.
func Node(name string, gpus int) *corev1.Node {
	labels := map[string]string{SimulatedLabel: "true", corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("128"),
		corev1.ResourceMemory:           resource.MustParse("1Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("4Ti"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	conditions := []corev1.NodeCondition{simulatedCondition(corev1.NodeReady)}
	if gpus > 0 {
		conditions = append(conditions, simulatedCondition(api.SharingReadyCondition))
		capacity[gpuResource] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
		labels["nvidia.com/gpu.count"] = strconv.Itoa(gpus)
		labels["nvidia.com/gpu.memory"] = "81920"
		labels["nvidia.com/gpu.product"] = "Simulated-GPU"
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity.DeepCopy(),
			NodeInfo:    corev1.NodeSystemInfo{KubeletVersion: "simulated"},
			Conditions:  conditions,
		},
	}
}

func simulatedCondition(kind corev1.NodeConditionType) corev1.NodeCondition {
	return corev1.NodeCondition{
		Type:               kind,
		Status:             corev1.ConditionTrue,
		Reason:             "Simulated",
		Message:            "This node is simulated and runs no containers",
		LastHeartbeatTime:  metav1.Now(),
		LastTransitionTime: metav1.Now(),
	}
}

// AddNodes creates nodes, status included.
func (c *Cluster) AddNodes(ctx context.Context, nodes ...*corev1.Node) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, node := range nodes {
		group.Go(func() error {
			if _, err := c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
				return fmt.Errorf("create node %s: %w", node.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
