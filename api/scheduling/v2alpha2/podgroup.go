package v2alpha2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/scheduling"
)

// PodGroup is a set of pods that are scheduled as one workload. A pod joins
// with the annotation pod-group-name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=pg
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Queue",type=string,JSONPath=`.spec.queue`
// +kubebuilder:printcolumn:name="Min",type=integer,JSONPath=`.spec.minMember`
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.priorityClassName`
// +kubebuilder:printcolumn:name="GPUs",type=string,JSONPath=`.status.resourcesStatus.allocated.nvidia\.com/gpu`
// +kubebuilder:printcolumn:name="Waiting",type=string,JSONPath=`.status.schedulingConditions[-1:].reasons[0].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.schedulingConditions[-1:].reasons[0].message`
type PodGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PodGroupSpec   `json:"spec"`
	Status PodGroupStatus `json:"status,omitzero"`
}

// PodGroupList is a list of PodGroups.
//
// +kubebuilder:object:root=true
type PodGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PodGroup `json:"items"`
}

// PodGroupSpec says who pays for a group and which of its pods must start together.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.minMember) && has(self.minSubGroup))",message="set minMember or minSubGroup, not both"
type PodGroupSpec struct {
	// Queue names a leaf Queue. A group without one is not scheduled.
	Queue string `json:"queue,omitempty"`
	// MinMember is how many pods must start together. Absent means 1, and 0
	// means no gang. It is ignored when there are subgroups.
	// +kubebuilder:validation:Minimum=0
	MinMember *int32 `json:"minMember,omitempty"`
	// MinSubGroup is how many top-level subgroups must reach their own
	// minimum. Absent means all.
	// +kubebuilder:validation:Minimum=0
	MinSubGroup *int32 `json:"minSubGroup,omitempty"`
	// SubGroups divide the pods into a tree of roles, each with its own minimum.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=65536
	SubGroups []SubGroup `json:"subGroups,omitempty"`
	// PriorityClassName ranks the group within its queue. An absent or unknown
	// class counts as the cluster's default class, or else as 50.
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// Preemptibility says whether the group may be evicted. Absent means that
	// it may if its priority is below 100.
	Preemptibility Preemptibility `json:"preemptibility,omitempty"`
	// TopologyConstraint keeps the group's pods close together.
	TopologyConstraint TopologyConstraint `json:"topologyConstraint,omitzero"`
	// MarkUnschedulable, if false, keeps the condition PodScheduled=False off
	// the group's waiting pods. Absent means true.
	MarkUnschedulable *bool `json:"markUnschedulable,omitempty"`
	// SchedulingBackoff, if 1, gives up on the group once its node pool has
	// refused it, until it names another pool. Absent or -1 keeps trying.
	SchedulingBackoff *int32 `json:"schedulingBackoff,omitempty"`
	// PreemptionDelay is how long the group waits, after its creation or last
	// eviction, before it may evict others.
	PreemptionDelay scheduling.Duration `json:"preemptionDelay,omitempty"`
	// StalenessGracePeriod is how long the group may run below its minimum
	// before its remaining pods are evicted. Absent means 60s; negative means for ever.
	StalenessGracePeriod scheduling.Duration `json:"stalenessGracePeriod,omitempty"`
	// SafeToDisrupt says whether the group may be moved to make room for another.
	SafeToDisrupt *bool `json:"safeToDisrupt,omitempty"`
}

// SubGroup is one node in a group's tree of roles. A pod joins a leaf with the
// label kai.scheduler/subgroup-name.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.minMember) && has(self.minSubGroup))",message="set minMember or minSubGroup, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.parent) || self.parent != self.name",message="a subgroup cannot be its own parent"
type SubGroup struct {
	// Name is a DNS label, unique in the group.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Parent names the subgroup above this one. Absent means top level.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Parent string `json:"parent,omitempty"`
	// MinMember is how many of a leaf's pods must start together. A leaf needs
	// it, and no other subgroup may have it.
	// +kubebuilder:validation:Minimum=0
	MinMember *int32 `json:"minMember,omitempty"`
	// MinSubGroup is how many children must reach their own minimum. Absent
	// means all. A leaf may not have it.
	// +kubebuilder:validation:Minimum=0
	MinSubGroup *int32 `json:"minSubGroup,omitempty"`
	// TopologyConstraint keeps the subgroup's pods close together.
	TopologyConstraint TopologyConstraint `json:"topologyConstraint,omitzero"`
}

// Preemptibility says whether a group's pods may be evicted for other work.
//
// +kubebuilder:validation:Enum=preemptible;non-preemptible;semi-preemptible
type Preemptibility string

const (
	// Preemptible work may go over its queue's quota, and may be evicted.
	Preemptible Preemptibility = "preemptible"
	// NonPreemptible work must fit in its queue's quota, and is not evicted.
	NonPreemptible Preemptibility = "non-preemptible"
	// SemiPreemptible work is non-preemptible up to its minimum and preemptible beyond it.
	SemiPreemptible Preemptibility = "semi-preemptible"
)

// TopologyConstraint asks for pods to share a domain, such as a rack. A level
// is a node label key or its alias.
type TopologyConstraint struct {
	// Topology names a Topology. Without it the levels cannot be met.
	Topology string `json:"topology,omitempty"`
	// RequiredTopologyLevel is the level at which all pods must share a domain.
	RequiredTopologyLevel string `json:"requiredTopologyLevel,omitempty"`
	// PreferredTopologyLevel is the level at which they share one if they can.
	PreferredTopologyLevel string `json:"preferredTopologyLevel,omitempty"`
}

// PodGroupStatus is what a group holds and, if it waits, why.
type PodGroupStatus struct {
	// SchedulingConditions say why the group waits: one for each node pool that
	// refused it, newest last.
	SchedulingConditions []SchedulingCondition `json:"schedulingConditions,omitempty"`
	// ResourcesStatus sums the group's pods.
	ResourcesStatus ResourcesStatus `json:"resourcesStatus,omitzero"`
	// SchedulingState is what the scheduler has settled about the group.
	SchedulingState SchedulingState `json:"schedulingState,omitzero"`
	// Conditions are kept for other controllers. Allot does not write them.
	Conditions []PodGroupCondition `json:"conditions,omitempty"`
}

// ResourcesStatus is what a group's pods ask for and hold.
type ResourcesStatus struct {
	// Requested is what waiting and placed pods ask for.
	Requested corev1.ResourceList `json:"requested,omitempty"`
	// Allocated is what placed pods hold.
	Allocated corev1.ResourceList `json:"allocated,omitempty"`
	// AllocatedNonPreemptible is the part of Allocated that cannot be evicted.
	AllocatedNonPreemptible corev1.ResourceList `json:"allocatedNonPreemptible,omitempty"`
}

// SchedulingState is what the scheduler has settled about a group.
type SchedulingState struct {
	// CorePods names the pods of a semi-preemptible group that cannot be evicted.
	CorePods []string `json:"corePods,omitempty"`
}

// PodGroupCondition is an observation about a group.
type PodGroupCondition struct {
	Type               string                 `json:"type,omitempty"`
	Status             corev1.ConditionStatus `json:"status,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	TransitionID       string                 `json:"transitionID,omitempty"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
}
