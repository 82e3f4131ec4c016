// Package v2alpha2 defines PodGroup, in the API version scheduling.run.ai/v2alpha2.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=scheduling.run.ai
package v2alpha2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api/scheduling"
)

var (
	// GroupVersion is the API version of this package's types.
	GroupVersion = schema.GroupVersion{Group: scheduling.GroupName, Version: "v2alpha2"}
	// Resource is where the API server keeps PodGroups.
	Resource = GroupVersion.WithResource("podgroups")
)

// AddToScheme registers PodGroup and PodGroupList.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &PodGroup{}, &PodGroupList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
