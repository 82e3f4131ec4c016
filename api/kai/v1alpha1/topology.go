package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Topology names the node labels that say how nodes are wired together.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type Topology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TopologySpec `json:"spec"`
}

// TopologyList is a list of Topologies.
//
// +kubebuilder:object:root=true
type TopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Topology `json:"items"`
}

// TopologySpec lists a topology's levels.
type TopologySpec struct {
	// Levels go from the widest to the narrowest. Only their aliases may be changed.
	//
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))",message="each nodeLabel must be unique"
	// +kubebuilder:validation:XValidation:rule="self.all(a, !has(a.alias) || self.exists_one(b, b.nodeLabel == a.alias || has(b.alias) && b.alias == a.alias) && a.alias != a.nodeLabel)",message="each alias must be unique, and not a nodeLabel"
	// +kubebuilder:validation:XValidation:rule="!self.exists(a, a.nodeLabel == 'kubernetes.io/hostname') || self[size(self) - 1].nodeLabel == 'kubernetes.io/hostname'",message="kubernetes.io/hostname can only be the last level"
	// +kubebuilder:validation:XValidation:rule="self.map(a, a.nodeLabel) == oldSelf.map(a, a.nodeLabel)",message="the sequence of nodeLabels cannot be changed"
	Levels []TopologyLevel `json:"levels"`
}

// TopologyLevel is one tier of a topology, such as the rack.
type TopologyLevel struct {
	// NodeLabel is the label whose value says which domain a node is in.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	NodeLabel string `json:"nodeLabel"`
	// Alias is another name by which workloads may refer to the level.
	//
	// +kubebuilder:validation:MaxLength=316
	Alias string `json:"alias,omitempty"`
}
