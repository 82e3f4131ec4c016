package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SandboxPool keeps warm workers for the templates that name it as their pool.
// It takes effect only in the gateway's namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.workers,statuspath=.status.workers
// +kubebuilder:printcolumn:name="Workers",type=integer,JSONPath=`.spec.workers`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyWorkers`
// +kubebuilder:printcolumn:name="Queue",type=string,JSONPath=`.spec.queue`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[-a-z0-9]{1,63}$')",message="the name must have at most 63 characters, and no dot"
type SandboxPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   SandboxPoolSpec   `json:"spec"`
	Status SandboxPoolStatus `json:"status,omitzero"`
}

// SandboxPoolList is a list of SandboxPools.
//
// +kubebuilder:object:root=true
type SandboxPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []SandboxPool `json:"items"`
}

// SandboxPoolSpec describes a pool's workers.
type SandboxPoolSpec struct {
	// Workers is how many to keep, as far as the queue allows.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:default=1
	Workers int32 `json:"workers"`
	// Queue pays for them.
	Queue string `json:"queue,omitempty"`
	// PriorityClassName decides whether they may go past the queue's quota, and be reclaimed.
	// +kubebuilder:default=train
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// Resources are those of each worker, and must limit its memory. Its awake sandboxes share three quarters of that.
	// +required
	Resources corev1.ResourceRequirements `json:"resources"`
	// ResourceClaims give each worker GPUs by dynamic resource allocation.
	ResourceClaims []corev1.PodResourceClaim `json:"resourceClaims,omitempty"`

	NodeSelector     map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	RuntimeClassName *string             `json:"runtimeClassName,omitempty"`
}

// SandboxPoolStatus counts a pool's workers.
type SandboxPoolStatus struct {
	Workers      int32 `json:"workers"`
	ReadyWorkers int32 `json:"readyWorkers"`
	// Message says why the workers cannot be made, if they cannot.
	Message string `json:"message,omitempty"`
}
