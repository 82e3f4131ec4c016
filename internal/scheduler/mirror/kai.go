package mirror

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// KAIName is both KAI's scheduler name and the namespace it runs in.
const KAIName = "kai-scheduler"

// RunsKAI reports whether a pod, which may be nil, runs KAI's scheduler or is about
// to. Only KAI's namespace counts, or any user could stop Allot with a pod's name.
func RunsKAI(pod *corev1.Pod) bool {
	if pod == nil || pod.Namespace != KAIName || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		image, _, _ := strings.Cut(c.Image[strings.LastIndex(c.Image, "/")+1:], ":")
		return strings.TrimSuffix(image, "@sha256") == "scheduler"
	})
}
