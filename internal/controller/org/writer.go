package org

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"allot.sh/allot/internal/kube/write"
)

// writer makes requests at one lane's pace.
type writer struct {
	client dynamic.Interface
	pace   write.Pace
}

// newLane returns a lane whose sync function gets a writer of its own.
func newLane[K comparable](client dynamic.Interface, name string, workers int, sync func(context.Context, writer, K) error) (lane *write.Lane[K]) {
	lane = write.NewLane(write.LaneOptions{Name: name, Workers: workers}, func(ctx context.Context, key K) error {
		return sync(ctx, writer{client, lane.Pace}, key)
	})
	return lane
}

func (w writer) request(ctx context.Context, verb string, in schema.GroupVersionResource, name string, send func() error) error {
	err := w.pace.Wait(ctx)
	if err == nil {
		err = send()
	}
	if err != nil {
		return fmt.Errorf("%s %s/%s: %w", verb, in.Resource, name, err)
	}
	return nil
}

// create makes an object that has no namespace.
func (w writer) create(ctx context.Context, in schema.GroupVersionResource, kind string, object metav1.Object) error {
	return w.request(ctx, "create", in, object.GetName(), func() error {
		content, err := asUnstructured(in, kind, object)
		if err == nil {
			_, err = w.client.Resource(in).Create(ctx, content, metav1.CreateOptions{})
		}
		return err
	})
}

// apply makes or replaces an object that has no namespace, and that is Allot's alone.
func (w writer) apply(ctx context.Context, in schema.GroupVersionResource, kind string, object metav1.Object) error {
	return w.request(ctx, "apply", in, object.GetName(), func() error {
		content, err := asUnstructured(in, kind, object)
		if err == nil {
			_, err = w.client.Resource(in).Apply(ctx, object.GetName(), content, metav1.ApplyOptions{FieldManager: "allot", Force: true})
		}
		return err
	})
}

func asUnstructured(in schema.GroupVersionResource, kind string, object metav1.Object) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(in.GroupVersion().WithKind(kind))
	return u, nil
}

// patch writes how next, a copy of found, differs from it, if it does. It fails
// if the object has changed since it was found, and ignores one that has gone.
func (w writer) patch(ctx context.Context, in schema.GroupVersionResource, found, next metav1.Object, subresource ...string) error {
	patch, err := write.Diff(found, next)
	if patch == nil {
		return err
	}
	if patch, err = write.IfUnchanged(patch, found); err != nil {
		return err
	}
	return w.request(ctx, "update", in, found.GetName(), func() error {
		_, err := w.client.Resource(in).Namespace(found.GetNamespace()).
			Patch(ctx, found.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
		return write.IgnoreNotFound(err)
	})
}

// setFinalizer adds a finalizer to an object or removes it, if it is not so already.
func (w writer) setFinalizer(ctx context.Context, in schema.GroupVersionResource, found metav1.Object, finalizer string, present bool) error {
	if slices.Contains(found.GetFinalizers(), finalizer) == present {
		return nil
	}
	before := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: found.GetName(), ResourceVersion: found.GetResourceVersion(), Finalizers: found.GetFinalizers(),
	}}
	after := before
	after.Finalizers = slices.DeleteFunc(slices.Clone(before.Finalizers), func(f string) bool { return f == finalizer })
	if present {
		after.Finalizers = append(after.Finalizers, finalizer)
	}
	return w.patch(ctx, in, &before, &after)
}

// remove deletes an object that has no namespace, and no other of the same name.
func (w writer) remove(ctx context.Context, in schema.GroupVersionResource, found metav1.Object) error {
	return w.request(ctx, "delete", in, found.GetName(), func() error {
		return write.IgnoreNotFound(w.client.Resource(in).Delete(ctx, found.GetName(), metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(found.GetUID())),
		}))
	})
}
