package mirror

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// members are a group's pods, in an order that does not depend on when each was seen. The first
// is the group's sample: it speaks for the group in what a workload says only on its pods.
type members struct {
	pods []*corev1.Pod
	// last is the sample while the group has no pod.
	last *corev1.Pod
	// lone is the pod that the group was formed for, if it is a lone pod's.
	lone *corev1.Pod
	// runners are those that are on nodes and have a record. The first says what the run began with.
	runners []runner
}

type runner struct {
	pod   *corev1.Pod
	began *model.Terms
}

// compareRunner puts first the pods that are staying, and then the oldest.
func compareRunner(r runner, pod *corev1.Pod) int {
	leaving := func(pod *corev1.Pod) int {
		if pod.DeletionTimestamp != nil {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(leaving(r.pod), leaving(pod)), compareAges(r.pod, pod))
}

func compareAges(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

// compareSamples puts first the pods that state a user, a contract or a run limit, and then the oldest.
func compareSamples(a, b *corev1.Pod) int {
	silence := func(pod *corev1.Pod) int {
		if translate.StatesTerms(pod) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(silence(a), silence(b)), compareAges(a, b))
}

func (m members) sample() *corev1.Pod {
	if len(m.pods) > 0 {
		return m.pods[0]
	}
	return m.last
}

// began returns what the group's run began with, or nil.
func (m members) began() *model.Terms {
	if len(m.runners) == 0 {
		return nil
	}
	return m.runners[0].began
}

// needGroup reports whether the engine must have a group for the pods even while no PodGroup is stored.
func (m members) needGroup() bool { return m.lone != nil || len(m.runners) > 0 }

func (m members) with(pod *corev1.Pod, lone bool) members {
	i, _ := slices.BinarySearchFunc(m.pods, pod, compareSamples)
	m.pods, m.last = slices.Insert(m.pods, i, pod), nil
	if lone {
		m.lone = pod
	}
	if record := translate.RecordOf(pod); record != nil && pod.Status.Phase != corev1.PodSucceeded {
		i, _ = slices.BinarySearchFunc(m.runners, pod, compareRunner)
		m.runners = slices.Insert(m.runners, i, runner{pod, &record.Terms})
	}
	return m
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
	m.pods = slices.Delete(m.pods, i, i+1)
	if m.lone == pod {
		m.lone = nil
	}
	if i, found = slices.BinarySearchFunc(m.runners, pod, compareRunner); found {
		m.runners = slices.Delete(m.runners, i, i+1)
	}
	return m
}

// say is all that a group's fact takes from its pods.
type say struct {
	sample, lone *corev1.Pod
	began        *model.Terms
}

func (m members) say() say { return say{m.sample(), m.lone, m.began()} }

func (s say) equal(other say) bool {
	sameTerms := s.began == other.began || s.began != nil && other.began != nil && *s.began == *other.began
	return sameTerms && sayTheSame(s.sample, other.sample)
}

// sayTheSame reports whether a group is the same with either sample. Both may be nil.
func sayTheSame(a, b *corev1.Pod) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	samePools := a.Annotations[api.NodePoolsAnnotation] == b.Annotations[api.NodePoolsAnnotation] &&
		a.Labels[api.NodePoolLabel] == b.Labels[api.NodePoolLabel] &&
		reflect.DeepEqual(a.Spec.Affinity, b.Spec.Affinity)
	return samePools && translate.SameTerms(a, b) && translate.IsBackground(a) == translate.IsBackground(b)
}
