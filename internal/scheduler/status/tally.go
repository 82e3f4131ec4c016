package status

import (
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/scheduler/translate"
)

// tally is a running sum of resources, without those that add up to zero. Each group has
// several, and as a ResourceList each would take three times the memory.
// Its amounts never change in place, so equal tallies can be one.
type tally []amount

type amount struct {
	name corev1.ResourceName
	resource.Quantity
}

// maxKinds is how many other resources than CPU, memory and GPUs are summed for one namespace.
// A pod can make up any number of names, and each would be in the status of every queue above it.
const maxKinds = 64

// kinds are the other resources that are summed, by namespace: the first that its pods
// have asked for. None is dropped while it has pods, so a pod takes from a sum just what it added.
type kinds struct {
	mu     sync.Mutex
	summed map[string][]corev1.ResourceName
	pods   map[string]int
	last   atomic.Pointer[tally] // most pods ask for what the one before did
}

// countPods notes that so many of a namespace's pods have come or, if n is negative, gone.
func (k *kinds) countPods(namespace string, n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pods == nil {
		k.pods = map[string]int{}
	}
	if k.pods[namespace] += n; k.pods[namespace] == 0 {
		delete(k.pods, namespace)
		delete(k.summed, namespace)
	}
}

func (k *kinds) admits(namespace string, name corev1.ResourceName) bool {
	if name == corev1.ResourceCPU || name == corev1.ResourceMemory || translate.IsGPU(name) {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	names := k.summed[namespace]
	if known := slices.Contains(names, name); known || len(names) == maxKinds {
		return known
	}
	if k.summed == nil {
		k.summed = map[string][]corev1.ResourceName{}
	}
	k.summed[namespace] = append(names, name)
	return true
}

func (k *kinds) tally(namespace string, list corev1.ResourceList) tally {
	t := make(tally, 0, min(len(list), maxKinds))
	for name, quantity := range list {
		if !quantity.IsZero() && k.admits(namespace, name) {
			t = append(t, amount{name, quantity})
		}
	}
	if last := k.last.Load(); last != nil && last.equal(t) {
		return *last
	}
	k.last.Store(&t)
	return t
}

func (t tally) list() (list corev1.ResourceList) {
	if len(t) > 0 {
		list = make(corev1.ResourceList, len(t))
	}
	for _, a := range t {
		list[a.name] = a.Quantity
	}
	return list
}

func (t tally) index(name corev1.ResourceName) int {
	return slices.IndexFunc(t, func(a amount) bool { return a.name == name })
}

func (t tally) equal(other tally) bool {
	return len(t) == len(other) && !slices.ContainsFunc(t, func(a amount) bool {
		i := other.index(a.name)
		return i < 0 || !a.Equal(other[i].Quantity)
	})
}

// add takes the other away if the sign is negative.
func (t *tally) add(other tally, sign int) {
	if len(other) == 0 {
		return
	}
	if len(*t) == 0 && sign > 0 {
		*t = other
		return
	}
	*t = slices.Clone(*t)
	for _, a := range other {
		i := t.index(a.name)
		if i < 0 {
			i, *t = len(*t), append(*t, amount{name: a.name})
		}
		sum := (*t)[i].DeepCopy()
		if sign > 0 {
			sum.Add(a.Quantity)
		} else {
			sum.Sub(a.Quantity)
		}
		if (*t)[i].Quantity = sum; sum.IsZero() {
			*t = slices.Delete(*t, i, i+1)
		}
	}
}
