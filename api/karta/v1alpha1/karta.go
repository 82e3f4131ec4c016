package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Karta is a workload map: it says where one kind of workload keeps its pod
// templates, replica counts and status, and which of its pods start together.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=kartas,shortName=krt
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Framework",type=string,JSONPath=`.spec.structureDefinition.rootComponent.kind.kind`
// +kubebuilder:printcolumn:name="Root Component",type=string,JSONPath=`.spec.structureDefinition.rootComponent.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Karta struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +required
	Spec   KartaSpec   `json:"spec"`
	Status KartaStatus `json:"status,omitzero"`
}

// KartaList is a list of Kartas.
//
// +kubebuilder:object:root=true
type KartaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Karta `json:"items"`
}

// KartaSpec is the map itself. Fields that Allot does not know are kept and ignored.
//
// +kubebuilder:pruning:PreserveUnknownFields
type KartaSpec struct {
	// StructureDefinition lists the workload's components.
	// +required
	StructureDefinition Structure `json:"structureDefinition"`
	// OptimizationInstructions say which components start together.
	OptimizationInstructions Instructions `json:"optimizationInstructions,omitzero"`
	// Grouping is Allot's addition to the format. It replaces the instructions.
	Grouping *Grouping `json:"grouping,omitempty"`
	// Experimental marks a map that is not used.
	Experimental bool `json:"experimental,omitempty"`
}

// Structure is a tree of components.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Structure struct {
	// RootComponent is the workload itself.
	// +required
	RootComponent Component `json:"rootComponent"`
	// ChildComponents each name the one above them.
	ChildComponents []Component `json:"childComponents,omitempty"`
	// AdditionalChildKinds are other kinds that the workload creates.
	AdditionalChildKinds []Kind `json:"additionalChildKinds,omitempty"`
}

// Kind is a kind of Kubernetes object. The core group is "".
type Kind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// Component is one role in a workload, such as its workers.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Component struct {
	// Name is unique in the map.
	// +required
	Name string `json:"name"`
	// OwnerRef names the component above this one.
	OwnerRef string `json:"ownerRef,omitempty"`
	// Kind is the kind of the component's objects. The root must have one.
	Kind *Kind `json:"kind,omitempty"`
	// InstanceIDPath yields a name for each instance of a component that is kept
	// in a list or map. Its other expressions then yield one result for each.
	InstanceIDPath string `json:"instanceIdPath,omitempty"`
	// SpecDefinition locates the pod template.
	SpecDefinition Spec `json:"specDefinition,omitzero"`
	// ScaleDefinition locates the replica counts.
	ScaleDefinition Scale `json:"scaleDefinition,omitzero"`
	// PodSelector recognises the component's pods.
	PodSelector PodSelector `json:"podSelector,omitzero"`
	// StatusDefinition reads the workload's phases. The root must have one.
	StatusDefinition *Status `json:"statusDefinition,omitempty"`
	// SuspendDefinition says how the workload is suspended and resumed.
	SuspendDefinition *Suspension `json:"suspendDefinition,omitempty"`
}

// Spec locates a pod template: whole, as a pod spec with metadata, or in fragments.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Spec struct {
	PodTemplateSpecPath         string    `json:"podTemplateSpecPath,omitempty"`
	PodSpecPath                 string    `json:"podSpecPath,omitempty"`
	MetadataPath                string    `json:"metadataPath,omitempty"`
	FragmentedPodSpecDefinition Fragments `json:"fragmentedPodSpecDefinition,omitzero"`
}

// Fragments locates the fields of a pod that are spread over a workload.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Fragments struct {
	SchedulerNamePath     string `json:"schedulerNamePath,omitempty"`
	PriorityClassNamePath string `json:"priorityClassNamePath,omitempty"`
	LabelsPath            string `json:"labelsPath,omitempty"`
	AnnotationsPath       string `json:"annotationsPath,omitempty"`
	ResourceClaimsPath    string `json:"resourceClaimsPath,omitempty"`
	PodAffinityPath       string `json:"podAffinityPath,omitempty"`
	NodeAffinityPath      string `json:"nodeAffinityPath,omitempty"`
	ContainersPath        string `json:"containersPath,omitempty"`
	// ContainerPath yields the main container, if it is kept apart from the others.
	ContainerPath string `json:"containerPath,omitempty"`
	// ImagePath yields the main container's image.
	ImagePath string `json:"imagePath,omitempty"`
	// ResourcesPath yields the main container's resources.
	ResourcesPath string `json:"resourcesPath,omitempty"`
}

