package grouper

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/scheduler/chart"
	"allot.sh/allot/internal/scheduler/podgroup"
	"allot.sh/allot/workloadmap"
)

// A Deployment's group outlasts its rolling updates. But a group starts its pods in order, and
// keeps its queue, pool and terms while any runs. A replica that this would hold up for good,
// or hold to terms that it no longer states, goes in a group of its own ReplicaSet instead.

// hasReplicas reports whether a group is the one of a workload whose pods could each have had their own, and need no other.
func (w *workload) hasReplicas(group workloadmap.Group) bool {
	rule, least := w.m.Definition().Spec.Grouping, group.Spec.MinMember
	needsNoOther := len(group.Spec.SubGroups) == 0 && least != nil && *least <= 1
	return rule != nil && rule.PerPod && group.Owner.UID == w.UID && needsNoOther
}

// divideReplicas returns a workload's own group, and those of the parents whose pods cannot be in it.
func (g *Grouper) divideReplicas(w *workload, all workloadmap.Group) []workloadmap.Group {
	inside := revisions{}
	for _, member := range all.Members {
		if member.Pod.Annotations[api.PodGroupAnnotation] == all.Name {
			inside.add(member.Pod)
		}
	}
	groups := []workloadmap.Group{all}
	groups[0].Members = nil
	for _, member := range all.Members {
		pod := member.Pod
		present, parents := pod.Annotations[api.PodGroupAnnotation], workloadmap.ParentsGroup(pod)
		name := parents
		if present == all.Name || parents == "" || (present != parents && g.mayJoin(w, all, inside, pod)) {
			name = all.Name
			inside.add(pod)
		}
		i := slices.IndexFunc(groups, func(group workloadmap.Group) bool { return group.Name == name })
		if i < 0 {
			i, groups = len(groups), append(groups, workloadmap.Group{Name: name, Owner: pod.OwnerReferences[0], Spec: all.Spec})
			groups[i].Owner.Controller, groups[i].Owner.BlockOwnerDeletion = nil, nil
		}
		groups[i].Members = append(groups[i].Members, member)
	}
	return groups
}

// revisions has one pod of each parent, by the name of the parent's group. It is one that waits, if any does.
type revisions map[string]*corev1.Pod

func (r revisions) add(pod *corev1.Pod) {
	parent := workloadmap.ParentsGroup(pod)
	if r[parent] == nil || pod.Spec.NodeName == "" {
		r[parent] = pod
	}
}

// mayJoin reports whether a new replica can go in its workload's own group, beside the pods that are inside.
func (g *Grouper) mayJoin(w *workload, group workloadmap.Group, inside revisions, pod *corev1.Pod) bool {
	own := workloadmap.ParentsGroup(pod)
	for parent, other := range inside {
		if parent != own && (other.Spec.NodeName == "" || !askAlike(pod, other)) {
			return false
		}
	}
	stored := g.Cluster.Groups.Get(pod.Namespace, group.Name)
	if stored == nil || inside[own] != nil {
		return true
	}
	return chart.AsksSameHome(stored, podgroup.Settings{Top: w.Object, Pod: pod}.Complete(group))
}

// askAlike reports whether two pods agree in what decides a group's pool and terms.
func askAlike(a, b *corev1.Pod) bool {
	labels := []string{api.QueueLabel, api.NodePoolLabel, api.PriorityClassLabel, api.PreemptibilityLabel, api.BackgroundLabel}
	annotations := []string{api.NodePoolsAnnotation, api.MinRuntimeAnnotation, api.MaxRuntimeAnnotation}
	return !slices.ContainsFunc(labels, func(key string) bool { return a.Labels[key] != b.Labels[key] }) &&
		!slices.ContainsFunc(annotations, func(key string) bool { return a.Annotations[key] != b.Annotations[key] }) &&
		a.Spec.PriorityClassName == b.Spec.PriorityClassName &&
		reflect.DeepEqual(a.Spec.NodeSelector, b.Spec.NodeSelector) && reflect.DeepEqual(requiredNodes(a), requiredNodes(b))
}

func requiredNodes(pod *corev1.Pod) *corev1.NodeSelector {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}
