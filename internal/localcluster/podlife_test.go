package localcluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPodLife(t *testing.T) {
	const grace = 30 * time.Second
	tests := []struct {
		name        string
		annotations map[string]string
		deleted     bool // as soon as it runs
		want        string
	}{
		{"runs for ever", nil, false, "0s Running"},
		{"ends", map[string]string{RunTimeAnnotation: "90s"}, false, "0s Running, 1m30s Succeeded"},
		{"stops at once", nil, true, "0s Running, 0s Failed, 0s removed"},
		{"stops slowly", map[string]string{StopTimeAnnotation: "10s"}, true, "0s Running, 10s Failed, 10s removed"},
		{"is killed after its grace period", map[string]string{StopTimeAnnotation: "1h"}, true, "0s Running, 30s Failed, 30s removed"},
		{
			"has a bad annotation", map[string]string{RunTimeAnnotation: "soon"}, false,
			`0s Failed annotation allot.sh/simulated-run-time is "soon", which is not a duration such as 90s`,
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			start := time.Unix(1e9, 0)
			now, pod := start, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: test.annotations}}
			var life []string
			for next := nextStep(pod, now); next != (step{}); next = nextStep(pod, now) {
				now = now.Add(next.wait)
				if next.remove {
					life = append(life, fmt.Sprint(now.Sub(start), " removed"))
					break
				}
				if next.report != nil {
					pod = next.report
					life = append(life, strings.TrimSpace(fmt.Sprintln(now.Sub(start), pod.Status.Phase, pod.Status.Message)))
				}
				if test.deleted && pod.DeletionTimestamp == nil {
					pod.DeletionTimestamp = new(metav1.NewTime(now.Add(grace)))
					pod.DeletionGracePeriodSeconds = new(int64(grace.Seconds()))
				}
			}
			if got := strings.Join(life, ", "); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestAResizeIsReportedOnce(t *testing.T) {
	now := time.Unix(1e9, 0)
	pod := nextStep(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}, now).report
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	pod = nextStep(pod, now).report
	if pod == nil || pod.Status.ContainerStatuses[0].Resources.Requests.Cpu().Value() != 2 || nextStep(pod, now) != (step{}) {
		t.Errorf("after a resize the pod is %v", pod)
	}
}
