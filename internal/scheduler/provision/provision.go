// Package provision stores the devices and volumes that the inventory has chosen for a step, and waits
// until they can be used. It runs outside the scheduler's loop, before the step's first bind.
package provision

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory"
	"allot.sh/allot/internal/scheduler/inventory/devices"
	"allot.sh/allot/internal/scheduler/inventory/volumes"
)

const (
	maxWriters = 16
	// writePatience bounds the requests for one claim, and the wait for the claim controller to free its devices.
	writePatience = time.Minute
	// readyPatience bounds the wait for a driver to meet one claim's binding conditions, and that for all of a step's volumes to be bound.
	readyPatience = 10 * time.Minute
)

// Provisioner is safe for concurrent use.
type Provisioner struct {
	life    context.Context // of writes that belong to no step
	cluster *kube.Cluster
}

// New returns a Provisioner that sweeps until the context ends.
func New(ctx context.Context, c *kube.Cluster) *Provisioner { return &Provisioner{ctx, c} }

// Prepare stores a reservation's choices and waits until they have taken effect.
func (p *Provisioner) Prepare(ctx context.Context, r *inventory.Reservation) error {
	if cause := context.Cause(r.Wanted); cause != nil {
		return cause
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.Wanted, cancel)()

	// Devices go first, since only they can be given back.
	err := prepareAll(ctx, r.Claims, p.storeClaim, p.awaitDevices, func(b *devices.Booking) string {
		return fmt.Sprintf("%s: ResourceClaim %q", devices.Check, b.Claim.Name)
	})
	if err == nil && r.Wanted.Err() == nil {
		err = prepareAll(ctx, r.Volumes, p.storeVolume, p.volumeWaiter(), func(b *volumes.Booking) string {
			return fmt.Sprintf("%s: persistentvolumeclaim %q", volumes.Check, b.Claim.Name)
		})
	}
	return cmp.Or(context.Cause(r.Wanted), err)
}

// Finish is called once after Prepare, with the pods that were not bound. It gives their
// devices back. What was stored of volumes stays, since a provisioner may have acted on it.
func (p *Provisioner) Finish(ctx context.Context, r *inventory.Reservation, unbound []model.PodID) {
	p.releaseUnbound(ctx, r.Claims, unbound)
	r.End(unbound)
}

// prepareAll stores bookings side by side, and then waits for each in turn.
func prepareAll[B any](ctx context.Context, bookings []B, store, awaitReady func(context.Context, B) error, name func(B) string) error {
	blame := func(booking B, err error) error {
		if err == nil {
			return nil
		}
		// It does not wrap, so that a missing claim is not taken for a missing pod.
		return fmt.Errorf("%s: %s", name(booking), err.Error())
	}
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(maxWriters)
	for _, booking := range bookings {
		writers.Go(func() error { return blame(booking, store(writing, booking)) })
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	for _, booking := range bookings {
		if err := awaitReady(ctx, booking); err != nil {
			return blame(booking, err)
		}
	}
	return nil
}
