package devices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
	"allot.sh/allot/internal/scheduler/translate"
)

// A pod can ask for the devices of a class as an extended resource, such as
// nvidia.com/gpu. On a node whose device plugin offers that resource, nothing
// here applies. On any other, Allot makes a claim for the pod.

// readBacking finds the class behind each extended resource; of several, the newest.
// No class can be asked for by its implicit name until some class sets extendedResourceName:
// an API server that keeps that field is one that keeps the pod's status too.
func (c *catalog) readBacking() {
	oldestFirst := slices.SortedFunc(maps.Values(c.classes.Objects), func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	before, after := c.backing, map[corev1.ResourceName]string{}
	for _, class := range oldestFirst {
		if name := class.Spec.ExtendedResourceName; name != nil {
			after[corev1.ResourceName(*name)] = class.Name
		}
	}
	if served := len(after) > 0; served {
		for _, class := range oldestFirst {
			after[corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name)] = class.Name
		}
	}
	if c.backing = after; maps.Equal(before, after) {
		return
	}
	c.tracker.PodsChanged(func(pod *corev1.Pod) bool {
		for name := range translate.Requests(pod) {
			if before[name] != after[name] {
				return true
			}
		}
		return false
	})
}

// describeExtended charges for the extended resources that a class backs, and reports whether there are any.
func (d *Devices) describeExtended(pod *corev1.Pod, fact *model.Pod) (backed bool) {
	for _, asked := range fact.Needs.Size.Named {
		class := d.catalog.backing[corev1.ResourceName(asked.Name)]
		if class == "" {
			if name, implicit := strings.CutPrefix(asked.Name, resourcev1.ResourceDeviceClassPrefix); implicit {
				stock.Refuse(fact, Check, "resource %s needs a DeviceClass %q, and some DeviceClass with spec.extendedResourceName, "+
					"which the API server keeps only with the feature DRAExtendedResource", asked.Name, name)
			}
			continue
		}
		backed = true
		if chargedAlready := asked.IsGPU || strings.HasPrefix(asked.Name, "nvidia.com/mig-"); !chargedAlready {
			d.Tracker.Depend(pod.UID, catalogTopic)
			fact.Needs.OtherGPUs += d.catalog.survey(class).each * min(asked.Amount, model.MaxAmount/model.OneGPU)
		}
	}
	return backed
}

// offerExtended adds to a node the resources that its slices back, and returns the GPUs that its size now counts.
func (d *Devices) offerExtended(node *corev1.Node, fact *model.Node) (gpus int64) {
	for name, class := range d.catalog.backing {
		t := d.catalog.tallyOn(node.Name, class)
		if t.devices == 0 || hasPlugin(node, name) {
			continue
		}
		isGPU := translate.IsGPU(name)
		fact.Size.Named = append(fact.Size.Named, model.NamedAmount{Name: string(name), Amount: t.devices, IsGPU: isGPU})
		if isGPU {
			gpus += t.devices * model.OneGPU
		}
	}
	fact.Size.Amounts[model.GPU] += gpus
	slices.SortFunc(fact.Size.Named, func(a, b model.NamedAmount) int { return cmp.Compare(a.Name, b.Name) })
	return gpus
}

func hasPlugin(node *corev1.Node, name corev1.ResourceName) bool {
	offered := node.Status.Allocatable[name]
	return offered.Sign() > 0
}

// extendedClaimName follows from the pod, so that a claim left by a crash is found again.
func extendedClaimName(pod *corev1.Pod) string {
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		return status.ResourceClaimName
	}
	return "extended-resources-" + string(pod.UID)
}

func isExtended(object *resourcev1.ResourceClaim) bool {
	return object != nil && object.Annotations[resourcev1.ExtendedResourceClaimAnnotation] == "true"
}

// extendedClaim is a claim to be made for a pod, and the status that tells the kubelet which container gets what.
type extendedClaim struct {
	object *resourcev1.ResourceClaim
	status *corev1.PodExtendedResourceClaimStatus
}

// extendedClaim returns nil if the pod needs none on this node.
func (c *catalog) extendedClaim(pod *corev1.Pod, node *corev1.Node) *extendedClaim {
	var requests []resourcev1.DeviceRequest
	var mappings []corev1.ContainerExtendedResourceRequest
	add := func(container *corev1.Container, runsAlone bool) {
		for _, name := range slices.Sorted(maps.Keys(container.Resources.Requests)) {
			class, quantity := c.backing[name], container.Resources.Requests[name]
			if class == "" || quantity.Sign() <= 0 || hasPlugin(node, name) {
				continue
			}
			// An init container can borrow the devices of a container that starts after it.
			i := slices.IndexFunc(requests, func(r resourcev1.DeviceRequest) bool {
				return runsAlone && r.Exactly.DeviceClassName == class && r.Exactly.Count >= quantity.Value()
			})
			if i < 0 {
				i = len(requests)
				requests = append(requests, resourcev1.DeviceRequest{Name: fmt.Sprintf("request-%d", i), Exactly: &resourcev1.ExactDeviceRequest{
					DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: quantity.Value(),
				}})
			}
			mappings = append(mappings, corev1.ContainerExtendedResourceRequest{
				ContainerName: container.Name, ResourceName: string(name), RequestName: requests[i].Name,
			})
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i], false)
	}
	for _, sidecars := range []bool{false, true} { // last, so that none lends devices that it is using
		for i := range pod.Spec.InitContainers {
			if container := &pod.Spec.InitContainers[i]; (container.RestartPolicy != nil) == sidecars {
				add(container, !sidecars)
			}
		}
	}
	if requests == nil {
		return nil
	}
	object := &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: extendedClaimName(pod),
			Annotations:     map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}},
		},
		Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: requests}},
	}
	return &extendedClaim{object, &corev1.PodExtendedResourceClaimStatus{ResourceClaimName: object.Name, RequestMappings: mappings}}
}
