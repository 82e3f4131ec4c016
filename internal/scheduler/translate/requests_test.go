package translate_test

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"allot.sh/allot/internal/scheduler/translate"
)

func TestRequestsAreAlwaysTheKubelets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	seldom := func() bool { return random.IntN(6) == 0 }
	list := func() corev1.ResourceList {
		if seldom() {
			return nil
		}
		return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(1+random.Int64N(2), resource.DecimalSI)}
	}
	requirements := func() *corev1.ResourceRequirements { return &corev1.ResourceRequirements{Requests: list()} }
	for range 5000 {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: *requirements()}}}}
		spec, status, other := &pod.Spec, &pod.Status, corev1.Container{Name: "other", Resources: *requirements()}
		for _, change := range []func(){
			func() { spec.Containers = append(spec.Containers, other) },
			func() { spec.InitContainers = append(spec.InitContainers, other) },
			func() { spec.Overhead = list() },
			func() { spec.Resources = requirements() },
			func() { status.AllocatedResources, status.Resources = list(), requirements() },
			func() {
				status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", AllocatedResources: list(), Resources: requirements()}}
			},
			func() {
				status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
			},
		} {
			if seldom() {
				change()
			}
		}
		want := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true})
		if got := translate.Requests(pod); !equality.Semantic.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v, for %v", got, want, pod)
		}
	}
}
