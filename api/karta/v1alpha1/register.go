// Package v1alpha1 defines Karta, in the API version run.ai/v1alpha1.
//
// A field whose name ends in Path is a jq expression. It runs on the whole
// workload, unless its comment says that it runs on a pod.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=run.ai
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// GroupVersion is the API version of this package's types.
	GroupVersion = schema.GroupVersion{Group: "run.ai", Version: "v1alpha1"}
	// Resource is where the API server keeps Kartas.
	Resource = GroupVersion.WithResource("kartas")
)

// AddToScheme registers Karta and KartaList.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Karta{}, &KartaList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
