package mirror

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/scheduler/translate"
)

// members are a group's pods, in an order that does not depend on when each was seen. The first
// is the group's sample: it speaks for the group in what a workload says only on its pods.
type members struct {
	pods []*corev1.Pod
	// last is the sample while the group has no pod.
	last *corev1.Pod
}

// compareSamples puts first the pods that state a user, a contract or a run limit, and then the oldest.
func compareSamples(a, b *corev1.Pod) int {
	silence := func(pod *corev1.Pod) int {
		if translate.StatesTerms(pod) {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(silence(a), silence(b)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.UID, b.UID),
	)
}

func (m members) sample() *corev1.Pod {
	if len(m.pods) > 0 {
		return m.pods[0]
	}
	return m.last
}

func (m members) with(pod *corev1.Pod) members {
	i, _ := slices.BinarySearchFunc(m.pods, pod, compareSamples)
	return members{pods: slices.Insert(m.pods, i, pod)}
}

// without takes out the version of a pod that was put in.
func (m members) without(pod *corev1.Pod) members {
	i, found := slices.BinarySearchFunc(m.pods, pod, compareSamples)
	if !found {
		return m
	}
	if len(m.pods) == 1 {
		return members{last: pod}
	}
	return members{pods: slices.Delete(m.pods, i, i+1)}
}

// sayTheSame reports whether a group is the same with either sample. Both may be nil.
func sayTheSame(a, b *corev1.Pod) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	samePools := a.Annotations[api.NodePoolsAnnotation] == b.Annotations[api.NodePoolsAnnotation] &&
		a.Labels[api.NodePoolLabel] == b.Labels[api.NodePoolLabel] &&
		reflect.DeepEqual(a.Spec.Affinity, b.Spec.Affinity)
	return samePools && translate.SameTerms(a, b)
}
