package scheduler

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
)

// This file keeps the two eviction bounds: on what a disruption budget delays, and on grace periods.

// keptByBudget reports whether the Eviction API has refused for a disruption budget's sake.
// It names no cause for a pod that has two, or whose budget is in conflict or far behind.
func keptByBudget(v victim, err error) bool {
	namesNoCause := apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err) || apierrors.IsForbidden(err)
	return apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) || (v.Guarded && namesNoCause)
}

// insist does what the Eviction API would have. The condition keeps a Job from counting the pod as a failure of its own.
func (s *Scheduler) insist(ctx context.Context, v victim) error {
	condition := corev1apply.PodCondition().WithType(corev1.DisruptionTarget).WithStatus(corev1.ConditionTrue).WithLastTransitionTime(metav1.Now()).
		WithReason(corev1.PodReasonPreemptionByScheduler).WithMessage("Allot has waited for the pod's disruption budget for as long as it may")
	patch, err := json.Marshal(corev1apply.Pod(v.pod.Name, v.pod.Namespace).WithUID(v.pod.UID).WithStatus(corev1apply.PodStatus().WithConditions(condition)))
	if err != nil {
		return err
	}
	if err := s.Cluster.PatchPodStatus(ctx, v.pod, types.StrategicMergePatchType, patch); err != nil {
		return err
	}
	return s.Cluster.Kube.CoreV1().Pods(v.pod.Namespace).Delete(ctx, v.pod.Name, *deletion(v.pod, v.Grace))
}

// seconds returns a grace period as the API takes it. Zero would remove the pod before its containers had stopped.
func seconds(grace time.Duration) int64 { return max(1, int64(grace/time.Second)) }

// deletion returns the options that stop this very pod, within a grace period at most.
func deletion(pod *corev1.Pod, grace time.Duration) *metav1.DeleteOptions {
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil && *own > seconds(grace) {
		options.GracePeriodSeconds = new(seconds(grace))
	}
	return options
}

// hurry brings a terminating pod's deadline forward to so long from now, if it is later than that.
func (s *Scheduler) hurry(pod *corev1.Pod, grace time.Duration) (hurried bool) {
	if pod == nil || pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return false
	}
	excess := int64(time.Until(pod.DeletionTimestamp.Time)/time.Second) - seconds(grace)
	if excess <= 0 {
		return false
	}
	// The API server counts a grace period from the first deletion.
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(max(1, *pod.DeletionGracePeriodSeconds-excess))
	return s.shortenGrace(pod, options)
}

// shortenGrace deletes a terminating pod again, which can only bring its deadline forward.
func (s *Scheduler) shortenGrace(pod *corev1.Pod, options *metav1.DeleteOptions) (shortened bool) {
	err := s.writer.request(func(ctx context.Context) error {
		return s.Cluster.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	})
	if err != nil && !apierrors.IsNotFound(err) {
		s.log.Warn("cannot shorten a grace period", "pod", name(pod), "error", err)
	}
	return err == nil
}
