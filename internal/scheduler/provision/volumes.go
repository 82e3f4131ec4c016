package provision

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	helpers "k8s.io/component-helpers/storage/volume"

	"allot.sh/allot/internal/scheduler/inventory/volumes"
)

// storeVolume returns once the watch has moved past what the choice was made from, so that volumeReady reads nothing older.
func (p *Provisioner) storeVolume(ctx context.Context, b *volumes.Booking) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	if b.Volume != nil {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.promise(ctx, b) })
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.selectNode(ctx, b) })
}

func (p *Provisioner) promise(ctx context.Context, b *volumes.Booking) error {
	client := p.cluster.Kube.CoreV1().PersistentVolumes()
	volume, err := client.Get(ctx, b.Volume.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if volume.UID != b.Volume.UID || volume.Spec.ClaimRef != nil && !helpers.IsVolumeBoundToClaim(volume, b.Claim) {
		return fmt.Errorf("persistentvolume %q went to another claim", volume.Name)
	}
	volume, changed, err := helpers.GetBindVolumeToClaim(volume, b.Claim)
	if err == nil && changed {
		volume, err = client.Update(ctx, volume, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	return awaitVersion(ctx, p.cluster.Storage.Volumes, volume)
}

func (p *Provisioner) selectNode(ctx context.Context, b *volumes.Booking) error {
	client := p.cluster.Kube.CoreV1().PersistentVolumeClaims(b.Claim.Namespace)
	claim, err := client.Get(ctx, b.Claim.Name, metav1.GetOptions{})
	if err == nil && claim.UID == b.Claim.UID && !volumes.IsBound(claim) && !helpers.IsDelayBindingProvisioning(claim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, helpers.AnnSelectedNode, b.Node)
		claim, err = client.Update(ctx, claim, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	return awaitVersion(ctx, p.cluster.Storage.Claims, claim)
}

// volumeWaiter returns the way to wait until the volume controller has bound a claim. Its patience runs from its first use.
func (p *Provisioner) volumeWaiter() func(context.Context, *volumes.Booking) error {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(readyPatience) })
	late := fmt.Errorf("it was not bound within %v", readyPatience)
	return func(ctx context.Context, b *volumes.Booking) error {
		return await(ctx, time.Until(deadline()), late, func() (bool, error) { return p.volumeReady(b) })
	}
}

func (p *Provisioner) volumeReady(b *volumes.Booking) (bool, error) {
	claim := p.cluster.Storage.Claims.Get(b.Claim.Namespace, b.Claim.Name)
	switch {
	case claim == nil || claim.UID != b.Claim.UID || claim.DeletionTimestamp != nil:
		return false, errors.New("it was deleted")
	case volumes.IsBound(claim):
	case b.Volume != nil:
		if volume := p.cluster.Storage.Volumes.Get("", b.Volume.Name); volume == nil || !helpers.IsVolumeBoundToClaim(volume, claim) {
			return false, fmt.Errorf("persistentvolume %q is no longer meant for it", b.Volume.Name)
		}
		return false, nil
	case !helpers.IsDelayBindingProvisioning(claim): // how a provisioner asks for another node
		return false, fmt.Errorf("its volume could not be provisioned for node %s", b.Node)
	default:
		return false, nil
	}
	volume := p.cluster.Storage.Volumes.Get("", claim.Spec.VolumeName)
	if volume == nil {
		return false, nil
	}
	for _, node := range b.Nodes {
		if !volumes.CanUse(node, volume) {
			return false, fmt.Errorf("its persistentvolume %q cannot be reached from node %s", volume.Name, node.Name)
		}
	}
	return true, nil
}
