package devices

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// tainted returns the slice as the allocator must see it: with the taints that DeviceTaintRules give its devices.
func (c *catalog) tainted(slice *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	var copied *resourcev1.ResourceSlice
	for _, rule := range c.taintRules {
		for i := range slice.Spec.Devices {
			if !covers(rule.Spec.DeviceSelector, poolOf(slice), slice.Spec.Devices[i].Name) {
				continue
			}
			if copied == nil {
				copied = new(*slice)
				copied.Spec.Devices = slices.Clone(slice.Spec.Devices)
			}
			device := &copied.Spec.Devices[i]
			device.Taints = append(slices.Clip(device.Taints), rule.Spec.Taint)
		}
	}
	if copied == nil {
		return slice
	}
	return copied
}

// covers reports whether a rule's selector picks a device. An absent one picks none, and an absent field any.
func covers(s *resourcev1.DeviceTaintSelector, pool poolID, device string) bool {
	allows := func(want *string, have string) bool { return ptr.Deref(want, have) == have }
	return s != nil && allows(s.Driver, pool.driver) && allows(s.Pool, pool.name) && allows(s.Device, device)
}
