// Package v2 defines Queue, in the API version scheduling.run.ai/v2.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=scheduling.run.ai
package v2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api/scheduling"
)

var (
	// GroupVersion is the API version of this package's types.
	GroupVersion = schema.GroupVersion{Group: scheduling.GroupName, Version: "v2"}
	// Resource is where the API server keeps Queues.
	Resource = GroupVersion.WithResource("queues")
)

// AddToScheme registers Queue and QueueList.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Queue{}, &QueueList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
