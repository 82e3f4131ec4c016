package devices

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// Everything in this file runs outside the loop, apart from sweep and hasLeftovers.

const (
	maxWriters = 16
	// writePatience bounds the requests for one claim, and the wait for the claim controller to free its devices.
	writePatience = time.Minute
	// readyPatience bounds the wait for a driver to meet its binding conditions.
	readyPatience = 10 * time.Minute
	sweepPause    = 5 * time.Second
)

// conflicts is patient, since every step that shares a claim writes to it.
var conflicts = wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.3, Jitter: 1, Steps: 20}

// Prepare allocates and reserves every claim of the step, and waits until the devices can be used.
func (r *Reservation) Prepare(ctx context.Context) error {
	d := r.devices
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(maxWriters)
	for _, b := range r.bookings {
		writers.Go(func() error { return b.blame(d.store(writing, b)) })
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	for _, b := range r.bookings {
		if err := d.awaitReady(ctx, b); err != nil {
			return b.blame(err)
		}
	}
	return nil
}

// blame does not wrap, so that a missing claim is not taken for a missing pod.
func (b *booking) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: ResourceClaim %q: %s", check, b.object.Name, err.Error())
}

func (d *Devices) store(ctx context.Context, b *booking) error {
	for _, old := range b.plan.after {
		late := fmt.Errorf("its devices have not been released by ResourceClaim %s/%s", old.Namespace, old.Name)
		if err := stock.Await(ctx, writePatience, late, func() (bool, error) {
			now := d.latest(old)
			if now == nil || !equality.Semantic.DeepEqual(now.Status.Allocation, old.Status.Allocation) {
				return true, nil
			}
			if slices.ContainsFunc(now.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return !reservedFor(old, r.UID) }) {
				return false, late // it has a new user
			}
			return false, nil
		}); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	client, object := d.Kube.ResourceV1().ResourceClaims(b.object.Namespace), b.object.DeepCopy()
	if b.plan.extended != nil {
		object.Finalizers = []string{resourcev1.Finalizer}
		var err error
		if object, err = client.Create(ctx, object, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	uid := object.UID
	if err := retry.RetryOnConflict(conflicts, func() (err error) {
		if object == nil {
			if object, err = client.Get(ctx, b.object.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		if object.UID != uid || object.DeletionTimestamp != nil {
			return errors.New("it was deleted")
		}
		defer func() { object = nil }()
		return d.reserve(ctx, object, b)
	}); err != nil || b.plan.extended == nil {
		return err
	}
	return d.setExtendedStatus(ctx, b.pods[0].pod, b.plan.extended.status)
}

func (d *Devices) reserve(ctx context.Context, object *resourcev1.ResourceClaim, b *booking) (err error) {
	client := d.Kube.ResourceV1().ResourceClaims(object.Namespace)
	if object.Status.Allocation == nil {
		if b.plan.stored {
			return errors.New("it was deallocated meanwhile")
		}
		// The claim controller deallocates only claims that have this finalizer.
		if !slices.Contains(object.Finalizers, resourcev1.Finalizer) {
			object.Finalizers = append(object.Finalizers, resourcev1.Finalizer)
			if object, err = client.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		object.Status.Allocation = b.plan.allocation.DeepCopy()
		object.Status.Allocation.AllocationTimestamp = new(metav1.Now())
	}
	for _, p := range b.pods {
		if !reaches(p.node, object.Status.Allocation.NodeSelector) {
			return fmt.Errorf("it was allocated devices that node %s cannot reach", p.node.Name)
		}
		if !reservedFor(object, p.pod.UID) {
			object.Status.ReservedFor = append(object.Status.ReservedFor,
				resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: p.pod.Name, UID: p.pod.UID})
		}
	}
	_, err = client.UpdateStatus(ctx, object, metav1.UpdateOptions{})
	return err
}

func (d *Devices) setExtendedStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodExtendedResourceClaimStatus) error {
	patch, err := json.Marshal(map[string]map[string]any{"metadata": {"uid": pod.UID}, "status": {"extendedResourceClaimStatus": status}})
	if err != nil {
		return err
	}
	pod, err = d.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil && status != nil && pod.Status.ExtendedResourceClaimStatus == nil {
		return errors.New("the API server drops status.extendedResourceClaimStatus, so its feature DRAExtendedResource is off")
	}
	return err
}

// latest returns a claim as the watch has it, or nil.
func (d *Devices) latest(object *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	return d.Claims.ByKey(stock.Key(object.Namespace, object.Name))
}

// awaitReady waits for the watch to show the reservation, so that the plan can be dropped, and then for the driver.
func (d *Devices) awaitReady(ctx context.Context, b *booking) error {
	pod := b.pods[0].pod.UID
	if err := stock.Await(ctx, writePatience, errors.New("its reservation was not kept"), func() (bool, error) {
		return reservedFor(d.latest(b.object), pod), nil
	}); err != nil {
		return err
	}
	return stock.Await(ctx, readyPatience, errors.New("the bindingConditions of its devices were not met in time"), func() (bool, error) {
		if object := d.latest(b.object); reservedFor(object, pod) {
			return isReady(&object.Status)
		}
		return false, errors.New("its reservation was removed")
	})
}

func isReady(status *resourcev1.ResourceClaimStatus) (bool, error) {
	ready := true
	for _, result := range status.Allocation.Devices.Results {
		var conditions []metav1.Condition
		for _, device := range status.Devices {
			if device.Driver == result.Driver && device.Pool == result.Pool && device.Device == result.Device {
				conditions = append(conditions, device.Conditions...)
			}
		}
		for _, failure := range result.BindingFailureConditions {
			if meta.IsStatusConditionTrue(conditions, failure) {
				return false, fmt.Errorf("device %s has the condition %s", result.Device, failure)
			}
		}
		for _, needed := range result.BindingConditions {
			ready = ready && meta.IsStatusConditionTrue(conditions, needed)
		}
	}
	return ready, nil
}

// Finish takes back what was stored for the pods that were not bound, and ends the reservation.
func (r *Reservation) Finish(ctx context.Context, unbound []model.PodID) {
	d, bound := r.devices, maps.Clone(r.pods)
	for _, id := range unbound {
		delete(bound, types.UID(id))
	}
	claimsOf := map[types.UID][]string{}
	for _, b := range r.bookings {
		for _, p := range b.pods {
			if bound[p.pod.UID].pod == nil {
				claimsOf[p.pod.UID] = append(claimsOf[p.pod.UID], b.object.Name)
			}
		}
	}
	var writers errgroup.Group
	writers.SetLimit(maxWriters)
	for uid, claims := range claimsOf {
		writers.Go(func() error { d.release(ctx, r.pods[uid].pod, claims); return nil })
	}
	_ = writers.Wait() // none fails: what is left over is swept later

	d.Tracker.Do(func() {
		for _, b := range r.bookings {
			d.stored.Refresh(b.claim.key)
			d.Tracker.Changed(d.stored.Topic(b.claim.key))
		}
		r.end(bound)
		d.Tracker.StockChanged()
	})
}

// hasLeftovers reports whether anything is stored that an unbound pod should have only while it is being bound.
func (u *user) hasLeftovers() bool {
	return u.pod.Status.ExtendedResourceClaimStatus != nil ||
		slices.ContainsFunc(u.claims, func(c *claim) bool { return isLeftover(c.object, u.pod) })
}

func isLeftover(object *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return reservedFor(object, pod.UID) || isExtended(object) && metav1.IsControlledBy(object, pod)
}

// sweep releases what a crash or a failed release left behind. If some is still there afterwards, describing the pod sweeps again.
func (d *Devices) sweep(u *user) {
	pod, names := u.pod, []string{}
	for _, c := range u.claims {
		if isLeftover(c.object, pod) {
			names = append(names, c.object.Name)
		}
	}
	swept := func() bool {
		now := d.Pods.ByKey(stock.Key(pod.Namespace, pod.Name))
		return (now == nil || now.Status.ExtendedResourceClaimStatus == nil) && !slices.ContainsFunc(names, func(name string) bool {
			return isLeftover(d.Claims.ByKey(stock.Key(pod.Namespace, name)), pod)
		})
	}
	u.busy = true
	go func() {
		d.release(d.life, pod, names)
		// Running late is the pause before the next sweep.
		_ = stock.Await(d.life, sweepPause, nil, func() (bool, error) { return swept(), nil })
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

// release takes a pod off some of its claims, unless it turns out to be bound: a bind can fail and yet have happened.
func (d *Devices) release(ctx context.Context, pod *corev1.Pod, claims []string) {
	limited, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	now, err := d.Kube.CoreV1().Pods(pod.Namespace).Get(limited, pod.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = nil
	case err != nil || now.UID != pod.UID:
	case now.Spec.NodeName != "":
		return
	case now.Status.ExtendedResourceClaimStatus != nil:
		err = d.setExtendedStatus(limited, pod, nil)
	}
	for _, name := range claims {
		if err == nil {
			err = retry.RetryOnConflict(conflicts, func() error { return d.unreserve(limited, pod, name) })
		}
		if apierrors.IsNotFound(err) {
			err = nil
		}
	}
	if err != nil && ctx.Err() == nil {
		d.Log.Warn("cannot release claims", "pod", stock.Key(pod.Namespace, pod.Name), "error", err)
	}
}

// unreserve does for a pod that was never bound what the claim controller does for one that has gone.
func (d *Devices) unreserve(ctx context.Context, pod *corev1.Pod, name string) error {
	client := d.Kube.ResourceV1().ResourceClaims(pod.Namespace)
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	protected := slices.Contains(object.Finalizers, resourcev1.Finalizer)
	if status := &object.Status; reservedFor(object, pod.UID) {
		status.ReservedFor = slices.DeleteFunc(status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod.UID })
		if len(status.ReservedFor) == 0 && protected {
			status.Allocation, status.Devices = nil, nil
		}
		if object, err = client.UpdateStatus(ctx, object, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if object.Status.Allocation == nil && protected {
		object.Finalizers = slices.DeleteFunc(object.Finalizers, func(f string) bool { return f == resourcev1.Finalizer })
		if object, err = client.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if isLeftover(object, pod) {
		return client.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(object.UID)))
	}
	return nil
}
