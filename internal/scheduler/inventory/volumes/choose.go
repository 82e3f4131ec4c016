package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	helpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/model"
)

const (
	noVolume     = "node(s) didn't find available persistent volumes to bind"
	noTopology   = "node(s) didn't match the allowedTopologies of a storage class"
	noCapacity   = "node(s) did not have enough free storage"
	elsewhere    = "node(s) were not selected for a volume that is being provisioned"
	tooManyDisks = "node(s) exceed max volume count"
)

// choice is how a late claim is to be bound: to a volume that exists, or else to one made for a node.
type choice struct {
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
	node   string
	steps  int // that are being bound with it
}

// Refusal says why a node cannot give a pod its volumes, as [model.Inventory] does.
func (v *Volumes) Refusal(pod model.PodID, nodeName string, beside []model.PodID) string {
	u := v.users[types.UID(pod)]
	if u == nil {
		return ""
	}
	var others []*user
	for _, id := range beside {
		if other := v.users[types.UID(id)]; other != nil {
			others = append(others, other)
		}
	}
	if v.lacksDriver(u, nodeName) {
		return noDriver
	}
	if !v.canAttach(u, nodeName, others) {
		return tooManyDisks
	}
	if u.late == nil {
		return ""
	}
	_, refusal := v.choose(v.Nodes.ByKey(nodeName), append(others, u), nil)
	return refusal
}

// choose finds a way to bind every late claim of some pods on a node, or else gives a refusal.
// The order depends only on the claims, so Reserve finds what Refusal found.
//
// A choice already made for the same step stands even if this node cannot reach it. The
// step then fails, but with the claim bound, so that the next one knows where to go.
func (v *Volumes) choose(node *corev1.Node, users []*user, made map[*choice][]*corev1.Node) (choices []*choice, refusal string) {
	if node == nil {
		return nil, noVolume
	}
	var claims []*corev1.PersistentVolumeClaim
	for _, u := range users {
		claims = append(claims, u.late...)
	}
	// Claims with selectors are the hardest to match, and then the largest.
	slices.SortFunc(claims, func(a, b *corev1.PersistentVolumeClaim) int {
		return cmp.Or(b.Spec.Selector.Size()-a.Spec.Selector.Size(), sizeOf(b).Cmp(*sizeOf(a)), cmp.Compare(a.UID, b.UID))
	})
	s := search{Volumes: v, node: node, used: map[string]*corev1.PersistentVolume{}, made: map[*storagev1.CSIStorageCapacity]resource.Quantity{}}
	for volume := range v.free.to(node) {
		if !v.spoken[volume.Name] && CanUse(node, volume) {
			s.free = append(s.free, volume)
		}
	}
	slices.SortFunc(s.free, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	for _, claim := range slices.Compact(claims) {
		if c := v.planned[keyOf(claim)]; made[c] != nil {
			choices = append(choices, c)
			continue
		}
		c, refusal := s.bind(claim)
		if refusal != "" {
			return nil, refusal
		}
		choices = append(choices, c)
	}
	return choices, ""
}

func sizeOf(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

// CanUse reports whether a node can reach a volume.
func CanUse(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	return !slices.ContainsFunc(reach(volume), func(selector *corev1.NodeSelector) bool {
		matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node)
		return !matches
	})
}

// search is what the claims chosen so far have left on one node.
type search struct {
	*Volumes
	node *corev1.Node
	free []*corev1.PersistentVolume
	used map[string]*corev1.PersistentVolume
	made map[*storagev1.CSIStorageCapacity]resource.Quantity
}

func (s *search) bind(claim *corev1.PersistentVolumeClaim) (*choice, string) {
	if c := s.settled(claim); c != nil {
		switch {
		case c.volume != nil && !CanUse(s.node, c.volume):
			return nil, noVolume
		case c.volume == nil && c.node != s.node.Name && !isShared(claim):
			return nil, elsewhere
		}
		return c, ""
	}
	// The only error is a malformed selector, which the API server does not accept.
	if volume, _ := helpers.FindMatchingVolume(claim, s.free, s.node, s.used, true, true); volume != nil {
		s.used[volume.Name] = volume
		return &choice{claim: claim, volume: volume}, ""
	}
	switch class := s.classes.Objects[helpers.GetPersistentVolumeClaimClass(claim)]; {
	case class == nil || class.Provisioner == helpers.NotSupportedProvisioner:
		return nil, noVolume
	case !allows(class, s.node):
		return nil, noTopology
	case !s.takeCapacity(class, sizeOf(claim)):
		return nil, noCapacity
	}
	return &choice{claim: claim, node: s.node.Name}, ""
}

// isShared reports whether pods on several nodes can use a claim.
func isShared(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
}

// settled returns the choice that has been made for a claim already, or nil.
func (v *Volumes) settled(claim *corev1.PersistentVolumeClaim) *choice {
	if c := v.planned[keyOf(claim)]; c != nil && c.claim.UID == claim.UID {
		return c
	}
	var first *corev1.PersistentVolume
	for volume := range v.promised[keyOf(claim)] {
		if fits, _ := helpers.FindMatchingVolume(claim, []*corev1.PersistentVolume{volume}, nil, nil, true, true); fits != nil &&
			(first == nil || volume.Name < first.Name) {
			first = volume
		}
	}
	if node := claim.Annotations[helpers.AnnSelectedNode]; first != nil || node != "" {
		return &choice{claim: claim, volume: first, node: node}
	}
	return nil
}

func allows(class *storagev1.StorageClass, node *corev1.Node) bool {
	matches := func(term corev1.TopologySelectorTerm) bool {
		for _, r := range term.MatchLabelExpressions {
			if value, labelled := node.Labels[r.Key]; !labelled || !slices.Contains(r.Values, value) {
				return false
			}
		}
		return len(term.MatchLabelExpressions) > 0
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, matches)
}

// takeCapacity finds room for a new volume, if the class's driver publishes how much it has.
func (s *search) takeCapacity(class *storagev1.StorageClass, size *resource.Quantity) bool {
	if driver := s.drivers.Objects[class.Provisioner]; driver == nil || !ptr.Deref(driver.Spec.StorageCapacity, false) {
		return true
	}
	byName := func(a, b *storagev1.CSIStorageCapacity) int { return cmp.Compare(a.Name, b.Name) }
	for _, c := range slices.SortedFunc(s.capacities.to(s.node), byName) {
		largest := cmp.Or(c.MaximumVolumeSize, c.Capacity)
		if c.StorageClassName != class.Name || largest == nil || largest.Cmp(*size) < 0 {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(c.NodeTopology); err != nil || !selector.Matches(labels.Set(s.node.Labels)) {
			continue
		}
		total := s.made[c].DeepCopy()
		if total.Add(*size); c.Capacity == nil || c.Capacity.Cmp(total) >= 0 {
			s.made[c] = total
			return true
		}
	}
	return false
}
