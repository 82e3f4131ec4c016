package devices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// Sweeper takes an unbound pod off the claims of these names. It is called outside the loop.
type Sweeper func(pod *corev1.Pod, claims []string)

// hasLeftovers reports whether anything is stored that an unbound pod should have only while it is being bound.
func (u *user) hasLeftovers() bool {
	return u.pod.Status.ExtendedResourceClaimStatus != nil ||
		slices.ContainsFunc(u.claims, func(c *claim) bool { return IsLeftover(c.object, u.pod) })
}

// IsLeftover reports whether a claim, which may be nil, still holds something for a pod that is not bound.
func IsLeftover(object *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	madeForIt := isExtended(object) && metav1.IsControlledBy(object, pod)
	return madeForIt || ReservedFor(object, pod.UID)
}

// sweep has the Sweeper release what a crash or a failed release left behind. If some is still there afterwards, describing the pod sweeps again.
func (d *Devices) sweep(u *user) {
	pod := u.pod
	var names []string
	for _, c := range u.claims {
		if IsLeftover(c.object, pod) {
			names = append(names, c.object.Name)
		}
	}
	u.busy = true
	go func() {
		d.Sweep(pod, names)
		d.Tracker.Do(func() {
			for _, name := range names {
				d.stored.Refresh(stock.Key(pod.Namespace, name))
			}
			u.busy = false
			d.Tracker.PodChanged(pod.UID)
			d.Tracker.StockChanged()
		})
	}()
}
