package kube

import (
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"sync"
	"weak"

	corev1 "k8s.io/api/core/v1"
)

// Most objects have the same labels and resources as many others, and the smallest map takes hundreds of bytes.
// A job's pods have the same containers and tolerations too.
var (
	texts       recent[map[string]string]
	amounts     recent[corev1.ResourceList]
	containers  recent[[]corev1.Container]
	tolerations recent[[]corev1.Toleration]
)

var seed = maphash.MakeSeed()

// recent remembers a fixed number of values, so that equal ones can be one. It does so only until
// garbage is next collected, or it would keep the annotations of objects that have long gone.
type recent[T any] struct {
	mu    sync.Mutex
	slots weak.Pointer[[recentSlots]T]
}

const recentSlots = 1024

// intern returns a value that equals this one. Neither may be changed afterwards.
func (r *recent[T]) intern(value T, hash uint64, equal func(a, b T) bool) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	slots := r.slots.Value()
	if slots == nil {
		slots = new([recentSlots]T)
		r.slots = weak.Make(slots)
	}
	slot := &slots[hash>>32%recentSlots]
	if !equal(*slot, value) {
		*slot = value
	}
	return *slot
}

func internMap[M ~map[K]V, K, V comparable](among *recent[M], m M) M {
	if len(m) == 0 {
		return nil
	}
	return among.intern(m, hashOf(m), maps.Equal)
}

func hashOf[M ~map[K]V, K, V comparable](m M) (hash uint64) {
	for key, value := range m {
		hash += maphash.Comparable(seed, key) * maphash.Comparable(seed, value)
	}
	return hash
}

// internList takes a hash that need only tell most elements apart.
func internList[E any](among *recent[[]E], list []E, hashOne func(*E) uint64) []E {
	if len(list) == 0 {
		return nil
	}
	var hash uint64
	for i := range list {
		hash += hashOne(&list[i])
	}
	return among.intern(slices.Clip(list), hash, func(a, b []E) bool { return reflect.DeepEqual(a, b) })
}

func hashContainer(c *corev1.Container) uint64 {
	return maphash.Comparable(seed, [...]string{c.Name, c.Image}) + hashOf(c.Resources.Requests)
}

func hashToleration(t *corev1.Toleration) uint64 {
	return maphash.Comparable(seed, [...]string{t.Key, t.Value})
}

func internEach(lists ...*corev1.ResourceList) {
	for _, list := range lists {
		*list = internMap(&amounts, *list)
	}
}
