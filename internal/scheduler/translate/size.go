// Package translate turns Kubernetes objects into the engine's facts. The scheduler
// and the simulator both go through it, so they read a manifest the same way.
//
// Translation never fails. What is wrong with an object becomes its Problem,
// which the engine gives as the reason why that one object waits.
package translate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/model"
)

// The extended resources that count as GPUs.
const (
	NvidiaGPU corev1.ResourceName = "nvidia.com/gpu"
	// sharedGPU is what NVIDIA's device plugin can call the replicas of a time-sliced GPU.
	sharedGPU corev1.ResourceName = "nvidia.com/gpu.shared"
	amdGPU    corev1.ResourceName = "amd.com/gpu"
)

// IsGPU reports whether an extended resource is a number of whole GPUs, or of their replicas.
func IsGPU(name corev1.ResourceName) bool {
	return name == NvidiaGPU || name == sharedGPU || name == amdGPU
}

// size converts a list of resources, apart from the count of pods. An amount
// that is out of range is cut to the range, and named in the problem.
func size(list corev1.ResourceList) (s model.Size, problem string) {
	amount := func(name corev1.ResourceName, q resource.Quantity, scale resource.Scale, perUnit float64) int64 {
		if f := q.AsApproximateFloat64() * perUnit; f < 0 || f > model.MaxAmount {
			problem = max(problem, fmt.Sprintf("its request for %s of %s is out of range", q.String(), name))
			return int64(min(max(f, 0), model.MaxAmount))
		}
		return q.ScaledValue(scale)
	}
	for name, q := range list {
		switch name {
		case corev1.ResourcePods:
		case corev1.ResourceCPU:
			s.Amounts[model.CPU] = amount(name, q, resource.Milli, 1000)
		case corev1.ResourceMemory:
			s.Amounts[model.Memory] = amount(name, q, 0, 1)
		default:
			isGPU := IsGPU(name)
			if isGPU {
				s.Amounts[model.GPU] += amount(name, q, resource.Micro, model.OneGPU)
			}
			// Storage can honestly pass MaxAmount, and is never summed across nodes.
			if n := int64(min(max(q.AsApproximateFloat64(), 0), 1<<56)); n > 0 {
				s.Named = append(s.Named, model.NamedAmount{Name: string(name), Amount: n, IsGPU: isGPU})
			}
		}
	}
	slices.SortFunc(s.Named, func(a, b model.NamedAmount) int { return cmp.Compare(a.Name, b.Name) })
	return s, problem
}

// ResourceList converts amounts back to quantities. Unlimited becomes -1.
func ResourceList(a model.Amounts) corev1.ResourceList {
	quantity := func(n int64, scale resource.Scale) resource.Quantity {
		if n == model.Unlimited {
			n, scale = -1, 0
		}
		return *resource.NewScaledQuantity(n, scale)
	}
	memory := quantity(a[model.Memory], 0)
	if a[model.Memory]%(1<<20) == 0 {
		memory.Format = resource.BinarySI
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:    quantity(a[model.CPU], resource.Milli),
		corev1.ResourceMemory: memory,
		NvidiaGPU:             quantity(a[model.GPU], resource.Micro),
	}
}
