package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	"allot.sh/allot/internal/scheduler/inventory/devices"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

const sweepPause = 5 * time.Second

// conflicts is patient, since every step that shares a claim writes to it.
var conflicts = wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.3, Jitter: 1, Steps: 20}

func (p *Provisioner) storeClaim(ctx context.Context, b *devices.Booking) error {
	for _, old := range b.After {
		late := fmt.Errorf("its devices have not been released by ResourceClaim %s/%s", old.Namespace, old.Name)
		if err := await(ctx, writePatience, late, func() (bool, error) {
			now := p.latestClaim(old)
			if now == nil || !equality.Semantic.DeepEqual(now.Status.Allocation, old.Status.Allocation) {
				return true, nil
			}
			if slices.ContainsFunc(now.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return !devices.ReservedFor(old, r.UID) }) {
				return false, late // it has a new user
			}
			return false, nil
		}); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	client, object := p.cluster.Kube.ResourceV1().ResourceClaims(b.Claim.Namespace), b.Claim.DeepCopy()
	if b.Extended != nil {
		object.Finalizers = []string{resourcev1.Finalizer}
		var err error
		if object, err = client.Create(ctx, object, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	uid := object.UID
	if err := retry.RetryOnConflict(conflicts, func() (err error) {
		if object == nil {
			if object, err = client.Get(ctx, b.Claim.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		if object.UID != uid || object.DeletionTimestamp != nil {
			return errors.New("it was deleted")
		}
		defer func() { object = nil }()
		return p.reserve(ctx, object, b)
	}); err != nil || b.Extended == nil {
		return err
	}
	return p.setExtendedStatus(ctx, b.Pods[0].Pod, b.Extended)
}

func (p *Provisioner) reserve(ctx context.Context, object *resourcev1.ResourceClaim, b *devices.Booking) (err error) {
	client := p.cluster.Kube.ResourceV1().ResourceClaims(object.Namespace)
	if object.Status.Allocation == nil {
		if b.Stored {
			return errors.New("it was deallocated meanwhile")
		}
		// The claim controller deallocates only claims that have this finalizer.
		if !slices.Contains(object.Finalizers, resourcev1.Finalizer) {
			object.Finalizers = append(object.Finalizers, resourcev1.Finalizer)
			if object, err = client.Update(ctx, object, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		object.Status.Allocation = b.Allocation.DeepCopy()
		object.Status.Allocation.AllocationTimestamp = new(metav1.Now())
	}
	for _, user := range b.Pods {
		if !devices.Reaches(user.Node, object.Status.Allocation.NodeSelector) {
			return fmt.Errorf("it was allocated devices that node %s cannot reach", user.Node.Name)
		}
		if !devices.ReservedFor(object, user.Pod.UID) {
			object.Status.ReservedFor = append(object.Status.ReservedFor,
				resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: user.Pod.Name, UID: user.Pod.UID})
		}
	}
	_, err = client.UpdateStatus(ctx, object, metav1.UpdateOptions{})
	return err
}

func (p *Provisioner) setExtendedStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodExtendedResourceClaimStatus) error {
	patch, err := json.Marshal(map[string]map[string]any{"metadata": {"uid": pod.UID}, "status": {"extendedResourceClaimStatus": status}})
	if err != nil {
		return err
	}
	pod, err = p.cluster.Kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil && status != nil && pod.Status.ExtendedResourceClaimStatus == nil {
		return errors.New("the API server drops status.extendedResourceClaimStatus, so its feature DRAExtendedResource is off")
	}
	return err
}

// latestClaim returns a claim as the watch has it, or nil.
func (p *Provisioner) latestClaim(object *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	return p.cluster.Devices.Claims.ByKey(stock.Key(object.Namespace, object.Name))
}

// awaitDevices waits for the watch to show the reservation, so that the plan can be dropped, and then for the driver.
func (p *Provisioner) awaitDevices(ctx context.Context, b *devices.Booking) error {
	pod := b.Pods[0].Pod.UID
	if err := await(ctx, writePatience, errors.New("its reservation was not kept"), func() (bool, error) {
		return devices.ReservedFor(p.latestClaim(b.Claim), pod), nil
	}); err != nil {
		return err
	}
	return await(ctx, readyPatience, errors.New("the bindingConditions of its devices were not met in time"), func() (bool, error) {
		if object := p.latestClaim(b.Claim); devices.ReservedFor(object, pod) {
			return devicesReady(&object.Status)
		}
		return false, errors.New("its reservation was removed")
	})
}

func devicesReady(status *resourcev1.ResourceClaimStatus) (bool, error) {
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

// releaseUnbound takes back what was stored for the pods of a step that were not bound. What is left over is swept later.
func (p *Provisioner) releaseUnbound(ctx context.Context, bookings []*devices.Booking, unbound []model.PodID) {
	pods, claimsOf := map[types.UID]*corev1.Pod{}, map[types.UID][]string{}
	for _, b := range bookings {
		for _, user := range b.Pods {
			uid := user.Pod.UID
			pods[uid] = user.Pod
			claimsOf[uid] = append(claimsOf[uid], b.Claim.Name)
		}
	}
	var writers errgroup.Group
	writers.SetLimit(maxWriters)
	for _, id := range unbound {
		if pod := pods[types.UID(id)]; pod != nil {
			writers.Go(func() error { p.release(ctx, pod, claimsOf[pod.UID]); return nil })
		}
	}
	_ = writers.Wait() // none fails
}

// Sweep is a [devices.Sweeper]. It returns once the watches show its work, or after a pause.
func (p *Provisioner) Sweep(pod *corev1.Pod, claims []string) {
	p.release(p.life, pod, claims)
	// Running late is the pause before the next sweep.
	_ = await(p.life, sweepPause, nil, func() (bool, error) {
		now := p.cluster.Pods.Get(pod.Namespace, pod.Name)
		if now != nil && now.Status.ExtendedResourceClaimStatus != nil {
			return false, nil
		}
		return !slices.ContainsFunc(claims, func(name string) bool {
			return devices.IsLeftover(p.cluster.Devices.Claims.Get(pod.Namespace, name), pod)
		}), nil
	})
}

// release takes a pod off some of its claims, unless it turns out to be bound: a bind can fail and yet have happened.
func (p *Provisioner) release(ctx context.Context, pod *corev1.Pod, claims []string) {
	limited, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	now, err := p.cluster.Kube.CoreV1().Pods(pod.Namespace).Get(limited, pod.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = nil
	case err != nil || now.UID != pod.UID:
	case now.Spec.NodeName != "":
		return
	case now.Status.ExtendedResourceClaimStatus != nil:
		err = p.setExtendedStatus(limited, pod, nil)
	}
	for _, name := range claims {
		if err == nil {
			err = retry.RetryOnConflict(conflicts, func() error { return p.unreserve(limited, pod, name) })
		}
		if apierrors.IsNotFound(err) {
			err = nil
		}
	}
	if err != nil && ctx.Err() == nil {
		p.cluster.Log.Warn("cannot release claims", "pod", stock.Key(pod.Namespace, pod.Name), "error", err)
	}
}

// unreserve does for a pod that was never bound what the claim controller does for one that has gone.
func (p *Provisioner) unreserve(ctx context.Context, pod *corev1.Pod, name string) error {
	client := p.cluster.Kube.ResourceV1().ResourceClaims(pod.Namespace)
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	protected := slices.Contains(object.Finalizers, resourcev1.Finalizer)
	if status := &object.Status; devices.ReservedFor(object, pod.UID) {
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
	if devices.IsLeftover(object, pod) {
		return client.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(object.UID)))
	}
	return nil
}
