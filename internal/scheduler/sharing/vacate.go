package sharing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/scheduler/translate"
)

// The reasons of the events of fractions that lose their GPU.
const (
	reasonUpgrade = "GPUDriverUpgrade"
	reasonLost    = "GPUReservationLost"
)

// budgetRetry is how soon an eviction that a disruption budget has refused is tried again.
const budgetRetry = 5 * time.Second

// sharedGPUs returns the ids of the shared GPUs that a bound pod uses or reserves.
func sharedGPUs(pod *corev1.Pod) (ids []string) {
	if pod == nil || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	for _, key := range translate.GroupLabels(pod) {
		ids = append(ids, pod.Labels[key])
	}
	return ids
}

// holdsGPU tells a reservation pod from a fraction, even one that another scheduler keeps in a namespace of its choice.
func holdsGPU(pod *corev1.Pod) bool {
	gpus := translate.Requests(pod)[translate.NvidiaGPU]
	return !gpus.IsZero()
}

// unreserved returns one of a fraction's GPUs that none of its node's pods will go on holding, or "".
func unreserved(fraction *corev1.Pod, onNode []*corev1.Pod) string {
	for _, id := range sharedGPUs(fraction) {
		keeps := func(pod *corev1.Pod) bool {
			return pod.Labels[api.GPUGroupLabel] == id && pod.DeletionTimestamp == nil && len(sharedGPUs(pod)) > 0 && holdsGPU(pod)
		}
		if !slices.ContainsFunc(onNode, keeps) {
			return id
		}
	}
	return ""
}

func (s *Sharing) watchSharedGPUs() {
	s.nodeLane = write.NewLane(write.LaneOptions{Name: "the shared GPUs of a node", Workers: 4, Delay: 100 * time.Millisecond}, s.syncNode)
	s.sharersOn = s.Cluster.Pods.Index("shares a GPU on", func(pod *corev1.Pod) []string {
		if len(sharedGPUs(pod)) == 0 {
			return nil
		}
		return []string{pod.Spec.NodeName}
	})
	s.Cluster.Pods.OnChange(s.Cluster, func(before, after *corev1.Pod) {
		for _, pod := range [...]*corev1.Pod{before, after} {
			if len(sharedGPUs(pod)) > 0 {
				s.nodeLane.Mark(pod.Spec.NodeName)
			}
		}
	})
	s.Cluster.Nodes.OnChange(s.Cluster, func(_, node *corev1.Node) {
		if node != nil && translate.MakesWayForDriver(node) {
			s.nodeLane.Mark(node.Name)
		}
	})
}

// syncNode evicts the fractions that cannot keep their GPU, and lets a deleted reservation pod end once its last fraction has.
func (s *Sharing) syncNode(ctx context.Context, name string) (failures error) {
	node, pods := s.Cluster.Nodes.Get("", name), s.sharersOn(name)
	if node == nil {
		return nil
	}
	for _, pod := range pods {
		var err error
		switch {
		case translate.Reserves(pod, s.Namespace) != "":
			err = s.tendReservation(ctx, node, pod, pods)
		case s.Ours(pod) && !holdsGPU(pod) && pod.DeletionTimestamp == nil:
			err = s.tendFraction(ctx, node, pod, pods)
		}
		failures = errors.Join(failures, write.IgnoreNotFound(err))
	}
	return failures
}

func (s *Sharing) tendReservation(ctx context.Context, node *corev1.Node, reservation *corev1.Pod, onNode []*corev1.Pod) error {
	uses := func(pod *corev1.Pod) bool {
		return slices.Contains(sharedGPUs(pod), reservation.Labels[api.GPUGroupLabel]) && !holdsGPU(pod)
	}
	switch deleted := reservation.DeletionTimestamp != nil; {
	case s.leftToKAI(reservation):
		return nil
	case deleted && !isReleased(&reservation.ObjectMeta) && !slices.ContainsFunc(onNode, uses):
		return s.Release(ctx, reservation)
	case !deleted && len(reservation.OwnerReferences) == 0:
		return s.giveController(ctx, reservation, node)
	}
	return nil
}

// giveController keeps the GPU Operator from failing a node's upgrade, and kubectl its drain, over a pod that has none.
// It cannot be created with one, since the admission policy takes such a pod for one made from a tenant's template.
func (s *Sharing) giveController(ctx context.Context, reservation *corev1.Pod, node *corev1.Node) error {
	var patch metadataPatch
	patch.Metadata.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = s.Cluster.Kube.CoreV1().Pods(reservation.Namespace).Patch(ctx, reservation.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return err
}

func (s *Sharing) tendFraction(ctx context.Context, node *corev1.Node, pod *corev1.Pod, onNode []*corev1.Pod) error {
	if translate.MakesWayForDriver(node) {
		return s.evict(ctx, pod, reasonUpgrade, "the GPU Operator is upgrading the driver of node "+node.Name)
	}
	if unreserved(pod, onNode) == "" {
		return nil
	}
	// A watch that starts over may show a fraction before its reservation pod.
	list, err := s.Cluster.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node.Name, LabelSelector: api.GPUGroupLabel,
	})
	if err != nil {
		return err
	}
	stored := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		stored[i] = &list.Items[i]
	}
	id := unreserved(pod, stored)
	if id == "" {
		return nil
	}
	return s.evict(ctx, pod, reasonLost, fmt.Sprintf("the reservation pod of its shared GPU %s was deleted or has ended", id))
}

func (s *Sharing) evict(ctx context.Context, pod *corev1.Pod, reason, why string) error {
	if err := s.nodeLane.Pace.Wait(ctx); err != nil {
		return err
	}
	err := write.Evict(ctx, s.Cluster.Kube, pod, metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	if apierrors.IsTooManyRequests(err) {
		s.nodeLane.MarkAfter(pod.Spec.NodeName, budgetRetry)
		return nil
	}
	if err == nil {
		s.Event(pod, corev1.EventTypeWarning, reason, "The pod was evicted because "+why)
	}
	return err
}
