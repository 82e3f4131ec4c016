package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v2 "allot.sh/allot/api/scheduling/v2"
)

// Project is a team: a namespace, and the queues that pay for all work in it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.status.namespace`
// +kubebuilder:printcolumn:name="Department",type=string,JSONPath=`.spec.parent`
// +kubebuilder:printcolumn:name="GPUs",type=string,JSONPath=`.status.quotaStatus.allocated.nvidia\.com/gpu`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must be at most 63 characters"
type Project struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ProjectSpec   `json:"spec"`
	Status ProjectStatus `json:"status,omitzero"`
}

// ProjectList is a list of Projects.
//
// +kubebuilder:object:root=true
type ProjectList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Project `json:"items"`
}

// ProjectSpec says where a project's work lives, and what it may use.
//
// +kubebuilder:validation:XValidation:rule="!has(self.defaultNodePools) || self.defaultNodePools.all(pool, has(self.queues) && self.queues.exists(queue, queue.nodepool == pool))",message="each default node pool needs an entry in queues",fieldPath=".defaultNodePools"
type ProjectSpec struct {
	// Parent names the project's department. Absent means top level.
	Parent string `json:"parent,omitempty"`
	// Queues has one entry for each node pool that the project may use.
	// +listType=map
	// +listMapKey=nodepool
	// +kubebuilder:validation:MaxItems=256
	Queues []QueueEntry `json:"queues,omitempty"`
	// DefaultNodePools are tried in order for a workload that names no pool. Absent
	// means the default pool or, if the project has no queue there, all of its pools.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	DefaultNodePools []string `json:"defaultNodePools,omitempty"`
	// Namespace names an existing namespace to adopt. Absent has kai-<name> created.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$`
	Namespace string `json:"namespace,omitempty"`
	// EnforceKaiScheduler keeps new pods in the namespace from using another scheduler.
	EnforceKaiScheduler bool `json:"enforceKaiScheduler,omitempty"`
	// DeletionType, if Blocking, makes the project's deletion wait until its queues have no work.
	// +kubebuilder:validation:Enum="";Blocking
	DeletionType string `json:"deletionType,omitempty"`
}

// Blocking is the DeletionType that waits.
const Blocking = "Blocking"

// ProjectStatus says whether a project can be used, and sums its work.
type ProjectStatus struct {
	// Phase is NotReady if the project cannot be used as written, or else Ready. Message says all that is amiss.
	Phase   Phase  `json:"phase,omitempty"`
	Message string `json:"message,omitempty"`
	// Namespace is the one that the project has.
	Namespace string `json:"namespace,omitempty"`
	// Conditions are NamespaceReady and QueuesReady, and where they apply,
	// SchedulerEnforced, LimitsUsable, QuotaFits and ProjectDeletionBlocked.
	Conditions []Condition `json:"conditions,omitempty"`
	// NodePoolsQuotaStatuses repeats the status of each of the project's Queues.
	NodePoolsQuotaStatuses []PoolQuotaStatus `json:"nodePoolsQuotaStatuses,omitempty"`
	// QuotaStatus sums them.
	QuotaStatus QuotaStatus `json:"quotaStatus,omitzero"`
}

// PoolQuotaStatus is the status of a project's Queue in one node pool.
type PoolQuotaStatus struct {
	NodePoolName string         `json:"nodePoolName,omitempty"`
	QueueStatus  v2.QueueStatus `json:"queueStatus"`
}

// QuotaStatus is what a project's pods ask for and hold.
type QuotaStatus struct {
	// Requested is what waiting and placed pods ask for.
	Requested corev1.ResourceList `json:"requested,omitempty"`
	// Allocated is what placed pods hold.
	Allocated corev1.ResourceList `json:"allocated,omitempty"`
	// AllocatedNonPreemptible is the part of Allocated that cannot be evicted.
	AllocatedNonPreemptible corev1.ResourceList `json:"allocatedNonPreemptible,omitempty"`
}
