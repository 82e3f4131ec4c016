package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/scheduling"
)

// Budget gives a part of its parent's GPU time to the Queue of the same name, or to each queue of a project or department.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Percent",type=number,JSONPath=`.spec.percent`
// +kubebuilder:printcolumn:name="Allotted",type=number,JSONPath=`.status.allottedHours`
// +kubebuilder:printcolumn:name="Owed",type=number,JSONPath=`.status.owedHours`
// +kubebuilder:printcolumn:name="Used",type=number,JSONPath=`.status.usedHours`
// +kubebuilder:printcolumn:name="Standing",type=number,JSONPath=`.status.standing`
// +kubebuilder:printcolumn:name="Valid",type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Queues",type=string,priority=1,JSONPath=`.status.queues`
type Budget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   BudgetSpec   `json:"spec"`
	Status BudgetStatus `json:"status,omitzero"`
}

// BudgetList is a list of Budgets.
//
// +kubebuilder:object:root=true
type BudgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Budget `json:"items"`
}

// BudgetSpec says how much time a queue gets, and on what terms.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.project) && has(self.department))",message="set project or department, not both"
type BudgetSpec struct {
	Scope `json:",inline"`
	// Percent is the queue's part of its parent's GPU time, or at the top of its pool's.
	// It does not cap the GPUs held at once.
	//
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Percent float64 `json:"percent"`
	// Window is how far back time counts, from 1h to 744h. It is inherited from the Budgets above, and is 168h at the top.
	Window scheduling.Duration `json:"window,omitempty"`
	// MaxMinRuntime is the longest contract that a workload may ask for. It is inherited, and is 8h at the top.
	MaxMinRuntime scheduling.Duration `json:"maxMinRuntime,omitempty"`
}

// BudgetStatus says where a budget stands. Hours are GPU-hours within the window, summed over its queues.
type BudgetStatus struct {
	// Queues are those of its project or department that it funds.
	Queues []string `json:"queues,omitempty"`
	// AllottedHours is what the budget has given.
	//
	// +optional
	AllottedHours float64 `json:"allottedHours"`
	// OwedHours is, hour by hour, the smaller of what was allotted and what work with a contract asked for.
	//
	// +optional
	OwedHours float64 `json:"owedHours"`
	// UsedHours is what work with a contract has held.
	//
	// +optional
	UsedHours float64 `json:"usedHours"`
	// FreeHours is what work without a contract has held. It is not charged.
	//
	// +optional
	FreeHours float64 `json:"freeHours"`
	// Standing is UsedHours over AllottedHours. Among siblings, the lower goes first.
	//
	// +optional
	Standing float64 `json:"standing"`
	// Conditions has one of the type Valid.
	//
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
