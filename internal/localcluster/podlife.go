package localcluster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
)

// Annotations on a pod that steer the stand-in kubelet. Both are Go durations,
// counted from timestamps that Kubernetes rounds down to the second.
const (
	// RunTimeAnnotation is how long the pod runs before it succeeds. Without
	// it the pod runs until it is deleted.
	RunTimeAnnotation = "allot.sh/simulated-run-time"
	// StopTimeAnnotation is how long the pod takes to stop once deleted, within
	// its grace period. Without it the pod stops at once.
	StopTimeAnnotation = "allot.sh/simulated-stop-time"
)

const (
	forever        = time.Duration(math.MaxInt64)
	exitTerminated = 143 // a process ended by SIGTERM
)

// step is what a kubelet does next with a pod. At most one field is set.
type step struct {
	report *corev1.Pod // with its new status
	remove bool
	wait   time.Duration
}

// nextStep gives a bound pod its life: it runs at once, and succeeds when its
// run time is up. As with a real kubelet, a deleted pod fails before it is
// removed, which is what the Job controller waits for.
func nextStep(pod *corev1.Pod, now time.Time) step {
	runTime, runErr := annotatedDuration(pod, RunTimeAnnotation, forever)
	stopTime, stopErr := annotatedDuration(pod, StopTimeAnnotation, 0)
	switch err := cmp.Or(runErr, stopErr); {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return step{remove: pod.DeletionTimestamp != nil}
	case err != nil:
		failed := ended(pod, now, 1)
		failed.Status.Reason, failed.Status.Message = "InvalidAnnotation", err.Error()
		return step{report: failed}
	case pod.DeletionTimestamp != nil:
		grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
		deleted := pod.DeletionTimestamp.Add(-grace)
		if left := min(stopTime, grace) - now.Sub(deleted); left > 0 {
			return step{wait: left}
		}
		return step{report: ended(pod, now, exitTerminated)}
	case pod.Status.Phase != corev1.PodRunning || pod.Status.StartTime == nil || resized(pod):
		return step{report: running(pod, now)}
	case runTime == forever:
		return step{}
	}
	if left := runTime - now.Sub(pod.Status.StartTime.Time); left > 0 {
		return step{wait: left}
	}
	return step{report: ended(pod, now, 0)}
}

// resized reports whether a container asks for other resources than it was last said to have.
func resized(pod *corev1.Pod) bool {
	return !slices.EqualFunc(pod.Spec.Containers, pod.Status.ContainerStatuses, func(c corev1.Container, s corev1.ContainerStatus) bool {
		return s.Resources == nil || equality.Semantic.DeepEqual(c.Resources.Requests, s.Resources.Requests)
	})
}

func annotatedDuration(pod *corev1.Pod, key string, absent time.Duration) (time.Duration, error) {
	text, ok := pod.Annotations[key]
	if !ok {
		return absent, nil
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("annotation %s is %q, which is not a duration such as 90s", key, text)
	}
	return duration, nil
}

// running also does a reservation pod's one job, which is to name the GPU that it holds.
func running(pod *corev1.Pod, now time.Time) *corev1.Pod {
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now)}}
	pod = withStatus(pod, now, corev1.PodRunning, state)
	if pod.Labels[api.GPUGroupLabel] != "" && !pod.Spec.Containers[0].Resources.Limits.Name(gpuResource, "").IsZero() {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.GPUUUIDAnnotation, "GPU-"+string(pod.UID))
	}
	return pod
}

func ended(pod *corev1.Pod, now time.Time, exitCode int32) *corev1.Pod {
	phase, reason := corev1.PodSucceeded, "Completed"
	if exitCode != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	return withStatus(pod, now, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode:   exitCode,
		Reason:     reason,
		StartedAt:  *cmp.Or(pod.Status.StartTime, new(metav1.NewTime(now))),
		FinishedAt: metav1.NewTime(now),
	}})
}

// withStatus returns a copy of the pod in which every container has that state.
func withStatus(pod *corev1.Pod, now time.Time, phase corev1.PodPhase, state corev1.ContainerState) *corev1.Pod {
	pod = pod.DeepCopy()
	status := &pod.Status
	status.Phase = phase
	status.StartTime = cmp.Or(status.StartTime, new(metav1.NewTime(now)))
	ready := phase == corev1.PodRunning
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: state, Ready: ready, Started: &ready,
			// The API server refuses to resize a pod whose kubelet does not report these.
			Resources: container.Resources.DeepCopy(), AllocatedResources: container.Resources.Requests.DeepCopy(),
		})
	}
	setCondition(status, now, corev1.PodScheduled, true)
	setCondition(status, now, corev1.PodInitialized, true)
	setCondition(status, now, corev1.ContainersReady, ready)
	setCondition(status, now, corev1.PodReady, ready)
	return pod
}

func setCondition(status *corev1.PodStatus, now time.Time, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}
