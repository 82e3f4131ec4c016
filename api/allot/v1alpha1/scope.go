package v1alpha1

// Scope says which queues a Budget or QueuePolicy covers. An empty one covers the Queue that has the object's name.
type Scope struct {
	// Project names a Project, whose queue in every node pool is covered.
	//
	// +kubebuilder:validation:MaxLength=63
	Project string `json:"project,omitempty"`
	// Department names a Department, whose queue in every node pool is covered.
	//
	// +kubebuilder:validation:MaxLength=63
	Department string `json:"department,omitempty"`
}

// ConditionValid is true if a Budget or QueuePolicy applies as written.
const ConditionValid = "Valid"

// The reasons of ConditionValid.
const (
	ReasonApplied = "Applied"
	// ReasonQueueDoesNotExist means that no valid Queue has the object's name, or that its project or department has none.
	ReasonQueueDoesNotExist = "QueueDoesNotExist"
	// ReasonOwnerDoesNotExist means that there is no such project or department.
	ReasonOwnerDoesNotExist = "OwnerDoesNotExist"
	// ReasonInvalidSpec means that a field is out of range. A Budget then has no effect, and a QueuePolicy does without that field.
	ReasonInvalidSpec = "InvalidSpec"

	// ReasonOver100Percent means that a Budget and its siblings add up to more than 100. All are scaled down alike.
	ReasonOver100Percent = "Over100Percent"
	// ReasonSuperseded means that other Budgets fund all of a Budget's queues.
	ReasonSuperseded = "Superseded"

	// ReasonClassDoesNotExist means that a QueuePolicy names a PriorityClass that the cluster lacks.
	ReasonClassDoesNotExist = "PriorityClassDoesNotExist"
	// ReasonDefaultBeyondLimit means that a QueuePolicy's default is beyond its own limit, or that of a policy above it.
	ReasonDefaultBeyondLimit = "DefaultBeyondLimit"
)
