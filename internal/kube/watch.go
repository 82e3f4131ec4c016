package kube

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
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
	informer cache.SharedIndexInformer
	cluster  *Cluster
	borrowed bool // the informer is another Cluster's, and already runs

	// These serve [Cluster.Load], which does without the informer's goroutines.
	resource string
	source   func(namespace string) *cache.ListWatch
	stream   func(ctx context.Context, namespace string, o metav1.ListOptions) error // nil to read lists whole
	trim     func(T)
	handlers []func(before, after T)
}

// NewWatch starts watching a resource when the cluster runs. Unless it is nil,
// trim drops from each object what need not be kept.
func NewWatch[T Object](c *Cluster, client cache.Getter, resource, fieldSelector string, example T, trim func(T)) *Watch[T] {
	source := func(namespace string) *cache.ListWatch {
		return cache.NewFilteredListWatchFromClient(client, resource, namespace, func(o *metav1.ListOptions) { o.FieldSelector = fieldSelector })
	}
	if c.making != nil && c.lender != nil {
		return &Watch[T]{informer: c.lender.lent[resource].informer, cluster: c, resource: resource, borrowed: true}
	}
	w := newWatch(c, source, resource, example, trim)
	if versioned, ok := client.(rest.Interface); ok && c.making != nil {
		c.making[resource] = lentWatch{w.informer, versioned.APIVersion().WithResource(resource), fieldSelector}
	}
	return w
}

// NewConfigMapWatch watches the ConfigMaps of one namespace that a label selector picks. Errors call them by the name.
func NewConfigMapWatch(c *Cluster, name, namespace, selector string) *Watch[*corev1.ConfigMap] {
	source := func(string) *cache.ListWatch {
		return cache.NewFilteredListWatchFromClient(c.Kube.CoreV1().RESTClient(), "configmaps", namespace,
			func(o *metav1.ListOptions) { o.LabelSelector = selector })
	}
	return newWatch(c, source, name, &corev1.ConfigMap{}, nil)
}

// NewNameWatch watches which objects of a resource exist. Their contents are never read.
func NewNameWatch(c *Cluster, resource schema.GroupVersionResource) (*Watch[*metav1.PartialObjectMetadata], error) {
	client, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	source := func(namespace string) *cache.ListWatch {
		names := client.Resource(resource).Namespace(namespace)
		return &cache.ListWatch{
			ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return names.List(ctx, o) },
			WatchFuncWithContext: names.Watch,
		}
	}
	return newWatch(c, source, resource.Resource, &metav1.PartialObjectMetadata{}, func(object *metav1.PartialObjectMetadata) {
		object.Labels, object.Annotations, object.OwnerReferences = nil, nil, nil
	}), nil
}

func newWatch[T Object](c *Cluster, source func(namespace string) *cache.ListWatch, resource string, example T, trim func(T)) *Watch[T] {
	informer := cache.NewSharedIndexInformer(source(metav1.NamespaceAll), example, 0, cache.Indexers{})
	w := &Watch[T]{informer: informer, cluster: c, resource: resource, source: source}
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
		c.watchFailed(ctx, resource, err)
	})
	c.informers, c.synced = append(c.informers, informer), append(c.synced, informer.HasSynced)
	c.loaders = append(c.loaders, w)
	return w
}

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
func (w *Watch[T]) Index(name string, keysOf func(T) []string) func(key string) []T {
	// An index cannot be taken away, so a borrower's only lets go of its function.
	var keys atomic.Pointer[func(T) []string]
	keys.Store(&keysOf)
	name += w.cluster.suffix
	add := func() {
		// Adding fails only for a name that is taken, which is then the same index.
		_ = w.informer.AddIndexers(cache.Indexers{name: func(item any) ([]string, error) {
			if object, ok := item.(T); ok {
				return (*keys.Load())(object), nil
			}
			return nil, nil
		}})
	}
	if w.borrowed {
		w.cluster.whileRunning(&w.cluster.indexes, func(ctx context.Context) cache.InformerSynced {
			add()
			context.AfterFunc(ctx, func() { keys.Store(new(func(T) []string { return nil })) })
			return w.informer.HasSynced
		})
	} else {
		add()
	}
	return func(key string) []T {
		items, _ := w.informer.GetIndexer().ByIndex(name, key)
		return typed[T](items)
	}
}

// OnChange calls handle for every object that exists and for each later change,
// one call at a time. Before is nil for a new object and after is nil for one that
// has gone; an object that was replaced by one of the same name is both, in turn.
// Call it before the cluster runs, so that [Cluster.Sync] waits for the handler too.
func (w *Watch[T]) OnChange(handle func(before, after T)) {
	w.handlers = append(w.handlers, handle)
	var none T
	cast := func(item any) T {
		if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		object, _ := item.(T)
		return object
	}
	handler := cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { handle(none, cast(item)) },
		DeleteFunc: func(item any) { handle(cast(item), none) },
		UpdateFunc: func(oldItem, newItem any) {
			before, after := cast(oldItem), cast(newItem)
			if before.GetUID() != after.GetUID() {
				handle(before, none)
				before = none
			}
			handle(before, after)
		},
	}
	attach := func(ctx context.Context) cache.InformerSynced {
		registration, err := w.informer.AddEventHandler(handler)
		if err != nil { // the informer has stopped
			return w.informer.HasSynced
		}
		context.AfterFunc(ctx, func() { _ = w.informer.RemoveEventHandler(registration) })
		return registration.HasSynced
	}
	if w.borrowed {
		w.cluster.whileRunning(&w.cluster.handlers, attach)
	} else {
		w.cluster.synced = append(w.cluster.synced, attach(context.Background()))
	}
}

func typed[T Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i], _ = item.(T)
	}
	return objects
}
