package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
)

// Reservation is the claims and volumes chosen for one step. Its methods run outside the loop.
type Reservation struct {
	inventory *Inventory
	pods      []model.Placement
	// parts has the devices before the volumes, since only devices can be given back.
	parts []part
	// wanted ends, with the cause, once the step cannot be bound.
	wanted context.Context
	giveUp context.CancelCauseFunc
}

type part interface {
	Prepare(context.Context) error
	Finish(ctx context.Context, unbound []model.PodID)
}

// Reserve chooses for the pods of a step, in memory. It returns nil if they need nothing.
// If they cannot have what they need after all, Prepare says why.
func (in *Inventory) Reserve(pods []model.Placement) *Reservation {
	parts, err := in.reserveParts(pods)
	if parts == nil && err == nil {
		return nil
	}
	r := &Reservation{inventory: in, pods: slices.Clone(pods), parts: parts}
	if r.wanted, r.giveUp = context.WithCancelCause(in.life); err != nil {
		r.giveUp(err)
	}
	for _, p := range pods {
		in.preparing[types.UID(p.Pod)] = r
	}
	return r
}

func (in *Inventory) reserveParts(pods []model.Placement) (parts []part, err error) {
	if in.devices != nil {
		devices, err := in.devices.Reserve(pods)
		if err != nil {
			return nil, err
		} else if devices != nil {
			parts = append(parts, devices)
		}
	}
	volumes, err := in.volumes.Reserve(pods)
	if volumes != nil {
		parts = append(parts, volumes)
	}
	return parts, err
}

// abandon keeps the rest of a step from waiting on behalf of a pod that is going.
func (in *Inventory) abandon(pod *corev1.Pod) {
	if r := in.preparing[pod.UID]; r != nil {
		r.giveUp(fmt.Errorf("pod %s/%s was deleted", pod.Namespace, pod.Name))
	}
}

// Prepare stores the choices and waits until they have taken effect.
func (r *Reservation) Prepare(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.wanted, cancel)()
	for _, p := range r.parts {
		if err == nil && r.wanted.Err() == nil {
			err = p.Prepare(ctx)
		}
	}
	return cmp.Or(context.Cause(r.wanted), err)
}

// Finish is called once after Prepare, with the pods that were not bound.
func (r *Reservation) Finish(ctx context.Context, unbound []model.PodID) {
	r.giveUp(nil)
	for _, p := range r.parts {
		p.Finish(ctx, unbound)
	}
	r.inventory.tracker.Do(func() {
		for _, p := range r.pods {
			if uid := types.UID(p.Pod); r.inventory.preparing[uid] == r {
				delete(r.inventory.preparing, uid)
			}
		}
	})
}
