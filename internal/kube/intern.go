package kube

import (
	"hash/maphash"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Most objects have the same labels and resources as many others, and the smallest map takes hundreds of bytes.
var (
	texts   interner[map[string]string, string, string]
	amounts interner[corev1.ResourceList, corev1.ResourceName, resource.Quantity]
)

var seed = maphash.MakeSeed()

// interner remembers a fixed number of recent maps, so that equal ones can be one.
type interner[M ~map[K]V, K, V comparable] struct {
	mu     sync.Mutex
	recent [1024]M
}

// intern returns a map that equals m. Neither may be changed afterwards.
func (in *interner[M, K, V]) intern(m M) M {
	if len(m) == 0 {
		return nil
	}
	var hash uint64
	for key, value := range m {
		hash += maphash.Comparable(seed, key) * maphash.Comparable(seed, value)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	slot := &in.recent[hash>>32%uint64(len(in.recent))]
	if !maps.Equal(*slot, m) {
		*slot = m
	}
	return *slot
}

func internEach(lists ...*corev1.ResourceList) {
	for _, list := range lists {
		*list = amounts.intern(*list)
	}
}
