package v2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/scheduling"
)

const (
	// Unlimited is the quota or limit that sets no bound.
	Unlimited = -1
	// DefaultPriority is the priority of a queue that states none.
	DefaultPriority = 100
)

// Queue is a claim on a share of the cluster. Queues form a tree, and only its
// leaves run work.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Priority",type=string,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name="Parent",type=string,JSONPath=`.spec.parentQueue`
// +kubebuilder:printcolumn:name="Children",type=string,JSONPath=`.status.childQueues`
// +kubebuilder:printcolumn:name="DisplayName",type=string,JSONPath=`.spec.displayName`
// +kubebuilder:validation:XValidation:rule="!has(self.spec.parentQueue) || self.spec.parentQueue != self.metadata.name",message="a queue cannot be its own parent",fieldPath=".spec.parentQueue"
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   QueueSpec   `json:"spec"`
	Status QueueStatus `json:"status,omitzero"`
}

// QueueList is a list of Queues.
//
// +kubebuilder:object:root=true
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}

// QueueSpec is a queue's place in the tree and what it may use.
//
// +kubebuilder:validation:XValidation:rule="has(self.resources)",message="resources must be specified"
type QueueSpec struct {
	// DisplayName replaces the queue's name in messages.
	DisplayName string `json:"displayName,omitempty"`
	// ParentQueue names the queue above this one. Absent means top level.
	// +kubebuilder:validation:MaxLength=253
	ParentQueue string `json:"parentQueue,omitempty"`
	// Priority ranks the queue among its siblings: higher gets surplus first
	// and is reclaimed from last. Absent means 100.
	Priority *int `json:"priority,omitempty"`
	// Resources is required. A resource that it leaves out has a limit of 0.
	Resources *QueueResources `json:"resources,omitempty"`
	// PreemptMinRuntime is how long after its start a group is safe from work
	// of higher priority in its own queue. Absent inherits; "0s" does not.
	PreemptMinRuntime scheduling.Duration `json:"preemptMinRuntime,omitempty"`
	// ReclaimMinRuntime is how long after its start a group is safe from other
	// queues. Absent inherits; "0s" does not.
	ReclaimMinRuntime scheduling.Duration `json:"reclaimMinRuntime,omitempty"`
	// ConsolidationMinRuntime is how long after its start a group is safe from
	// being moved. Absent inherits, and at the top is the larger of the other two.
	ConsolidationMinRuntime scheduling.Duration `json:"consolidationMinRuntime,omitempty"`
}

// QueueResources holds a queue's terms for the three resources that have quotas.
type QueueResources struct {
	// GPU is counted in devices, and may be fractional.
	GPU QueueResource `json:"gpu,omitzero"`
	// CPU is counted in millicores.
	CPU QueueResource `json:"cpu,omitzero"`
	// Memory is counted in megabytes of 1,000,000 bytes.
	Memory QueueResource `json:"memory,omitzero"`
}

// QueueResource is a queue's terms for one resource. Absent figures are 0.
type QueueResource struct {
	// Quota is the guaranteed amount, or -1 for no bound.
	// +kubebuilder:validation:XValidation:rule="self >= 0.0 || self == -1.0",message="must be 0 or more, or -1 for unlimited"
	Quota float64 `json:"quota"`
	// Limit is the most that the queue may hold, or -1 for no bound. A limit of
	// 0 refuses every pod that asks for the resource.
	// +kubebuilder:validation:XValidation:rule="self >= 0.0 || self == -1.0",message="must be 0 or more, or -1 for unlimited"
	Limit float64 `json:"limit"`
	// OverQuotaWeight is the queue's part, against its siblings' weights, of
	// what remains when quotas are met.
	// +kubebuilder:validation:Minimum=0
	OverQuotaWeight float64 `json:"overQuotaWeight"`
}

// QueueStatus sums the groups in a queue and in all queues below it. Amounts
// are ordinary Kubernetes quantities, unlike those of the spec.
type QueueStatus struct {
	// ChildQueues names the queues directly below this one.
	ChildQueues []string `json:"childQueues,omitempty"`
	// Requested is what waiting and placed pods ask for.
	Requested corev1.ResourceList `json:"requested,omitempty"`
	// Allocated is what placed pods hold.
	Allocated corev1.ResourceList `json:"allocated,omitempty"`
	// AllocatedNonPreemptible is the part of Allocated that cannot be evicted.
	AllocatedNonPreemptible corev1.ResourceList `json:"allocatedNonPreemptible,omitempty"`
	// Conditions flag a queue that is cut off from its tree (Orphan), or that
	// holds or promises more than it may (OverQuota). Each is present only while true.
	Conditions []QueueCondition `json:"conditions,omitempty"`
}

// Types of QueueCondition.
const (
	ConditionOrphan    = "Orphan"
	ConditionOverQuota = "OverQuota"
)

// QueueCondition is an observation about a queue.
type QueueCondition struct {
	Type               string                 `json:"type,omitempty"`
	Status             corev1.ConditionStatus `json:"status,omitempty"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastProbeTime      metav1.Time            `json:"lastProbeTime,omitzero"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
}
