package grouper

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// owner is an object in a pod's chain of owners.
type owner struct {
	metav1.Object
	kind schema.GroupVersionKind
}

// lineage is where a group's settings are read from.
type lineage struct {
	owners []owner // those whose settings count, nearest first
	top    owner
	pod    *corev1.Pod
}

// notCopied are annotations that would mislead on a PodGroup, or that the
// scheduler keeps there itself.
var notCopied = []string{
	corev1.LastAppliedConfigAnnotation, api.PodGroupAnnotation, api.LastStartAnnotation,
	api.LastEvictionAnnotation, api.StaleSinceAnnotation, api.MovesAnnotation,
}

// newGroup returns a group of minimum 1 with the settings that labels and annotations give it.
func newGroup(name string, of owner, from lineage, defaultClass string, classExists func(string) bool) *v2alpha2.PodGroup {
	return &v2alpha2.PodGroup{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: from.pod.Namespace, Name: name, Labels: from.labels(), Annotations: from.annotations(),
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: of.kind.GroupVersion().String(), Kind: of.kind.Kind, Name: of.GetName(), UID: of.GetUID(),
			}},
		},
		Spec: v2alpha2.PodGroupSpec{
			MinMember:         new(int32(1)),
			Queue:             from.queue(),
			PriorityClassName: cmp.Or(from.class(classExists), defaultClass),
			Preemptibility:    v2alpha2.Preemptibility(from.first(metav1.Object.GetLabels, api.PreemptibilityLabel, isPreemptibility)),
			PreemptionDelay:   scheduling.Duration(from.first(metav1.Object.GetAnnotations, api.PreemptionDelayAnnotation, isDelay)),
			StalenessGracePeriod: scheduling.Duration(
				from.first(metav1.Object.GetAnnotations, api.StalenessGracePeriodAnnotation, isDuration)),
			SafeToDisrupt:      boolean(from.first(metav1.Object.GetAnnotations, api.SafeToDisruptAnnotation, isBoolean)),
			TopologyConstraint: topologyIn(from.top.GetAnnotations()),
		},
	}
}

func (l lineage) label(key string) string { return cmp.Or(l.top.GetLabels()[key], l.pod.Labels[key]) }

func (l lineage) queue() string {
	project := l.label(api.ProjectLabel)
	if pool := l.pod.Labels[api.NodePoolLabel]; project != "" && pool != "" {
		project += "-" + pool
	}
	return cmp.Or(l.label(api.QueueLabel), project, api.DefaultQueue)
}

func (l lineage) class(exists func(string) bool) string {
	for _, o := range l.owners {
		name := cmp.Or(o.GetLabels()[api.PriorityClassLabel], l.pod.Labels[api.PriorityClassLabel], l.pod.Spec.PriorityClassName)
		if name != "" && exists(name) {
			return name
		}
	}
	return ""
}

// first returns the first valid value of a label or annotation, trying the owners and then the pod.
func (l lineage) first(in func(metav1.Object) map[string]string, key string, valid func(string) bool) string {
	for _, o := range l.owners {
		if value, ok := in(o)[key]; ok && valid(value) {
			return value
		}
	}
	if value, ok := in(l.pod)[key]; ok && valid(value) {
		return value
	}
	return ""
}

func (l lineage) labels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, l.top.GetLabels())
	for _, key := range []string{api.NodePoolLabel, api.UserLabel} {
		if value := l.label(key); value != "" {
			labels[key] = value
		}
	}
	return labels
}

func (l lineage) annotations() map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, l.top.GetAnnotations())
	for _, key := range notCopied {
		delete(annotations, key)
	}
	kind := l.top.kind
	annotations[api.TopOwnerAnnotation] = fmt.Sprintf("name: %q\nuid: %q\ngroup: %q\nversion: %q\nkind: %q\n",
		l.top.GetName(), l.top.GetUID(), kind.Group, kind.Version, kind.Kind)
	return annotations
}

func topologyIn(annotations map[string]string) v2alpha2.TopologyConstraint {
	return v2alpha2.TopologyConstraint{
		Topology:               annotations[api.TopologyAnnotation],
		RequiredTopologyLevel:  annotations[api.RequiredPlacementAnnotation],
		PreferredTopologyLevel: annotations[api.PreferredPlacementAnnotation],
	}
}

func isPreemptibility(text string) bool {
	p := v2alpha2.Preemptibility(text)
	return p == v2alpha2.Preemptible || p == v2alpha2.NonPreemptible || p == v2alpha2.SemiPreemptible
}

func isDuration(text string) bool {
	_, err := time.ParseDuration(text)
	return err == nil
}

func isDelay(text string) bool {
	delay, err := time.ParseDuration(text)
	return err == nil && delay >= 0
}

func isBoolean(text string) bool { return boolean(text) != nil }

func boolean(text string) *bool {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return nil
	}
	return &value
}
