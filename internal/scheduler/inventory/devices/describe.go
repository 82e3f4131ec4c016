package devices

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// DescribePod adds a pod's claims to its fact.
func (d *Devices) DescribePod(pod *corev1.Pod, fact *model.Pod) {
	extended := d.describeExtended(pod, fact)
	if fact.Phase == model.Succeeded || len(pod.Spec.ResourceClaims) == 0 && !extended && pod.Status.ExtendedResourceClaimStatus == nil {
		d.ForgetPod(pod.UID)
		return
	}
	u := d.users[pod.UID]
	if u == nil {
		u = &user{}
		d.users[pod.UID] = u
	}
	u.pod, u.node, u.extended, u.queued, u.charges = pod, cmp.Or(fact.Node, u.node), extended, nil, nil
	fact.Needs.Stocked = true

	keys, named := d.resolve(pod, fact)
	own := len(keys)
	if key := stock.Key(pod.Namespace, extendedClaimName(pod)); d.stored.Read(pod.UID, key) != nil || d.claims[key] != nil && d.claims[key].plan != nil {
		keys = append(keys, key)
	}
	d.use(u, keys, roleOf(fact))
	for i, c := range u.claims {
		if c.allocation != nil {
			stock.Confine(fact, c.allocation.NodeSelector)
		}
		if i < own && c.object != nil { // extended resources are charged as what the pod asked for
			d.describeClaim(u, c, slices.Contains(named, c.key), fact)
		}
	}
	unplaced := stock.Waits(fact) && u.node == "" && !u.busy
	if unplaced && d.Sweep != nil && u.hasLeftovers() {
		d.sweep(u)
	}
}

// resolve returns the keys of a pod's claims, and of those among them that it names itself.
func (d *Devices) resolve(pod *corev1.Pod, fact *model.Pod) (keys, named []string) {
	for _, entry := range pod.Spec.ResourceClaims {
		name, fromTemplate, err := resourceclaim.Name(pod, &entry)
		switch {
		case err != nil && entry.ResourceClaimTemplateName != nil:
			stock.Refuse(fact, Check, "no ResourceClaim has been made yet from ResourceClaimTemplate %q", *entry.ResourceClaimTemplateName)
			continue
		case err != nil:
			stock.Refuse(fact, Check, "spec.resourceClaims entry %q names neither a claim nor a template", entry.Name)
			continue
		case name == nil: // the claim controller found that none is needed
			continue
		}
		key := stock.Key(pod.Namespace, *name)
		switch object := d.stored.Read(pod.UID, key); {
		case object == nil:
			stock.Refuse(fact, Check, "ResourceClaim %q not found", *name)
		case object.DeletionTimestamp != nil:
			stock.Refuse(fact, Check, "ResourceClaim %q is being deleted", *name)
		case fromTemplate && resourceclaim.IsForPod(pod, object, false) != nil:
			stock.Refuse(fact, Check, "ResourceClaim %q was not made for this pod", *name)
		case len(object.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize && !ReservedFor(object, pod.UID):
			stock.Refuse(fact, Check, "ResourceClaim %q is in use by %d pods, which is the most it can be", *name, len(object.Status.ReservedFor))
		}
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
		if !fromTemplate {
			named = append(named, key)
		}
	}
	return keys, named
}

func (d *Devices) describeClaim(u *user, c *claim, named bool, fact *model.Pod) {
	var charges []charge
	if c.allocation != nil {
		charges = d.catalog.trueCharges(&c.object.Spec, c.allocation)
		for _, pool := range poolsOf(c.allocation) {
			d.Tracker.Depend(u.pod.UID, pool.topic())
		}
	} else {
		d.Tracker.Depend(u.pod.UID, catalogTopic)
		if !d.validate(c.object, fact) {
			return
		}
		charges = d.catalog.worstCharges(&c.object.Spec)
		if len(c.users) > 1 && stock.Waits(fact) && d.isLocal(&c.object.Spec) {
			stock.KeepTogether(fact, d.stored.Topic(c.key))
		}
	}
	charges = slices.DeleteFunc(charges, func(c charge) bool { return c.gpus == 0 })
	if c.users[u] {
		u.charges = append(u.charges, charges...)
		for _, c := range charges {
			fact.Needs.OtherGPUs += c.gpus
		}
	}
	if named && len(charges) > 0 {
		u.queued = append(u.queued, c)
		if c.object.Labels[api.QueueLabel] == "" {
			stock.Refuse(fact, Check, "ResourceClaim %q is for GPUs and can be shared, so it needs the label %s with the pod's queue", c.object.Name, api.QueueLabel)
		}
	}
}

// Claimed returns the GPUs that a described pod is charged for its claims, under the names of their classes.
func (d *Devices) Claimed(uid types.UID) corev1.ResourceList {
	u := d.users[uid]
	if u == nil || len(u.charges) == 0 {
		return nil
	}
	claimed := corev1.ResourceList{}
	for _, c := range u.charges {
		sum := claimed[corev1.ResourceName(c.class)]
		sum.Add(*resource.NewScaledQuantity(c.gpus, resource.Micro))
		claimed[corev1.ResourceName(c.class)] = sum
	}
	return claimed
}

// validate refuses a claim that no node could meet.
func (d *Devices) validate(object *resourcev1.ResourceClaim, fact *model.Pod) bool {
	room := int64(resourcev1.AllocationResultsMaxSize)
	for i := range object.Spec.Devices.Requests {
		least := int64(resourcev1.AllocationResultsMaxSize + 1)
		for _, o := range optionsOf(&object.Spec.Devices.Requests[i]) {
			if d.catalog.classes.Objects[o.class] == nil {
				stock.Refuse(fact, Check, "DeviceClass %q of ResourceClaim %q not found", o.class, object.Name)
				return false
			}
			least = min(least, max(o.count, 1))
		}
		if room -= least; room < 0 {
			stock.Refuse(fact, Check, "the count of request %q takes ResourceClaim %q past the %d devices that a claim can have",
				object.Spec.Devices.Requests[i].Name, object.Name, resourcev1.AllocationResultsMaxSize)
			return false
		}
	}
	return true
}

// isLocal reports whether some request of a claim can be met only by devices that are tied to a node.
func (d *Devices) isLocal(spec *resourcev1.ResourceClaimSpec) bool {
	return slices.ContainsFunc(spec.Devices.Requests, func(request resourcev1.DeviceRequest) bool {
		return !slices.ContainsFunc(optionsOf(&request), func(o option) bool { return d.catalog.survey(o.class).remote })
	})
}

// ForgetPod drops a pod that has gone.
func (d *Devices) ForgetPod(uid types.UID) {
	if u := d.users[uid]; u != nil {
		d.use(u, nil, u.role)
		delete(d.users, uid)
	}
}

// DescribeNode adds the GPUs in a node's slices to its fact.
func (d *Devices) DescribeNode(node *corev1.Node, fact *model.Node) {
	if len(d.catalog.byNode[node.Name]) == 0 {
		return
	}
	gpus := d.catalog.gpusOn(node.Name)
	if gpus > 0 {
		fact.Sharing = false // a fraction's GPU is taken from a device plugin
	}
	fact.OtherGPUs += max(0, gpus-d.offerExtended(node, fact))
}
