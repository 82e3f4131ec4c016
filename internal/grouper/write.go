package grouper

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

// writeGroup creates a group, or patches what differs.
func (g *Grouper) writeGroup(ctx context.Context, want *v2alpha2.PodGroup) error {
	client := g.Cluster.GroupClient(want.Namespace)
	found := g.Cluster.Groups.Get(want.Namespace, want.Name)
	if found == nil {
		if err := g.budget.Wait(ctx); err != nil {
			return err
		}
		// If it exists, the watch is behind, and catching up brings the workload back here.
		if _, err := client.Create(ctx, want, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create PodGroup %s: %w", want.Name, err)
		}
		return nil
	}
	next := revise(found, want)
	if equality.Semantic.DeepEqual(found, next) {
		return nil
	}
	patch, err := mergePatch(found, next)
	if err == nil {
		err = g.budget.Wait(ctx)
	}
	if err == nil {
		_, err = client.Patch(ctx, want.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("update PodGroup %s: %w", want.Name, err)
	}
	return nil
}

// revise returns an existing group as it should be. Where a group is charged
// and what others have added to it are kept.
func revise(found, want *v2alpha2.PodGroup) *v2alpha2.PodGroup {
	next := *found
	next.Spec = want.Spec
	next.Spec.Queue, next.Spec.MarkUnschedulable, next.Spec.SchedulingBackoff = found.Spec.Queue, found.Spec.MarkUnschedulable, found.Spec.SchedulingBackoff
	if want.Spec.TopologyConstraint.Topology == "" {
		next.Spec.TopologyConstraint = found.Spec.TopologyConstraint
	}
	added := maps.Clone(want.Labels)
	delete(added, api.QueueLabel)
	delete(added, api.NodePoolLabel)
	next.Labels, next.Annotations = overlay(found.Labels, added), overlay(found.Annotations, want.Annotations)
	return &next
}

// overlay returns a new map with the entries of both, preferring over's.
func overlay(under, over map[string]string) map[string]string {
	both := make(map[string]string, len(under)+len(over))
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

func mergePatch(from, to *v2alpha2.PodGroup) ([]byte, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(before, after)
}

// join puts a pod in its group and subgroup with one patch, so that the
// scheduler never sees the one without the other.
func (g *Grouper) join(ctx context.Context, pod *corev1.Pod, group, subgroup string) error {
	if pod.Annotations[api.PodGroupAnnotation] == group && (subgroup == "" || pod.Labels[api.SubGroupLabel] == subgroup) {
		return nil
	}
	// The UID cannot be changed, so the patch fails on another pod of the same name.
	change := metav1.ObjectMeta{UID: pod.UID, Annotations: map[string]string{api.PodGroupAnnotation: group}}
	if subgroup != "" {
		change.Labels = map[string]string{api.SubGroupLabel: subgroup}
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: change})
	if err == nil {
		err = g.budget.Wait(ctx)
	}
	if err == nil {
		_, err = g.Cluster.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("put the pod in PodGroup %s: %w", group, err)
	}
	return nil
}
