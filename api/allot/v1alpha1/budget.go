package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/scheduling"
)

// Budget gives the Queue of the same name a part of its parent's GPU time.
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
type BudgetSpec struct {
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

// BudgetStatus says where a queue stands. Hours are GPU-hours within the window.
type BudgetStatus struct {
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

// ConditionValid is true if a Budget applies as written.
const ConditionValid = "Valid"

// The reasons of ConditionValid.
const (
	ReasonApplied = "Applied"
	// ReasonQueueDoesNotExist means that no valid Queue has the Budget's name.
	ReasonQueueDoesNotExist = "QueueDoesNotExist"
	// ReasonOver100Percent means that it and its siblings add up to more than 100. All are scaled down alike.
	ReasonOver100Percent = "Over100Percent"
	// ReasonInvalidSpec means that a field is out of range. The Budget has no effect.
	ReasonInvalidSpec = "InvalidSpec"
)
