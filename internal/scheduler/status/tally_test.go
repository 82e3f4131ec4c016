package status

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/scheduler/translate"
)

func TestMadeUpResourcesDoNotSwellTheSums(t *testing.T) {
	one := resource.MustParse("1")
	requests := func(pod int) corev1.ResourceList {
		list := corev1.ResourceList{translate.NvidiaGPU: one}
		for i := range 40 {
			list[corev1.ResourceName(fmt.Sprintf("example.com/r%d-%d", pod, i))] = one
		}
		return list
	}
	var k kinds
	var sum tally
	for pod := range 10 {
		sum.add(k.tally("noisy", requests(pod)), +1)
	}
	if gpus := sum.list()[translate.NvidiaGPU]; len(sum) != 1+maxKinds || gpus.Value() != 10 {
		t.Errorf("the sum has %d resources and %s GPUs", len(sum), &gpus)
	}
	if other := k.tally("quiet", requests(10)); len(other) != 41 {
		t.Errorf("another namespace has %d of its 41 resources summed", len(other))
	}
	for pod := range 10 {
		sum.add(k.tally("noisy", requests(pod)), -1)
	}
	if len(sum) > 0 {
		t.Errorf("with no pods, the sum is %v", sum.list())
	}
}
