package v1alpha1

// QueueEntry describes the Queue that a project or department has in one node pool.
type QueueEntry struct {
	// Name is the Queue's. Absent means <owner>-<pool>, or <owner> in the default
	// pool. A name that another Queue has gets a suffix.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	Name string `json:"name,omitempty"`
	// NodePool names a NodePool, or is "default".
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	NodePool string `json:"nodepool"`
	// Priority ranks the queue among its siblings. Absent means 100.
	Priority *int `json:"priority,omitempty"`
	// Resources that are left out have a limit of 0.
	Resources Resources `json:"resources,omitzero"`
	// MinRuntime is inherited from the department, and then from the pool.
	MinRuntime MinRuntime `json:"minRuntime,omitzero"`
}

// Resources holds a queue's terms for the three resources that have quotas.
type Resources struct {
	// GPU is counted in devices, and may be fractional.
	GPU Terms `json:"gpu,omitzero"`
	// CPU is counted in millicores.
	CPU Terms `json:"cpu,omitzero"`
	// Memory is counted in megabytes of 1,000,000 bytes.
	Memory Terms `json:"memory,omitzero"`
}

// Terms say how much of one resource a queue may have. Absent figures are 0.
type Terms struct {
	// Deserved is the Queue's quota: the guaranteed amount, or -1 for no bound.
	// +kubebuilder:validation:XValidation:rule="self >= 0.0 || self == -1.0",message="must be 0 or more, or -1 for unlimited"
	Deserved float64 `json:"deserved"`
	// Limit is the most that the queue may hold, or -1 for no bound. A limit of
	// 0 refuses every pod that asks for the resource.
	// +kubebuilder:validation:XValidation:rule="self >= 0.0 || self == -1.0",message="must be 0 or more, or -1 for unlimited"
	Limit float64 `json:"limit"`
	// OverQuotaWeight is the queue's part, against its siblings' weights, of
	// what remains when quotas are met.
	// +kubebuilder:validation:Minimum=0
	OverQuotaWeight float64 `json:"overQuotaWeight"`
}

// MinRuntime says how long after its start a group is safe from eviction.
type MinRuntime struct {
	// PreemptMinRuntime holds against work of higher priority in the same queue.
	PreemptMinRuntime Duration `json:"preemptMinRuntime,omitempty"`
	// ReclaimMinRuntime holds against other queues.
	ReclaimMinRuntime Duration `json:"reclaimMinRuntime,omitempty"`
}
