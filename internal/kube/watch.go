package kube

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Watch is a live copy of every object of one kind. The objects are shared:
// copy one before changing it.
type Watch[T Object] struct {
	source
	set      *Watches
	informer cache.SharedIndexInformer

	// These serve [Follower.Load], which does without the informer's goroutines.
	stream func(ctx context.Context, namespace string, o metav1.ListOptions) error // nil to read lists whole
	trim   func(T)
}

// source says which objects a watch holds.
type source struct {
	name     string // in errors
	client   rest.Interface
	resource schema.GroupVersionResource
	// Each of these narrows it, unless it is empty.
	namespace, labels, fields string
	// metadata, unless nil, reads the objects in place of client.
	metadata metadata.Interface
	// absent says that the cluster does not serve the kind, so that the watch is never started.
	absent bool
}

// isAbsent asks whether the cluster lacks the kind. Discovery lags behind a new CRD, so it is asked only for a user who may not list.
func (s *source) isAbsent(ctx context.Context) (bool, error) {
	err := s.client.Get().Resource(s.resource.Resource).Param("limit", "1").Do(ctx).Error()
	if apierrors.IsForbidden(err) {
		served, err := Serves(ctx, s.client, s.resource)
		return err == nil && !served, err
	}
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return false, err
}

// Absent reports whether the cluster did not serve the kind when the watch was made. It then stays empty.
func (w *Watch[T]) Absent() bool { return w.absent }

func every(client rest.Interface, resource string) source {
	return source{name: resource, client: client, resource: client.APIVersion().WithResource(resource)}
}

// in returns the way to list and watch in one namespace, or in all. A source that has its own keeps that.
func (s *source) in(namespace string) *cache.ListWatch {
	namespace = cmp.Or(s.namespace, namespace)
	if s.metadata == nil {
		return cache.NewFilteredListWatchFromClient(s.client, s.resource.Resource, namespace, func(o *metav1.ListOptions) {
			o.LabelSelector, o.FieldSelector = s.labels, s.fields
		})
	}
	names := s.metadata.Resource(s.resource).Namespace(namespace)
	return &cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return names.List(ctx, o) },
		WatchFuncWithContext: names.Watch,
	}
}

// add puts a watch in the set. Unless it is nil, trim drops from each object what need not be kept.
func add[T Object](set *Watches, from source, example T, trim func(T)) *Watch[T] {
	informer := cache.NewSharedIndexInformer(set.counted(from.in(metav1.NamespaceAll)), example, 0, cache.Indexers{})
	w := &Watch[T]{source: from, set: set, informer: informer}
	w.trim = func(object T) {
		if trim != nil {
			trim(object)
		}
		trimMeta(object)
	}
	// Neither call can fail before the informer runs.
	_ = informer.SetTransform(func(item any) (any, error) {
		if object, ok := item.(T); ok {
			w.trim(object)
		}
		return item, nil
	})
	_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		set.failed(ctx, from.name, err)
	})
	if !from.absent {
		set.all = append(set.all, w)
	}
	return w
}

func (w *Watch[T]) run(ctx context.Context) { w.informer.RunWithContext(ctx) }
func (w *Watch[T]) hasSynced() bool         { return w.informer.HasSynced() }

// Get returns an object, or nil. The namespace is empty for kinds that have none.
func (w *Watch[T]) Get(namespace, name string) T {
	return w.ByKey(cache.NewObjectName(namespace, name).String())
}

// ByKey returns the object called "namespace/name", or nil.
func (w *Watch[T]) ByKey(key string) T {
	item, _, _ := w.informer.GetStore().GetByKey(key)
	object, _ := item.(T)
	return object
}

// List returns every object, in no order.
func (w *Watch[T]) List() []T { return typed[T](w.informer.GetStore().List()) }

// Index files each object under the keys that keysOf gives it, and returns the way to look them up.
// An index lasts as long as the watch, and a later call with the same name gets the same index.
// So keysOf may read only the object, and settings that the process never changes.
func (w *Watch[T]) Index(name string, keysOf func(T) []string) func(key string) []T {
	// Adding fails only if the name is taken, or the watch has stopped.
	_ = w.informer.AddIndexers(cache.Indexers{name: func(item any) ([]string, error) {
		if object, ok := item.(T); ok {
			return keysOf(object), nil
		}
		return nil, nil
	}})
	return func(key string) []T {
		items, _ := w.informer.GetIndexer().ByIndex(name, key)
		return typed[T](items)
	}
}

func typed[T Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i], _ = item.(T)
	}
	return objects
}
