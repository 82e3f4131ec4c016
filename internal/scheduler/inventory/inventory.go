// Package inventory knows what pods need besides room on a node: claimed devices, volumes and ConfigMaps.
//
// What holds on every node goes into a pod's fact: its problem, its charge, and
// the nodes that reach what it has already. What depends on the node is asked
// by the engine, through Refusal, and stored through a Reservation.
package inventory

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/devices"
	"allot.sh/allot/internal/scheduler/inventory/stock"
	"allot.sh/allot/internal/scheduler/inventory/volumes"
)

// Inventory belongs to the scheduler's loop.
type Inventory struct {
	// OnClaimed, if set before the first pod is described, hears of the GPUs that each pod
	// with claims is charged for them, by DeviceClass. They are nil once it has gone.
	OnClaimed func(*corev1.Pod, corev1.ResourceList)

	life       context.Context
	tracker    *stock.Tracker
	configMaps configMaps
	volumes    *volumes.Volumes
	devices    *devices.Devices // nil if the cluster does not serve claims
	// preparing holds the reservation that each pod is being bound with.
	preparing map[types.UID]*Reservation
}

// New registers an Inventory with a cluster that is not yet running. When the context ends, no step is waited for any longer.
func New(ctx context.Context, c *kube.Cluster, loop stock.Loop) (*Inventory, error) {
	tracker := stock.NewTracker(loop)
	names, err := kube.NewNameWatch(c, corev1.SchemeGroupVersion.WithResource("configmaps"))
	if err != nil {
		return nil, err
	}
	core, storage, resource := c.Kube.CoreV1().RESTClient(), c.Kube.StorageV1().RESTClient(), c.Kube.ResourceV1().RESTClient()
	in := &Inventory{life: ctx, tracker: tracker, configMaps: newConfigMaps(tracker, names), preparing: map[types.UID]*Reservation{}}
	in.volumes = volumes.New(volumes.Options{
		Tracker: tracker, Kube: c.Kube, Nodes: c.Nodes,
		Claims:            kube.NewWatch(c, core, "persistentvolumeclaims", "", &corev1.PersistentVolumeClaim{}, nil),
		PersistentVolumes: kube.NewWatch(c, core, "persistentvolumes", "", &corev1.PersistentVolume{}, nil),
		Classes:           kube.NewWatch(c, storage, "storageclasses", "", &storagev1.StorageClass{}, nil),
		Drivers:           kube.NewWatch(c, storage, "csidrivers", "", &storagev1.CSIDriver{}, nil),
		CSINodes:          kube.NewWatch(c, storage, "csinodes", "", &storagev1.CSINode{}, nil),
		Capacities:        kube.NewWatch(c, storage, "csistoragecapacities", "", &storagev1.CSIStorageCapacity{}, nil),
	})

	switch err := resource.Get().Do(ctx).Error(); {
	case apierrors.IsNotFound(err):
		c.Log.Info("the cluster does not serve " + resourcev1.SchemeGroupVersion.String() + ", so pods with resource claims will wait")
	case err != nil:
		return nil, fmt.Errorf("ask whether the cluster serves %s: %w", resourcev1.SchemeGroupVersion, err)
	default:
		in.devices = devices.New(ctx, devices.Options{
			Tracker: tracker, Kube: c.Kube, Log: c.Log, Pods: c.Pods, Nodes: c.Nodes,
			Claims:  kube.NewWatch(c, resource, "resourceclaims", "", &resourcev1.ResourceClaim{}, nil),
			Slices:  kube.NewWatch(c, resource, "resourceslices", "", &resourcev1.ResourceSlice{}, nil),
			Classes: kube.NewWatch(c, resource, "deviceclasses", "", &resourcev1.DeviceClass{}, nil),
		})
	}
	return in, nil
}

// DescribePod adds to the fact of any pod that the engine is told of. It may have other pods reread.
func (in *Inventory) DescribePod(pod *corev1.Pod, fact *model.Pod) {
	if pod.DeletionTimestamp != nil {
		in.abandon(pod)
	}
	in.tracker.Forget(pod.UID)
	in.configMaps.describePod(pod, fact)
	in.volumes.DescribePod(pod, fact)
	if in.devices != nil {
		in.devices.DescribePod(pod, fact)
		in.announceClaimed(pod)
	} else if len(pod.Spec.ResourceClaims) > 0 {
		stock.Refuse(fact, "DynamicResources", "spec.resourceClaims needs the API %s, which the cluster did not serve when Allot started", resourcev1.SchemeGroupVersion)
	}
	in.tracker.Described(pod.UID, fact)
}

// ForgetPod is called for each described pod that goes.
func (in *Inventory) ForgetPod(pod *corev1.Pod) {
	in.abandon(pod)
	in.tracker.Forget(pod.UID)
	in.volumes.ForgetPod(pod.UID)
	if in.devices != nil {
		in.devices.ForgetPod(pod.UID)
		in.announceClaimed(pod)
	}
	in.tracker.Settle()
}

func (in *Inventory) announceClaimed(pod *corev1.Pod) {
	if in.OnClaimed != nil && len(pod.Spec.ResourceClaims) > 0 {
		in.OnClaimed(pod, in.devices.Claimed(pod.UID))
	}
}

// DescribeNode adds to a node's fact.
func (in *Inventory) DescribeNode(node *corev1.Node, fact *model.Node) {
	if in.devices != nil {
		in.devices.DescribeNode(node, fact)
	}
}

// Refusal implements [model.Inventory].
func (in *Inventory) Refusal(pod model.PodID, node string, beside []model.PodID) string {
	if in.devices != nil {
		if refusal := in.devices.Refusal(pod, node, beside); refusal != "" {
			return refusal
		}
	}
	return in.volumes.Refusal(pod, node, beside)
}