// Scale locates replica counts. Each expression yields a whole number or null.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Scale struct {
	ReplicasPath    string `json:"replicasPath,omitempty"`
	MinReplicasPath string `json:"minReplicasPath,omitempty"`
	MaxReplicasPath string `json:"maxReplicasPath,omitempty"`
}

// PodSelector recognises a component's pods. Its expressions run on a pod.
//
// +kubebuilder:pruning:PreserveUnknownFields
type PodSelector struct {
	// ComponentTypeSelector says whether a pod is in the component.
	ComponentTypeSelector *TypeSelector `json:"componentTypeSelector,omitempty"`
	// ComponentInstanceSelector says which instance a pod is in.
	ComponentInstanceSelector InstanceSelector `json:"componentInstanceSelector,omitzero"`
	// ReplicaSelector says which copy of a repeated component a pod is in.
	ReplicaSelector ReplicaSelector `json:"replicaSelector,omitzero"`
}

// TypeSelector matches a pod if all of its parts do.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TypeSelector struct {
	// KeyPath must yield Value or, if there is none, anything but null.
	KeyPath     string            `json:"keyPath,omitempty"`
	Value       *string           `json:"value,omitempty"`
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
}

// InstanceSelector reads a pod's instance.
//
// +kubebuilder:pruning:PreserveUnknownFields
type InstanceSelector struct {
	IDPath string `json:"idPath,omitempty"`
}

// ReplicaSelector reads which copy a pod is in.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ReplicaSelector struct {
	KeyPath string `json:"keyPath,omitempty"`
}

// Status says how a workload's phases are read.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Status struct {
	// PhaseDefinition locates the workload's own word for its phase.
	PhaseDefinition Phase `json:"phaseDefinition,omitzero"`
	// ConditionsDefinition locates its conditions.
	ConditionsDefinition Conditions `json:"conditionsDefinition,omitzero"`
	// StatusMappings lists, under keys such as "running", the matchers of which any one gives that phase.
	StatusMappings map[string][]Matcher `json:"statusMappings,omitempty"`
}

// Phase locates a phase.
type Phase struct {
	Path string `json:"path,omitempty"`
}

// Conditions locates a list of conditions, and names their fields if those are unusual.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Conditions struct {
	Path             string `json:"path,omitempty"`
	TypeFieldName    string `json:"typeFieldName,omitempty"`
	StatusFieldName  string `json:"statusFieldName,omitempty"`
	ReasonFieldName  string `json:"reasonFieldName,omitempty"`
	MessageFieldName string `json:"messageFieldName,omitempty"`
}

// Matcher holds if all of its parts do.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Matcher struct {
	ByPhase      string           `json:"byPhase,omitempty"`
	ByConditions []ConditionMatch `json:"byConditions,omitempty"`
	ByExpression ExpressionMatch  `json:"byExpression,omitzero"`
}

// ConditionMatch asks for a condition. An empty status or reason matches any.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ConditionMatch struct {
	Type   string `json:"type"`
	Status string `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// ExpressionMatch asks for an expression's first result, as text, to be the expected one.
type ExpressionMatch struct {
	Expression     string `json:"expression"`
	ExpectedResult string `json:"expectedResult"`
}

// Suspension lists the edits that suspend and resume a workload.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Suspension struct {
	SuspendActions []Action `json:"suspendActions"`
	ResumeActions  []Action `json:"resumeActions"`
}

// Action sets a field.
type Action struct {
	Path string `json:"path"`
	// Value is JSON, such as "true". The value "null" removes the field.
	Value string `json:"value"`
}

// KartaStatus says whether a map is in use.
type KartaStatus struct {
	// Conditions are Validated, CRDExists, Readable and Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The types of a Karta's conditions.
const (
	// ConditionValidated says that the map is well formed.
	ConditionValidated = "Validated"
	// ConditionCRDExists says that the cluster serves the root's kind.
	ConditionCRDExists = "CRDExists"
	// ConditionReadable says that Allot may read the kinds that the map names.
	ConditionReadable = "Readable"
	// ConditionReady says that all of the above hold, and that the map is in use.
	ConditionReady = "Ready"
)
