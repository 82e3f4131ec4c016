package translate

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

const (
	// maxTerm keeps sums of times far from overflowing.
	maxTerm = 10 * 365 * 24 * time.Hour
	// maxUser bounds a submitter's name, in bytes. It is stored with each pod and each hour of usage.
	maxUser = 512
)

// readTerms fills in a group's user, contract and run limit.
func (p *problems) readTerms(group *v2alpha2.PodGroup, g *model.Group) {
	read := func(key string) (length time.Duration, given bool) {
		text := group.Annotations[key]
		if text == "" {
			return 0, false
		}
		length, err := time.ParseDuration(strings.TrimSpace(text))
		if err != nil || length < 0 {
			p.add("%s is %.64q, not a duration such as 90m or 8h", key, text)
			return 0, false
		}
		return min(length, maxTerm), true
	}
	g.User = user(group)
	contract, stated := read(api.MinRuntimeAnnotation)
	g.Contract, g.NoContract = contract, stated && contract == 0
	switch limit, given := read(api.MaxRuntimeAnnotation); {
	case !given:
	case limit == 0:
		p.add("%s is zero, so the workload could never run; remove it for no limit", api.MaxRuntimeAnnotation)
	case diesWithItsPod(group):
		p.add("%s cannot be kept: each pod of this workload has a PodGroup of its own, so a replacement would start its time again", api.MaxRuntimeAnnotation)
	default:
		g.RunLimit = limit
	}
}

// user returns a group's verified submitter, or else the one user that such work shares in its namespace.
// A service account of the same namespace is nobody in particular, since any member can act as it.
func user(group *v2alpha2.PodGroup) string {
	name := group.Annotations[api.GroupSubmitterAnnotation]
	if name == "" || len(name) > maxUser || strings.HasPrefix(name, "system:serviceaccount:"+group.Namespace+":") {
		return "namespace:" + group.Namespace
	}
	return name
}

// diesWithItsPod reports whether the group was made for one pod of a larger workload.
func diesWithItsPod(group *v2alpha2.PodGroup) bool {
	top, owners := group.Annotations[api.TopOwnerAnnotation], group.OwnerReferences
	return top != "" && len(owners) == 1 && owners[0].Kind == "Pod" && !strings.Contains(top, string(owners[0].UID))
}

// WithTermsOf returns a PodGroup that was written by hand with the user, contract and run limit
// of one of its pods, which may be nil, where it states none. The grouper does that for its own.
func WithTermsOf(pod *corev1.Pod, group *v2alpha2.PodGroup) *v2alpha2.PodGroup {
	if pod == nil || group.Annotations[api.TopOwnerAnnotation] != "" {
		return group
	}
	filled := *group
	fill := func(key, value string) {
		if own := filled.Annotations; own[key] == "" && value != "" {
			filled.Annotations = make(map[string]string, len(own)+1)
			maps.Copy(filled.Annotations, own)
			filled.Annotations[key] = value
		}
	}
	fill(api.GroupSubmitterAnnotation, pod.Annotations[api.PodSubmitterAnnotation])
	fill(api.MinRuntimeAnnotation, pod.Annotations[api.MinRuntimeAnnotation])
	fill(api.MaxRuntimeAnnotation, pod.Annotations[api.MaxRuntimeAnnotation])
	return &filled
}

// SameTerms reports whether two pods state the same user, contract and run limit.
func SameTerms(a, b *corev1.Pod) bool {
	same := func(key string) bool { return a.Annotations[key] == b.Annotations[key] }
	return same(api.PodSubmitterAnnotation) && same(api.MinRuntimeAnnotation) && same(api.MaxRuntimeAnnotation)
}

// StatesTerms reports whether a pod states a user, a contract or a run limit.
func StatesTerms(pod *corev1.Pod) bool {
	return pod.Annotations[api.PodSubmitterAnnotation] != "" || pod.Annotations[api.MinRuntimeAnnotation] != "" || pod.Annotations[api.MaxRuntimeAnnotation] != ""
}
