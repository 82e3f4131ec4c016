package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Department is a group of projects, or of other departments, that share its
// queues. It has no namespace and runs nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Parent",type=string,JSONPath=`.spec.parent`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="QueuesReady")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[-1:].message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must be at most 63 characters"
// +kubebuilder:validation:XValidation:rule="self.?spec.?parent.orValue(\"\") != self.metadata.name",message="a department cannot be its own parent",fieldPath=".spec.parent"
type Department struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DepartmentSpec   `json:"spec"`
	Status DepartmentStatus `json:"status,omitzero"`
}

// DepartmentList is a list of Departments.
//
// +kubebuilder:object:root=true
type DepartmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Department `json:"items"`
}

// DepartmentSpec is a department's place in the tree, and what its projects may use together.
type DepartmentSpec struct {
	// Parent names the department above this one. They nest at most seven deep.
	// +kubebuilder:validation:MaxLength=63
	Parent string `json:"parent,omitempty"`
	// Queues has one entry for each node pool in which the department bounds its projects.
	// +listType=map
	// +listMapKey=nodepool
	// +kubebuilder:validation:MaxItems=256
	Queues []QueueEntry `json:"queues,omitempty"`
}

// DepartmentStatus says whether a department can be used.
type DepartmentStatus struct {
	// Conditions are QueuesReady and, where they apply, LimitsUsable, QuotaFits and DepartmentDeletionBlocked.
	Conditions []Condition `json:"conditions,omitempty"`
}
