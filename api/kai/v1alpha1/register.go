// Package v1alpha1 defines Topology, in the API version kai.scheduler/v1alpha1.
//
// +kubebuilder:object:generate=true
// +groupName=kai.scheduler
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// GroupVersion is the API version of this package's types.
	GroupVersion = schema.GroupVersion{Group: "kai.scheduler", Version: "v1alpha1"}
	// Resource is where the API server keeps Topologies.
	Resource = GroupVersion.WithResource("topologies")
)

// AddToScheme registers Topology and TopologyList.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Topology{}, &TopologyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
