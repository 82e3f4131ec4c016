package scheduler

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/explain"
	"allot.sh/allot/internal/facts"
	"allot.sh/allot/internal/status"
)

// placed is a pod with the node that the engine chose for it.
type placed struct {
	pod  *corev1.Pod
	node string
}

func (s *Scheduler) resolve(placements []engine.Placement) []placed {
	list := make([]placed, len(placements))
	for i, p := range placements {
		list[i] = placed{s.pods[p.Pod], p.Node}
	}
	return list
}

// bind binds a step's pods in parallel. After a failure, those not yet begun are left waiting.
func (s *Scheduler) bind(start engine.Start) {
	pods, group := s.resolve(start.Pods), s.groups[start.Group]
	pool := explain.PoolName(facts.Pool(group.Labels))
	s.writer.inTurn(func(done func()) {
		wait := s.writer.each(len(pods), func(i int) bool {
			p := pods[i]
			if err := s.bindPod(p, group.Name); err != nil {
				s.bindFailed(p, err)
				return false
			}
			s.Metrics.boundPods.WithLabelValues(group.Spec.Queue).Inc()
			s.Reporter.PodEvent(p.pod, corev1.EventTypeNormal, status.ReasonScheduled,
				fmt.Sprintf("Successfully assigned pod %s to node %s at node-pool %s", name(p.pod), p.node, pool))
			return true
		}, func(i int) {
			s.inbox.post(func() { s.engine.BindCancelled(start.Pods[i].Pod) })
		})
		done()
		wait()
	})
}

// bindPod also annotates the pod, since the API server copies a Binding's annotations.
func (s *Scheduler) bindPod(p placed, group string) error {
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.pod.Namespace, Name: p.pod.Name, UID: p.pod.UID,
			Annotations: map[string]string{api.PodGroupAnnotation: group, api.ReceivedResourceTypeAnnotation: "Regular"},
		},
		Target: corev1.ObjectReference{Kind: "Node", Name: p.node},
	}
	return s.persist(p.pod, func(ctx context.Context) error {
		return s.Cluster.Kube.CoreV1().Pods(p.pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	}, func(now *corev1.Pod) bool { return now.Spec.NodeName != "" })
}

func (s *Scheduler) bindFailed(p placed, err error) {
	s.inbox.post(func() { s.engine.BindFailed(engine.PodID(p.pod.UID), err.Error(), time.Now().Round(0)) })
	if !apierrors.IsNotFound(err) {
		s.log.Warn("cannot bind", "pod", name(p.pod), "node", p.node, "error", err)
		s.Reporter.PodEvent(p.pod, corev1.EventTypeWarning, "FailedBinding", fmt.Sprintf("Failed to bind pod %s to node %s: %v", name(p.pod), p.node, err))
	}
}
