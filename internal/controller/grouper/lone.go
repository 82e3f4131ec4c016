package grouper

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/objects"
)

// GroupOf returns the PodGroup that one of Allot's pods is in now, or "" if it
// has yet to be given one. A lone pod is one that nothing owns and nobody else
// groups: it is in its own group even before that is written.
func GroupOf(pod *corev1.Pod) (name string, lone bool) {
	name = pod.Annotations[api.PodGroupAnnotation]
	if len(pod.OwnerReferences) > 0 || skipped(pod) || sparkApplication(pod) != "" {
		return name, false
	}
	if own := v2alpha2.NameFor(pod); name == "" || name == own {
		return own, true
	}
	return name, false
}

// LoneGroup returns the PodGroup that the grouper will write for a lone pod,
// so that the scheduler need not wait for it.
func LoneGroup(pod *corev1.Pod, classExists func(string) bool) *v2alpha2.PodGroup {
	self := objects.FromPod(pod)
	group := settings{owners: []*objects.Object{self}, top: self, pod: pod, classExists: classExists}.podGroup(genericGroup(self, nil))
	group.CreationTimestamp = pod.CreationTimestamp
	return group
}

func skipped(object metav1.Object) bool {
	return object.GetAnnotations()[api.SkipGrouperAnnotation] == "true"
}

// sparkApplication returns the ID that Spark gives a driver and its executors.
func sparkApplication(pod metav1.Object) string {
	if pod.GetLabels()["spark-app-name"] == "" {
		return ""
	}
	return pod.GetLabels()["spark-app-selector"]
}
