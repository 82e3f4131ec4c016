package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

// This file is --restrict-node-scheduling, which keeps pods with and without GPUs to the nodes that are labelled for them.

// RestrictNode takes from a node's fact what no pod could then use, so that no queue is given a share of it.
func RestrictNode(n *model.Node) {
	if _, forGPUs := n.Labels[api.GPUWorkerLabel]; forGPUs {
		return
	}
	n.Size.Amounts[model.GPU], n.OtherGPUs = 0, 0
	n.Size.Named = slices.DeleteFunc(n.Size.Named, func(named model.NamedAmount) bool { return named.IsGPU })
	if _, forCPUs := n.Labels[api.CPUWorkerLabel]; !forCPUs && n.Unusable == "" {
		n.Unusable = "node is labelled neither " + api.GPUWorkerLabel + " nor " + api.CPUWorkerLabel
	}
}

// RestrictPod has one of Allot's pods select the nodes of its role. Its fact must know its claims already.
func RestrictPod(pod *corev1.Pod, p *model.Pod) {
	if p.Group == "" {
		return
	}
	needs, role := &p.Needs, api.CPUWorkerLabel
	if wholeGPUs(pod) != "" || needs.Fraction.Devices > 0 || needs.OtherGPUs > 0 {
		role = api.GPUWorkerLabel
	}
	needs.Nodes.Selector = append(slices.Clip(needs.Nodes.Selector), model.Requirement{Key: role, Operator: model.Exists})
}
