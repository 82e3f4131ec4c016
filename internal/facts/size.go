// Package facts turns Kubernetes objects into the engine's facts. The scheduler
// and the simulator both go through it, so they read a manifest the same way.
//
// Translation never fails. What is wrong with an object becomes its Problem,
// which the engine gives as the reason why that one object waits.
package facts

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/engine"
)

// The extended resources that count as GPUs.
const (
	NvidiaGPU corev1.ResourceName = "nvidia.com/gpu"
	amdGPU    corev1.ResourceName = "amd.com/gpu"
)

// IsGPU reports whether an extended resource is a number of whole GPUs.
func IsGPU(name corev1.ResourceName) bool { return name == NvidiaGPU || name == amdGPU }

// size converts a list of resources, apart from the count of pods. An amount
// that is out of range is cut to the range, and named in the problem.
func size(list corev1.ResourceList) (s engine.Size, problem string) {
	amount := func(name corev1.ResourceName, q resource.Quantity, scale resource.Scale, perUnit float64) int64 {
		if f := q.AsApproximateFloat64() * perUnit; f < 0 || f > engine.MaxAmount {
			problem = max(problem, fmt.Sprintf("its request for %s of %s is out of range", q.String(), name))
			return int64(min(max(f, 0), engine.MaxAmount))
		}
		return q.ScaledValue(scale)
	}
	for name, q := range list {
		switch name {
		case corev1.ResourcePods:
		case corev1.ResourceCPU:
			s.Amounts[engine.CPU] = amount(name, q, resource.Milli, 1000)
		case corev1.ResourceMemory:
			s.Amounts[engine.Memory] = amount(name, q, 0, 1)
		default:
			isGPU := IsGPU(name)
			if isGPU {
				s.Amounts[engine.GPU] += amount(name, q, resource.Micro, engine.OneGPU)
			}
			// Storage can honestly pass MaxAmount, and is never summed across nodes.
			if n := int64(min(max(q.AsApproximateFloat64(), 0), 1<<56)); n > 0 {
				s.Named = append(s.Named, engine.NamedAmount{Name: string(name), Amount: n, IsGPU: isGPU})
			}
		}
	}
	slices.SortFunc(s.Named, func(a, b engine.NamedAmount) int { return cmp.Compare(a.Name, b.Name) })
	return s, problem
}

// ResourceList converts amounts back to quantities. Unlimited becomes -1.
func ResourceList(a engine.Amounts) corev1.ResourceList {
	quantity := func(n int64, scale resource.Scale) resource.Quantity {
		if n == engine.Unlimited {
			n, scale = -1, 0
		}
		return *resource.NewScaledQuantity(n, scale)
	}
	memory := quantity(a[engine.Memory], 0)
	if a[engine.Memory]%(1<<20) == 0 {
		memory.Format = resource.BinarySI
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:    quantity(a[engine.CPU], resource.Milli),
		corev1.ResourceMemory: memory,
		NvidiaGPU:             quantity(a[engine.GPU], resource.Micro),
	}
}
