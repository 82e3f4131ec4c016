// Package v1alpha1 defines SandboxPool, in the API version sandbox.allot.sh/v1alpha1.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=sandbox.allot.sh
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API version of this package's types.
var GroupVersion = schema.GroupVersion{Group: "sandbox.allot.sh", Version: "v1alpha1"}

// Resource is where the API server keeps SandboxPools.
var Resource = GroupVersion.WithResource("sandboxpools")

// PoolLabel, on a worker's pod and on its Deployment, names their SandboxPool.
const PoolLabel = "sandbox.allot.sh/pool"

// AddToScheme registers SandboxPool and its list.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &SandboxPool{}, &SandboxPoolList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
