// Package podgroup works out which PodGroup a pod is in, and what that group should say. It sends no request:
// the grouper writes what it finds, and the scheduler and `allot why` use it for groups that are not stored yet.
package podgroup

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/workloadmap"
)

// Of returns the PodGroup that one of Allot's pods is in now, or "" if it
// has yet to be given one. A lone pod is one that nothing owns and nobody else
// groups: it is in its own group even before that is written. A pod with a record stays in the group that it was bound in.
func Of(pod *corev1.Pod) (name string, lone bool) {
	name = pod.Annotations[api.PodGroupAnnotation]
	if record := translate.RecordOf(pod); record != nil {
		name = record.Group
	}
	if len(pod.OwnerReferences) > 0 || Skipped(pod) || SparkApplication(pod) != "" || Native(pod) != "" {
		return name, false
	}
	if own := v2alpha2.NameFor(pod); name == "" || name == own {
		return own, true
	}
	return name, false
}

// Lone returns the PodGroup that the grouper will write for a lone pod,
// so that the scheduler need not wait for it.
func Lone(pod *corev1.Pod, classExists func(string) bool) *v2alpha2.PodGroup {
	self := objects.FromPod(pod)
	group := Settings{Owners: []*objects.Object{self}, Top: self, Pod: pod, Submitter: SubmitterOf(self), ClassExists: classExists}.Complete(Generic(self, nil))
	group.CreationTimestamp = pod.CreationTimestamp
	return group
}

// Skipped reports whether an object asks the grouper to leave its pods alone.
func Skipped(object metav1.Object) bool {
	return object.GetAnnotations()[api.SkipGrouperAnnotation] == "true"
}

// SparkApplication returns the ID that Spark gives a driver and its executors.
func SparkApplication(pod metav1.Object) string {
	if pod.GetLabels()["spark-app-name"] == "" {
		return ""
	}
	return pod.GetLabels()["spark-app-selector"]
}

// Native returns the name of the pod's PodGroup of scheduling.k8s.io, Kubernetes' own gang API, or "".
func Native(pod *corev1.Pod) string {
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return *group.PodGroupName
	}
	return ""
}

// Generic is the group of a workload that has no map.
func Generic(top *objects.Object, pods []*corev1.Pod) workloadmap.Group {
	group := workloadmap.Group{
		Name:  v2alpha2.NameFor(top),
		Owner: metav1.OwnerReference{APIVersion: top.Kind.GroupVersion().String(), Kind: top.Kind.Kind, Name: top.Name, UID: top.UID},
		Spec:  v2alpha2.PodGroupSpec{MinMember: new(int32(1))},
	}
	for _, pod := range pods {
		group.Members = append(group.Members, workloadmap.Member{Pod: pod})
	}
	return group
}
