// Package v1alpha1 defines Project, Department and NodePool, in the API version
// kai.resources/v1alpha1.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=kai.resources
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API version of this package's types.
var GroupVersion = schema.GroupVersion{Group: "kai.resources", Version: "v1alpha1"}

// Where the API server keeps each kind.
var (
	Projects    = GroupVersion.WithResource("projects")
	Departments = GroupVersion.WithResource("departments")
	NodePools   = GroupVersion.WithResource("nodepools")
)

// AddToScheme registers the three kinds and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Project{}, &ProjectList{}, &Department{}, &DepartmentList{}, &NodePool{}, &NodePoolList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
