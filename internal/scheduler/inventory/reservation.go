package inventory

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/devices"
	"allot.sh/allot/internal/scheduler/inventory/volumes"
)

// Reservation is the claims and volumes chosen for one step. Any goroutine may use it.
type Reservation struct {
	// Claims and Volumes must be stored before the step's first bind.
	Claims  []*devices.Booking
	Volumes []*volumes.Booking
	// Wanted ends, with the cause, once the step cannot be bound.
	Wanted context.Context

	inventory *Inventory
	pods      []model.Placement
	parts
	giveUp context.CancelCauseFunc
}

// parts are nil where the step needs nothing.
type parts struct {
	devices *devices.Reservation
	volumes *volumes.Reservation
}

// Reserve chooses for the pods of a step, in memory. It returns nil if they need nothing.
// If they cannot have what they need after all, Wanted has ended and says why.
func (in *Inventory) Reserve(pods []model.Placement) *Reservation {
	chosen, err := in.reserveParts(pods)
	if chosen == (parts{}) && err == nil {
		return nil
	}
	r := &Reservation{inventory: in, pods: slices.Clone(pods), parts: chosen}
	if r.devices != nil {
		r.Claims = r.devices.Bookings()
	}
	if r.volumes != nil {
		r.Volumes = r.volumes.Bookings()
	}
	r.Wanted, r.giveUp = context.WithCancelCause(in.life)
	if err != nil {
		r.giveUp(err)
	}
	for _, p := range pods {
		in.preparing[types.UID(p.Pod)] = r
	}
	return r
}

func (in *Inventory) reserveParts(pods []model.Placement) (chosen parts, err error) {
	if in.devices != nil {
		if chosen.devices, err = in.devices.Reserve(pods); err != nil {
			return chosen, err
		}
	}
	chosen.volumes, err = in.volumes.Reserve(pods)
	return chosen, err
}

// End is called once, with the pods that were not bound.
func (r *Reservation) End(unbound []model.PodID) {
	r.giveUp(nil)
	if r.devices != nil {
		r.devices.End(unbound)
	}
	if r.volumes != nil {
		r.volumes.End()
	}
	r.inventory.tracker.Do(func() {
		for _, p := range r.pods {
			if uid := types.UID(p.Pod); r.inventory.preparing[uid] == r {
				delete(r.inventory.preparing, uid)
			}
		}
	})
}

// abandon keeps the rest of a step from waiting on behalf of a pod that is going.
func (in *Inventory) abandon(pod *corev1.Pod) {
	if r := in.preparing[pod.UID]; r != nil {
		r.giveUp(fmt.Errorf("pod %s/%s was deleted", pod.Namespace, pod.Name))
	}
}
