package org

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/time/rate"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// writer makes requests within one lane's budget.
type writer struct {
	client dynamic.Interface
	budget *rate.Limiter
}

var errBehind = errors.New("the cluster has not caught up")

// behind reports whether a write failed only because it came too soon after another.
func behind(err error) bool {
	return errors.Is(err, errBehind) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (w writer) request(ctx context.Context, verb string, in schema.GroupVersionResource, name string, send func() error) error {
	err := w.budget.Wait(ctx)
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
	before, err := json.Marshal(found)
	if err != nil {
		return err
	}
	after, err := json.Marshal(next)
	if err != nil || slices.Equal(before, after) {
		return err
	}
	return w.request(ctx, "update", in, found.GetName(), func() error {
		patch, err := jsonpatch.CreateMergePatch(before, after)
		if err == nil {
			patch, err = jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, found.GetResourceVersion()))
		}
		if err == nil {
			_, err = w.client.Resource(in).Namespace(found.GetNamespace()).
				Patch(ctx, found.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
		}
		return ignoreNotFound(err)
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
		return ignoreNotFound(w.client.Resource(in).Delete(ctx, found.GetName(), metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(found.GetUID())),
		}))
	})
}
