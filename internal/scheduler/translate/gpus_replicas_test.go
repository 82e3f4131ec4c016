package translate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

func TestTimeSlicedNodes(t *testing.T) {
	const labels = `nvidia.com/gpu.count: "3", nvidia.com/gpu.replicas: `
	for _, c := range []struct {
		labels, offered string
		gpus, cost      int64 // in millionths
		sharing         bool
	}{
		{labels + `"1"`, "nvidia.com/gpu: 3", 3e6, 1e6, true},
		{labels + `"many"`, "nvidia.com/gpu: 3", 3e6, 1e6, true},
		{labels + `"5"`, "nvidia.com/gpu: 15", 3e6, 2e5, false},
		{labels + `"5"`, "nvidia.com/gpu: 0, nvidia.com/gpu.shared: 15", 3e6, 2e5, false},
		{labels + `"5"`, "nvidia.com/gpu: 3", 3e6, 1e6, false}, // the device plugin has yet to follow
		{`cloud.google.com/gke-max-shared-clients-per-gpu: "2"`, "nvidia.com/gpu: 2", 1e6, 5e5, false},
	} {
		node := parse[corev1.Node](t, "{metadata: {labels: {"+c.labels+"}}, status: {allocatable: {"+c.offered+"}}}")
		node.Status.Conditions = []corev1.NodeCondition{{Type: api.SharingReadyCondition, Status: corev1.ConditionTrue}}
		n := Node(node)
		if gpus, cost := n.Capacity()[model.GPU], n.Cost(model.OneGPU); gpus != c.gpus || cost != c.cost || n.Sharing != c.sharing {
			t.Errorf("%s with %s: has %d at %d each, and sharing is %t", c.labels, c.offered, gpus, cost, n.Sharing)
		}
	}
}

func TestAFinishedPodIsChargedForItsReplicas(t *testing.T) {
	pod := parse[corev1.Pod](t, `spec: {nodeName: a, containers: [{resources: {requests: {nvidia.com/gpu.shared: 2}}}]}`)
	node := parse[corev1.Node](t, `{metadata: {labels: {nvidia.com/gpu.replicas: "8"}}, status: {allocatable: {nvidia.com/gpu.shared: 8}}}`)
	if got := Run(pod, "g", node).Amounts[model.GPU]; got != model.OneGPU/4 {
		t.Errorf("got %d", got)
	}
}
