package install

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"allot.sh/allot/api"
	v2 "allot.sh/allot/api/scheduling/v2"
)

const defaultParentQueue = "default-parent-queue"

// defaultObject is a cluster-scoped object that is created if it is missing,
// and belongs to the cluster's administrators from then on.
type defaultObject struct {
	kind    schema.GroupVersionKind
	name    string
	content runtime.Object
}

func defaults(namespace string) []defaultObject {
	values := api.PriorityClassValues()
	return []defaultObject{
		{corev1.SchemeGroupVersion.WithKind("Namespace"), namespace, &corev1.Namespace{}},
		priorityClass(api.PriorityClassTrain, values[api.PriorityClassTrain], "Batch work. Preemptible."),
		priorityClass(api.PriorityClassBuildPreemptible, values[api.PriorityClassBuildPreemptible], "Interactive work that may go over quota. Preemptible."),
		priorityClass(api.PriorityClassBuild, values[api.PriorityClassBuild], "Interactive work within quota. Not preemptible."),
		priorityClass(api.PriorityClassInference, values[api.PriorityClassInference], "Serving, within quota. Not preemptible."),
		priorityClass(Reservation, 1_000_000_000, "Only for the pods with which Allot reserves shared GPUs."),
		queue(defaultParentQueue, ""),
		queue(api.DefaultQueue, defaultParentQueue),
	}
}

func priorityClass(name string, value int32, description string) defaultObject {
	class := &schedulingv1.PriorityClass{Value: value, Description: description}
	return defaultObject{schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"), name, class}
}

// queue returns a queue that is guaranteed nothing and may use whatever is idle.
func queue(name, parent string) defaultObject {
	terms := v2.QueueResource{Quota: 0, Limit: v2.Unlimited, OverQuotaWeight: 1}
	spec := v2.QueueSpec{ParentQueue: parent, Resources: &v2.QueueResources{GPU: terms, CPU: terms, Memory: terms}}
	return defaultObject{v2.GroupVersion.WithKind("Queue"), name, &v2.Queue{Spec: spec}}
}

func (d defaultObject) install(ctx context.Context, client dynamic.Interface) error {
	resource, _ := meta.UnsafeGuessKindToResource(d.kind)
	objects := client.Resource(resource)
	_, err := objects.Get(ctx, d.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = d.create(ctx, objects)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("install the %s %q: %w", d.kind.Kind, d.name, err)
	}
	return nil
}

func (d defaultObject) create(ctx context.Context, objects dynamic.ResourceInterface) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(d.content)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(d.kind)
	object.SetName(d.name)
	object.SetLabels(map[string]string{managedByLabel: managedByAllot})
	_, err = objects.Create(ctx, object, metav1.CreateOptions{})
	return err
}
