package volumes

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/scheduler/inventory/stock"
)

const noDriver = "node(s) did not have the CSI driver of a volume"

// attachment is a CSI volume. Pods on one node that share it take up one of the node's places.
type attachment struct{ driver, volume string }

func limitTopic(driver string) stock.Topic { return stock.Topic{Kind: "attach limit", Name: driver} }

func limitsOf(node *storagev1.CSINode) map[string]int {
	if node == nil {
		return nil
	}
	limits := map[string]int{}
	for _, driver := range node.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			limits[driver.Name] = int(*driver.Allocatable.Count)
		}
	}
	return limits
}

func (v *Volumes) csiNodeChanged(before, after *storagev1.CSINode) {
	now := limitsOf(after)
	for driver := range now {
		if len(v.limited[driver]) == 0 {
			v.Tracker.Changed(limitTopic(driver))
		}
		v.limited.Add(driver, after.Name)
	}
	for driver := range limitsOf(before) {
		if _, still := now[driver]; !still {
			v.limited.Remove(driver, before.Name)
		}
	}
}

// attach notes a pod's volume if any node limits its driver, or the driver must be on the node first.
func (v *Volumes) attach(pod types.UID, u *user, a attachment) {
	if needsDriver := requiresPresence(v.drivers.Read(pod, a.driver)); needsDriver || len(v.limited[a.driver]) > 0 {
		u.attached = append(u.attached, a)
	} else {
		v.Tracker.Depend(pod, limitTopic(a.driver))
	}
}

func requiresPresence(driver *storagev1.CSIDriver) bool {
	return driver != nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false)
}

// lacksDriver reports whether a node has yet to register a driver that the pod's volumes need there first.
func (v *Volumes) lacksDriver(u *user, node string) bool {
	csi := v.csiNodes.Objects[node]
	return slices.ContainsFunc(u.attached, func(a attachment) bool {
		registered := csi != nil && slices.ContainsFunc(csi.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == a.driver })
		return !registered && requiresPresence(v.drivers.Objects[a.driver])
	})
}

// canAttach reports whether a node has places for the volumes that a pod would add to those of the others.
func (v *Volumes) canAttach(u *user, node string, others []*user) bool {
	if u.attached == nil {
		return true
	}
	limits, inUse := limitsOf(v.csiNodes.Objects[node]), stock.Index[string, string]{}
	for _, other := range others {
		for _, a := range other.attached {
			inUse.Add(a.driver, a.volume)
		}
	}
	for _, a := range u.attached {
		if limit, limited := limits[a.driver]; limited && inUse.Add(a.driver, a.volume) && len(inUse[a.driver]) > limit {
			return false
		}
	}
	return true
}
