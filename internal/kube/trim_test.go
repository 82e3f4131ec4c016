package kube

import (
	"runtime"
	"runtime/debug"
	"testing"
	"weak"

	corev1 "k8s.io/api/core/v1"
)

func TestPodsShareOnlyEqualContainers(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	trimmed := func(command string, port int32) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Command: []string{command}, Ports: []corev1.ContainerPort{{HostPort: port}}, VolumeMounts: []corev1.VolumeMount{{Name: "data"}},
		}}}}
		trimPod(pod)
		return pod
	}
	first, second, other := trimmed("a", 80), trimmed("b", 80), trimmed("a", 81)
	if &first.Spec.Containers[0] != &second.Spec.Containers[0] {
		t.Error("pods that differ only in what is dropped have their containers twice")
	}
	if got := other.Spec.Containers[0].Ports[0].HostPort; got != 81 {
		t.Errorf("a pod with the port 81 has %d", got)
	}
	second.Spec.NodeName = "n"
	if trimPod(second); len(first.Spec.Containers[0].VolumeMounts) != 1 || len(second.Spec.Containers[0].VolumeMounts) != 0 {
		t.Errorf("the waiting pod has %v, and the bound one %v", first.Spec.Containers, second.Spec.Containers)
	}
}

func TestNothingIsKeptOfAPodThatHasGone(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "gone"}}}}
	trimPod(pod)
	container := weak.Make(&pod.Spec.Containers[0])
	if runtime.GC(); container.Value() != nil {
		t.Error("its container outlives it")
	}
}
