package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// NodePool is the set of nodes that carry one label. Each pool has its own
// queues. The pool "default" has all other nodes, and needs no object.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=np
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Label",type=string,JSONPath=`.spec.labelKey`
// +kubebuilder:printcolumn:name="Value",type=string,JSONPath=`.spec.labelValue`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must be at most 63 characters"
// +kubebuilder:validation:XValidation:rule="[self.?spec.?labelKey.orValue(\"\"), self.?spec.?labelValue.orValue(\"\")].all(text, (size(text) == 0) == (self.metadata.name == 'default'))",message="labelKey and labelValue must be empty on the default pool, and set on any other"
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NodePoolSpec   `json:"spec"`
	Status NodePoolStatus `json:"status,omitzero"`
}

// NodePoolList is a list of NodePools.
//
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePool `json:"items"`
}

// NodePoolSpec says which nodes a pool has, and how work is placed on them.
type NodePoolSpec struct {
	// LabelKey is the node label that selects the pool's nodes.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	LabelKey string `json:"labelKey,omitempty"`
	// LabelValue is the value that the label must have. No two pools may have the same pair.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	LabelValue string `json:"labelValue,omitempty"`
	// PreferredNetworkTopologyName names a Topology. A workload with no constraint
	// of its own prefers to share a domain at that topology's narrowest level.
	PreferredNetworkTopologyName string `json:"preferredNetworkTopologyName,omitempty"`
	// SchedulingShardConfig overrides the scheduler's settings in this pool.
	SchedulingShardConfig PoolSettings `json:"schedulingShardConfig,omitzero"`
}

// PoolSettings override the scheduler's. Those that Allot does not honour are
// accepted, and named by the condition SettingsIgnored.
type PoolSettings struct {
	PlacementStrategy PlacementStrategy `json:"placementStrategy,omitzero"`
	// MinRuntime applies to work under queues that set none.
	MinRuntime MinRuntime `json:"minRuntime,omitzero"`

	// Plugins is not honoured.
	Plugins map[string]runtime.RawExtension `json:"plugins,omitempty"`
	// Actions is not honoured.
	Actions map[string]runtime.RawExtension `json:"actions,omitempty"`
	// QueueDepthPerAction is not honoured.
	QueueDepthPerAction map[string]int `json:"queueDepthPerAction,omitempty"`
	// Args is not honoured.
	Args map[string]string `json:"args,omitempty"`
	// TimeBasedFairShare is not honoured.
	// +kubebuilder:pruning:PreserveUnknownFields
	TimeBasedFairShare TimeBasedFairShare `json:"timeBasedFairShare,omitzero"`
}

// PlacementStrategy chooses among the nodes that fit a pod: binpack takes the
// fullest and spread the emptiest.
type PlacementStrategy struct {
	// GPU is for pods that ask for GPUs.
	// +kubebuilder:validation:Enum=binpack;spread
	GPU string `json:"gpu,omitempty"`
	// CPU is for all others.
	// +kubebuilder:validation:Enum=binpack;spread
	CPU string `json:"cpu,omitempty"`
}

// TimeBasedFairShare asks for past use to lower a queue's fair share.
type TimeBasedFairShare struct {
	Enabled bool `json:"enabled,omitempty"`
}

// NodePoolStatus says which nodes a pool has now.
type NodePoolStatus struct {
	// Phase is Ready, Empty, Unschedulable or Deleting.
	Phase Phase `json:"phase,omitempty"`
	// Message repeats the conditions, and names the nodes that wait to join or leave.
	Message string     `json:"message,omitempty"`
	Nodes   []PoolNode `json:"nodes,omitempty"`
	// Conditions are Invalid, SettingsIgnored, NodeTopologyMismatch and
	// ProjectReferencesExist. Each is present only while true.
	Conditions []Condition `json:"conditions,omitempty"`
}

// PoolNode is one of a pool's nodes.
type PoolNode struct {
	Name string `json:"name,omitempty"`
	// Status is Ready or Unschedulable.
	Status Phase `json:"status,omitempty"`
	// TopologyMismatch says that the node lacks a label of the pool's preferred topology.
	TopologyMismatch bool `json:"topologyMismatch,omitempty"`
}
