package podgroup

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/workloadmap"
)

// Preview returns the PodGroup that would be written for one group of a workload
// that does not exist yet, and so has no owners between it and its pods.
func Preview(top *objects.Object, m *workloadmap.Map, group workloadmap.Group, pod *corev1.Pod, classExists func(string) bool) *v2alpha2.PodGroup {
	s := Settings{Owners: []*objects.Object{top}, Top: top, Pod: pod, ClassExists: classExists}
	s.Submitter = cmp.Or(SubmitterOf(top), SubmitterOf(objects.FromPod(pod)))
	if rule := m.Definition().Spec.Grouping; rule != nil {
		s.DefaultClass = rule.DefaultPriorityClass
	}
	return s.Complete(group)
}
