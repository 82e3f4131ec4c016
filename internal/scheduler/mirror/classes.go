package mirror

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

// warnOfClass tells a waiting pod's owner that its work names a priority class that does not exist.
// Call it when the group or its first pod is new.
func (m *Mirror) warnOfClass(id model.GroupID) {
	group, pod := m.groups[id], m.Sample(id)
	if group == nil || pod == nil || pod.Spec.NodeName != "" {
		return
	}
	if name := namedClass(group, pod); name != "" && m.classes[name] == nil {
		m.Listener.Warn(pod, "UnknownPriorityClass", fmt.Sprintf("There is no priority class %.253q, so the default applies", name))
	}
}

// namedClass looks past the class that the grouper has put in place of an unknown one.
func namedClass(group *v2alpha2.PodGroup, pod *corev1.Pod) string {
	if writtenByHand := group.Annotations[api.TopOwnerAnnotation] == ""; writtenByHand {
		return group.Spec.PriorityClassName
	}
	return cmp.Or(group.Labels[api.PriorityClassLabel], pod.Labels[api.PriorityClassLabel], group.Spec.PriorityClassName)
}
