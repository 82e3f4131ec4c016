package grouper

import (
	"context"
	"errors"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/internal/scheduler/podgroup"
)

// Kubernetes has a PodGroup of its own, which a pod names in spec.schedulingGroup. It
// stands in as the owner of pods that have none, and its minimum raises their group's.

// nativeVersions are tried in order. The fields that are read are the same in all.
var nativeVersions = []string{"v1", "v1beta1", "v1alpha3", "v1alpha2"}

// nativeGroup returns the PodGroup of Kubernetes that a pod names.
func (g *Grouper) nativeGroup(ctx context.Context, pod *corev1.Pod) (group *objects.Object, err error) {
	name, versions := podgroup.Native(pod), nativeVersions
	if served := g.nativeVersion.Load(); served != nil {
		versions = []string{*served}
	}
	for _, version := range versions {
		kind := schema.GroupVersionKind{Group: schedulingv1.GroupName, Version: version, Kind: "PodGroup"}
		if group, err = g.store.Get(ctx, kind, pod.Namespace, name, ""); !errors.Is(err, objects.ErrNotServed) {
			break
		}
	}
	if err != nil {
		g.nativeVersion.Store(nil)
		return nil, passing{fmt.Errorf("cannot read the PodGroup %s of %s that spec.schedulingGroup names: %w", name, schedulingv1.GroupName, err)}
	}
	g.nativeVersion.Store(&group.Kind.Version)
	return group, nil
}

// nativeChain is that of a pod which has no owner, and names a PodGroup of Kubernetes.
func (g *Grouper) nativeChain(ctx context.Context, pod *corev1.Pod) *chain {
	group, err := g.nativeGroup(ctx, pod)
	if err != nil {
		return &chain{root: pod.UID, err: err}
	}
	return &chain{root: group.UID, owners: []*objects.Object{group}}
}

// honourNative holds the plan's groups to the gangs that their pods name. A group that cannot be held to its gang is not written.
func (g *Grouper) honourNative(ctx context.Context, p *plan) {
	kept := p.groups[:0]
	for _, group := range p.groups {
		err := g.holdToNative(ctx, p, group)
		if err == nil {
			kept = append(kept, group)
			continue
		}
		for _, member := range group.members {
			p.failed[member.Pod] = err
		}
	}
	p.groups = kept
}

func (g *Grouper) holdToNative(ctx context.Context, p *plan, group plannedGroup) error {
	gangs := map[string]int64{}
	for _, member := range group.members {
		name := podgroup.Native(member.Pod)
		if _, known := gangs[name]; known || name == "" {
			continue
		}
		native, err := g.nativeGroup(ctx, member.Pod)
		if err != nil {
			return err
		}
		p.reads = append(p.reads, native.UID)
		gangs[name], _, _ = unstructured.NestedInt64(native.Content().Object, "spec", "schedulingPolicy", "gang", "minCount") // zero if it is no gang
		if constraints, _, _ := unstructured.NestedMap(native.Content().Object, "spec", "schedulingConstraints"); len(constraints) > 0 {
			return fmt.Errorf("spec.schedulingConstraints of the PodGroup %s is not supported; use a Topology", name)
		}
	}
	var least int64
	for _, count := range gangs {
		least += count
	}
	raiseMinimum(&group.Spec, int32(min(least, math.MaxInt32)))
	return nil
}

// raiseMinimum leaves alone a group with subgroups, whose map knows its roles better than one number does.
func raiseMinimum(spec *v2alpha2.PodGroupSpec, least int32) {
	if len(spec.SubGroups) == 0 && least > 1 && (spec.MinMember == nil || *spec.MinMember < least) {
		spec.MinMember = &least
	}
}
