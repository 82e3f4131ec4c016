package status

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// tally is a running sum of resources, without those that add up to zero. Each group has
// several, and as a ResourceList each would take three times the memory.
type tally []amount

type amount struct {
	name corev1.ResourceName
	resource.Quantity
}

func tallyOf(list corev1.ResourceList) tally {
	t := make(tally, 0, len(list))
	for name, quantity := range list {
		if !quantity.IsZero() {
			t = append(t, amount{name, quantity})
		}
	}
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
	if *t == nil {
		*t = slices.Grow(*t, len(other))
	}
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
