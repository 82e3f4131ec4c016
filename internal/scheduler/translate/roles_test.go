package translate

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

func TestRestrictedPodsKeepToTheNodesOfTheirRole(t *testing.T) {
	var nodes []model.Node
	for _, label := range []string{api.GPUWorkerLabel, api.CPUWorkerLabel, "other"} {
		n := Node(parse[corev1.Node](t, "{metadata: {labels: {"+label+": ''}}, status: {allocatable: {nvidia.com/gpu: 2}, conditions: [{type: Ready, status: 'True'}]}}"))
		n.Name = label
		RestrictNode(&n)
		if hasGPUs, open := n.Capacity()[model.GPU] > 0, n.Closed() == ""; hasGPUs != (label == api.GPUWorkerLabel) || open != (label != "other") {
			t.Errorf("%s: got %+v", label, n)
		}
		nodes = append(nodes, n)
	}
	for manifest, want := range map[string]string{
		"spec: {containers: [{resources: {requests: {cpu: 1}}}]}":                           api.CPUWorkerLabel,
		"spec: {containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]}":                api.GPUWorkerLabel,
		"spec: {containers: [{resources: {requests: {nvidia.com/mig-1g.5gb: 1}}}]}":         api.GPUWorkerLabel,
		"{metadata: {annotations: {gpu-fraction: '0.5'}}, spec: {containers: [{name: a}]}}": api.GPUWorkerLabel,
	} {
		pod := parse[corev1.Pod](t, manifest)
		fact := Pod(pod, Membership{Group: "g"})
		RestrictPod(pod, &fact)
		admitted := slices.DeleteFunc(slices.Clone(nodes), func(n model.Node) bool { return !fact.Needs.Nodes.Admits(&n) })
		if len(admitted) != 1 || admitted[0].Name != want {
			t.Errorf("%s: got %+v", manifest, admitted)
		}
	}
}
