package volumes

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	helpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// user is what a pod's volumes ask of a node, beyond being reachable.
type user struct {
	// late lists its claims that are bound only once it has a node.
	late []*corev1.PersistentVolumeClaim
	// attached lists its volumes of drivers that some node limits.
	attached []attachment
	// sole lists the ReadWriteOncePod claims that it has taken.
	sole  []string
	bound bool // set with sole
}

// DescribePod adds a pod's volumes to its fact.
func (v *Volumes) DescribePod(pod *corev1.Pod, fact *model.Pod) {
	var u user
	for i := range pod.Spec.Volumes {
		if fact.Phase == model.Succeeded {
			break
		}
		if claim := v.resolve(pod, &pod.Spec.Volumes[i], fact); claim != nil {
			v.describeClaim(pod.UID, claim, &u, fact)
		}
	}
	v.dropSole(pod.UID, u.sole)
	v.await(pod.UID, u.late, fact)
	stocked := u.late != nil || u.attached != nil
	if delete(v.users, pod.UID); stocked || u.sole != nil {
		v.users[pod.UID] = new(u)
	}
	fact.Needs.Stocked = fact.Needs.Stocked || stocked
}

// ForgetPod drops a pod that has gone.
func (v *Volumes) ForgetPod(uid types.UID) {
	v.dropSole(uid, nil)
	v.await(uid, nil, nil)
	delete(v.users, uid)
}

// resolve returns the claim behind a volume, or nil.
func (v *Volumes) resolve(pod *corev1.Pod, volume *corev1.Volume, fact *model.Pod) *corev1.PersistentVolumeClaim {
	var name string
	switch {
	case volume.PersistentVolumeClaim != nil:
		name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		name = ephemeral.VolumeClaimName(pod, volume)
	default:
		return nil
	}
	claim := v.claims.Read(pod.UID, stock.Key(pod.Namespace, name))
	switch {
	case claim == nil && volume.Ephemeral != nil:
		stock.Refuse(fact, Check, "waiting for the ephemeral volume controller to create persistentvolumeclaim %q", name)
	case claim == nil:
		stock.Refuse(fact, Check, "persistentvolumeclaim %q not found", name)
	case volume.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil:
		stock.Refuse(fact, Check, "persistentvolumeclaim %q was not created for the pod's ephemeral volume %q", name, volume.Name)
		return nil
	case claim.DeletionTimestamp != nil:
		stock.Refuse(fact, Check, "persistentvolumeclaim %q is being deleted", name)
	}
	return claim
}

func keyOf(claim *corev1.PersistentVolumeClaim) string { return stock.Key(claim.Namespace, claim.Name) }

// IsBound reports whether the volume controller has finished binding a claim.
func IsBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, helpers.AnnBindCompleted)
}

func (v *Volumes) describeClaim(pod types.UID, claim *corev1.PersistentVolumeClaim, u *user, fact *model.Pod) {
	if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		v.takeSole(pod, claim, u, fact)
	}
	if IsBound(claim) {
		volume := v.volumes.Read(pod, claim.Spec.VolumeName)
		if volume == nil || claim.Status.Phase == corev1.ClaimLost {
			stock.Refuse(fact, Check, "persistentvolumeclaim %q has lost its persistentvolume %q", claim.Name, claim.Spec.VolumeName)
			return
		}
		for _, selector := range reach(volume) {
			stock.Confine(fact, selector)
		}
		if csi := volume.Spec.CSI; csi != nil {
			v.attach(pod, u, attachment{csi.Driver, csi.VolumeHandle})
		}
		return
	}
	name := helpers.GetPersistentVolumeClaimClass(claim)
	switch class := v.classes.Read(pod, name); {
	case class == nil && name != "" && claim.Spec.VolumeName == "":
		stock.Refuse(fact, Check, "persistentvolumeclaim %q is unbound, and its storageClassName %q is not found", claim.Name, name)
	case class == nil || claim.Spec.VolumeName != "" || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer:
		stock.Refuse(fact, Check, "pod has unbound immediate PersistentVolumeClaims: %q", claim.Name)
	case !slices.Contains(u.late, claim):
		v.attach(pod, u, attachment{class.Provisioner, keyOf(claim)})
		if stock.Waits(fact) {
			u.late = append(u.late, claim)
		}
	}
}

// await records a pod's late claims. Pods that share one which only a single node can mount are kept together.
func (v *Volumes) await(pod types.UID, late []*corev1.PersistentVolumeClaim, fact *model.Pod) {
	for _, claim := range late {
		key := keyOf(claim)
		if v.awaiting.Add(key, pod) && len(v.awaiting[key]) == 2 {
			v.Tracker.Changed(v.claims.Topic(key))
		}
		if len(v.awaiting[key]) > 1 && !isShared(claim) {
			stock.KeepTogether(fact, v.claims.Topic(key))
		}
	}
	if before := v.users[pod]; before != nil {
		for _, old := range before.late {
			if !slices.ContainsFunc(late, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == old.Name }) {
				v.awaiting.Remove(keyOf(old), pod)
			}
		}
	}
}

// takeSole gives a ReadWriteOncePod claim to a pod that is bound, or else to the first that asks.
func (v *Volumes) takeSole(pod types.UID, claim *corev1.PersistentVolumeClaim, u *user, fact *model.Pod) {
	key := keyOf(claim)
	owner, taken := v.sole[key]
	switch bound := fact.Node != ""; {
	case !bound && (fact.Phase == model.Gated || fact.Problem != "" || !fact.Deadline.IsZero()):
		return
	case taken && owner != pod && !bound:
		stock.Refuse(fact, "VolumeRestrictions", "persistentvolumeclaim %q has the access mode ReadWriteOncePod, and another pod uses it", claim.Name)
		return
	case taken && owner != pod && !v.users[owner].bound:
		v.Tracker.PodChanged(owner)
	}
	v.sole[key], u.sole, u.bound = pod, append(u.sole, key), fact.Node != ""
}

// dropSole gives up the claims that a pod has taken, apart from those kept.
func (v *Volumes) dropSole(pod types.UID, kept []string) {
	if u := v.users[pod]; u != nil {
		for _, key := range u.sole {
			if v.sole[key] == pod && !slices.Contains(kept, key) {
				delete(v.sole, key)
				v.Tracker.Changed(v.claims.Topic(key))
			}
		}
	}
}

// zoneLabels pairs each label that says where a volume is with its deprecated form.
var zoneLabels = [...][2]string{
	{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone},
	{corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion},
}

// reach returns the selectors that a node must match to use a volume.
// A node that has no zone or region at all is taken to be in every one.
func reach(volume *corev1.PersistentVolume) (selectors []*corev1.NodeSelector) {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		selectors = append(selectors, affinity.Required)
	}
	for _, keys := range zoneLabels {
		for _, key := range keys {
			if value := volume.Labels[key]; value != "" {
				selectors = append(selectors, inZones(keys, strings.Split(value, "__")))
			}
		}
	}
	return selectors
}

func inZones(keys [2]string, zones []string) *corev1.NodeSelector {
	terms := make([]corev1.NodeSelectorTerm, 3)
	for i, key := range keys {
		terms[i].MatchExpressions = []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: zones}}
	}
	for _, key := range slices.Concat(zoneLabels[0][:], zoneLabels[1][:]) {
		terms[2].MatchExpressions = append(terms[2].MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	return &corev1.NodeSelector{NodeSelectorTerms: terms}
}
