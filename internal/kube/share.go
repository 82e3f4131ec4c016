package kube

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// relistAfter is how long CatchUp waits for a watch to reach one list before it takes another.
const relistAfter = 2 * time.Second

// sharing is what a Cluster needs to lend its own watches, or to use another's.
type sharing struct {
	lender *Cluster
	// lent holds the watches in a Cluster's fields, by resource; making does until they are all there.
	making, lent map[string]lentWatch
	// What a borrower adds to the lender's informers while it runs: indexes, then handlers.
	indexes, handlers []func(ctx context.Context)
	suffix            string // of its indexes' names
}

type lentWatch struct {
	informer cache.SharedIndexInformer
	resource schema.GroupVersionResource
	selector string
}

var borrowers atomic.Int64

// Share returns a Cluster with clients of its own, whose watches of pods, nodes and
// the other kinds in its fields are this one's. This one must be running and in sync.
func (c *Cluster) Share(config *rest.Config, log *slog.Logger) (*Cluster, error) {
	return connect(config, log, sharing{lender: c, suffix: strconv.FormatInt(borrowers.Add(1), 10)})
}

// whileRunning has a borrowed informer changed only once the borrower runs, and so is fully built.
func (c *Cluster) whileRunning(list *[]func(context.Context), attach func(context.Context) cache.InformerSynced) {
	var synced atomic.Pointer[cache.InformerSynced]
	*list = append(*list, func(ctx context.Context) { synced.Store(new(attach(ctx))) })
	c.synced = append(c.synced, func() bool { s := synced.Load(); return s != nil && (*s)() })
}

// CatchUp returns once the watches in the Cluster's fields show all that was true when it was called.
// A watch may lag by any amount, so a replica that takes over from another must call this before it acts.
func (c *Cluster) CatchUp(ctx context.Context) error {
	client, err := metadata.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	watches, ctx := errgroup.WithContext(ctx)
	for _, w := range c.lent {
		watches.Go(func() error {
			for ctx.Err() == nil {
				list, err := client.Resource(w.resource).List(ctx, metav1.ListOptions{FieldSelector: w.selector})
				if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, relistAfter, true, func(context.Context) (bool, error) {
					return err == nil && w.shows(list), nil
				}) == nil {
					return nil
				}
			}
			return ctx.Err()
		})
	}
	return watches.Wait()
}

// shows reports whether the watch has got past a list, or holds exactly what is in it.
func (w lentWatch) shows(list *metav1.PartialObjectMetadataList) bool {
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
