package kube

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// relistAfter is how long CatchUp waits for a watch to reach one list before it takes another.
const relistAfter = 2 * time.Second

// CatchUp returns once the watches show all that was true when it was called. It reads only names and versions.
// A watch may lag by any amount, so a replica that takes over from another must call this before it acts.
func (w *Watches) CatchUp(ctx context.Context) error {
	watches, ctx := errgroup.WithContext(ctx)
	for _, watch := range w.all {
		watches.Go(func() error { return watch.catchUp(ctx) })
	}
	return watches.Wait()
}

func (w *Watch[T]) catchUp(ctx context.Context) error {
	names := w.set.metadata.Resource(w.resource).Namespace(w.namespace)
	for ctx.Err() == nil {
		list, listErr := names.List(ctx, metav1.ListOptions{LabelSelector: w.labels, FieldSelector: w.fields})
		late := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, relistAfter, true, func(context.Context) (bool, error) {
			return listErr == nil && w.shows(list), nil
		})
		if late == nil {
			return nil
		}
	}
	return ctx.Err()
}

// shows reports whether the watch has got past a list, or holds exactly what is in it.
func (w *Watch[T]) shows(list *metav1.PartialObjectMetadataList) bool {
	store := w.informer.GetStore()
	if order, err := resourceversion.CompareResourceVersion(store.LastStoreSyncResourceVersion(), list.ResourceVersion); err == nil && order >= 0 {
		return true
	}
	for i := range list.Items {
		item, _, _ := store.GetByKey(cache.MetaObjectToName(&list.Items[i]).String())
		if object, ok := item.(metav1.Object); !ok || object.GetResourceVersion() != list.Items[i].ResourceVersion {
			return false
		}
	}
	return len(store.ListKeys()) == len(list.Items)
}
