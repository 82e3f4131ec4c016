package grouper

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

// GroupOf returns the PodGroup that one of Allot's pods is in now, or "" if it
// has yet to be given one. A lone pod is one that nothing owns and nobody else
// groups: it is in its own group even before that is written.
func GroupOf(pod *corev1.Pod) (name string, lone bool) {
	name = pod.Annotations[api.PodGroupAnnotation]
	if len(pod.OwnerReferences) > 0 || skipped(pod) || sparkApplication(pod) != "" {
		return name, false
	}
	if own := groupName(pod); name == "" || name == own {
		return own, true
	}
	return name, false
}

// LoneGroup returns the PodGroup that the grouper will write for a lone pod,
// so that the scheduler need not wait for it.
func LoneGroup(pod *corev1.Pod, classExists func(string) bool) *v2alpha2.PodGroup {
	self := owner{pod, podKind}
	group := newGroup(groupName(pod), self, lineage{[]owner{self}, self, pod}, api.PriorityClassTrain, classExists)
	group.CreationTimestamp = pod.CreationTimestamp
	return group
}

// groupName is the usual name of an object's group.
func groupName(object metav1.Object) string {
	name, uid := object.GetName(), string(object.GetUID())
	if room := validation.DNS1123SubdomainMaxLength - len("pg--") - len(uid); len(name) > room {
		name = strings.TrimRight(name[:max(room, 0)], ".")
	}
	return "pg-" + name + "-" + uid
}

func skipped(object metav1.Object) bool {
	return object.GetAnnotations()[api.SkipGrouperAnnotation] == "true"
}

// sparkApplication returns the ID that Spark gives a driver and its executors.
func sparkApplication(pod *corev1.Pod) string {
	if pod.Labels["spark-app-name"] == "" {
		return ""
	}
	return pod.Labels["spark-app-selector"]
}
