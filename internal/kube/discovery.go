package kube

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Serves asks discovery whether the cluster has a resource outside the core group. Anyone may ask, but the answer lags behind a new CRD.
func Serves(ctx context.Context, client rest.Interface, resource schema.GroupVersionResource) (bool, error) {
	var served metav1.APIResourceList
	err := client.Get().AbsPath("/apis", resource.Group, resource.Version).Do(ctx).Into(&served)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), err
}
