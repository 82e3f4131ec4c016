package api

import corev1 "k8s.io/api/core/v1"

// FollowersAnnotation, on a PodGroup, is versioned JSON with the Followers that its workload map names. Allot writes it.
const FollowersAnnotation = "allot.sh/followers"

// Followers are members of a gang whose operator makes their pods only once their leader has a node.
// The leader starts only where they fit too, and their room is held.
type Followers struct {
	// SubGroups names those in or below which they are. Absent means the whole group.
	SubGroups []string `json:"subGroups,omitempty"`
	// OwnLeader says that one pod of each such leaf is its leader. Otherwise all its pods follow the rest of the group.
	OwnLeader bool `json:"ownLeader,omitempty"`
	// AtLeast so many follow in each leaf, even if its minimum needs fewer.
	AtLeast uint16 `json:"atLeast,omitempty"`
	// Near is a node label whose value they share with their leader.
	Near string `json:"near,omitempty"`
	// Spec is that of their template. Its requests, node selector, node affinity and tolerations count.
	Spec corev1.PodSpec `json:"spec,omitzero"`
}
