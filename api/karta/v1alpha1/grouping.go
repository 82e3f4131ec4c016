package v1alpha1

// Instructions advise a scheduler.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Instructions struct {
	GangScheduling GangScheduling `json:"gangScheduling,omitzero"`
}

// GangScheduling says which components start together.
//
// +kubebuilder:pruning:PreserveUnknownFields
type GangScheduling struct {
	// PodGroup makes the whole workload one group. It beats PodGroups.
	PodGroup *WholeGang `json:"podGroup,omitempty"`
	// PodGroups makes one group for each distinct key that the pods yield.
	PodGroups []KeyedGang `json:"podGroups,omitempty"`
}

// WholeGang is one group for a whole workload.
//
// +kubebuilder:pruning:PreserveUnknownFields
type WholeGang struct {
	Name      string     `json:"name"`
	SubGroups []SubGroup `json:"subGroups,omitempty"`
	Topology  Topology   `json:"topology,omitzero"`
}

// SubGroup holds the pods of a component and of those below it.
//
// +kubebuilder:pruning:PreserveUnknownFields
type SubGroup struct {
	ComponentName string   `json:"componentName"`
	Topology      Topology `json:"topology,omitzero"`
}

// Topology keeps pods close together.
type Topology struct {
	TopologyName           string `json:"topologyName,omitempty"`
	RequiredTopologyLevel  string `json:"requiredTopologyLevel,omitempty"`
	PreferredTopologyLevel string `json:"preferredTopologyLevel,omitempty"`
}

// KeyedGang lists components whose pods share a group if they yield the same keys.
//
// +kubebuilder:pruning:PreserveUnknownFields
type KeyedGang struct {
	Name    string   `json:"name"`
	Members []Member `json:"members"`
}

// Member is a component in a KeyedGang. Its expressions run on a pod.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Member struct {
	ComponentName   string   `json:"componentName"`
	GroupByKeyPaths []string `json:"groupByKeyPaths,omitempty"`
	// Filters must all yield true.
	Filters []string `json:"filters,omitempty"`
}

// Grouping says in full how a workload's pods become PodGroups. With no field
// set, they form one group with a minimum of 1.
type Grouping struct {
	// Delegate passes over this kind: the next object down the chain of owners
	// is the workload, and inherits the labels and annotations that it lacks.
	Delegate bool `json:"delegate,omitempty"`
	// PerPod gives each pod a group of its own.
	PerPod bool `json:"perPod,omitempty"`
	// DefaultPriorityClass applies when the workload names no class. Absent means train.
	DefaultPriorityClass string `json:"defaultPriorityClass,omitempty"`
	// Source names another object that describes a pod's group.
	Source *Source `json:"source,omitempty"`
	// NamePath runs on a pod and yields its group's name. $name is the usual
	// name, which null keeps, and $uid is the UID of the group's owner.
	NamePath string `json:"namePath,omitempty"`
	// TraitPath runs on a pod and yields what, if anything, ShapePath needs to know of it.
	TraitPath string `json:"traitPath,omitempty"`
	// ShapePath runs on the source, or else the workload, and yields these fields
	// of a PodGroup's spec: minMember, minSubGroup, subGroups, topologyConstraint
	// and priorityClassName. $workload is the workload, and $traits lists the
	// distinct traits of the group's pods.
	ShapePath string `json:"shapePath,omitempty"`
	// SubGroupPath runs on a pod and yields its subgroup, or null. $shape is what
	// ShapePath yielded, which may have further fields for use here.
	SubGroupPath string `json:"subGroupPath,omitempty"`
}

// Source is an object in the pod's namespace.
type Source struct {
	// +required
	Kind Kind `json:"kind"`
	// NamePath runs on a pod and yields the object's name, or null for none.
	// +required
	NamePath string `json:"namePath"`
	// OwnsGroup makes one group for each such object, named after it.
	OwnsGroup bool `json:"ownsGroup,omitempty"`
	// GivesSettings reads the queue, priority and so on from its labels and
	// annotations, and not from the workload's.
	GivesSettings bool `json:"givesSettings,omitempty"`
}
