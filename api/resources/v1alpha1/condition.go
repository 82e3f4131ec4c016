package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase sums up the state of a project, a node pool or one of its nodes.
type Phase string

// The phases.
const (
	Ready         Phase = "Ready"
	NotReady      Phase = "NotReady"      // a project with something amiss
	Empty         Phase = "Empty"         // a pool with no nodes
	Unschedulable Phase = "Unschedulable" // a node that takes no pods, or a pool with no other
	Deleting      Phase = "Deleting"      // a pool whose deletion waits
)

// Condition is an observation about a project, department or node pool.
type Condition struct {
	Type               string                 `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime,omitzero"`
}

// Types of Condition on projects and departments.
const (
	ConditionQueuesReady               = "QueuesReady"
	ConditionNamespaceReady            = "NamespaceReady"
	ConditionLimitsUsable              = "LimitsUsable"
	ConditionQuotaFits                 = "QuotaFits"
	ConditionSchedulerEnforced         = "SchedulerEnforced"
	ConditionProjectDeletionBlocked    = "ProjectDeletionBlocked"
	ConditionDepartmentDeletionBlocked = "DepartmentDeletionBlocked"
)

// Types of Condition on node pools.
const (
	ConditionInvalid                = "Invalid"
	ConditionSettingsIgnored        = "SettingsIgnored"
	ConditionNodeTopologyMismatch   = "NodeTopologyMismatch"
	ConditionProjectReferencesExist = "ProjectReferencesExist"
)
