package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Watch says when discovery runs again.
type Watch struct {
	// Settle is the wait after a change, in which others gather. They do not prolong it.
	Settle time.Duration
	// Interval is the longest time between rounds, since cables move without Kubernetes knowing.
	Interval time.Duration
	// Slinky, if set, has pods to follow as well as the nodes.
	Slinky *Slinky
	// Failed is told of each round that fails, and of each watch that does. Both are tried again.
	Failed func(error)
}

// Follow runs a round at once, and again whenever one is due, until the context ends.
func (c *Cluster) Follow(ctx context.Context, w Watch, round func(context.Context) error) {
	ctx = klog.NewContext(ctx, logr.Discard())
	changed, failed := make(chan struct{}, 1), make(chan error, 1)
	var running sync.WaitGroup
	defer running.Wait()
	for _, informer := range c.informers(w.Slinky, changed, failed) {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	for retry := w.Settle; ctx.Err() == nil; {
		wait := w.Interval
		if err := round(ctx); err != nil && ctx.Err() == nil {
			w.Failed(err)
			retry = min(2*retry, w.Interval)
			wait = retry
		} else {
			retry = w.Settle
		}
		w.sleep(ctx, wait, changed, failed)
	}
}

func (w Watch) sleep(ctx context.Context, wait time.Duration, changed <-chan struct{}, failed <-chan error) {
	due, settled := time.After(wait), (<-chan time.Time)(nil)
	for {
		select {
		case <-changed:
			if settled == nil {
				settled = time.After(w.Settle)
			}
			continue
		case err := <-failed:
			w.Failed(err)
			continue
		case <-due:
		case <-settled:
		case <-ctx.Done():
		}
		return
	}
}

func (c *Cluster) informers(slinky *Slinky, changed chan<- struct{}, failed chan<- error) []cache.SharedInformer {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	follow := func(resource, namespace, selector string, example runtime.Object) cache.SharedInformer {
		source := cache.NewFilteredListWatchFromClient(c.watcher, resource, namespace, func(o *metav1.ListOptions) { o.LabelSelector = selector })
		informer := cache.NewSharedInformer(source, example, 0)
		// These fail only on an informer that has started.
		_ = informer.SetTransform(summarize)
		_ = informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
			select {
			case failed <- fmt.Errorf("cannot watch the %s: %w", resource, err):
			default:
			}
		})
		// The first listing counts as a change too: it may be later than the first round's.
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { signal() },
			DeleteFunc: func(any) { signal() },
			UpdateFunc: func(before, after any) {
				if before.(*summary).text != after.(*summary).text {
					signal()
				}
			},
		})
		return informer
	}
	informers := []cache.SharedInformer{follow("nodes", "", c.selector, &corev1.Node{})}
	if slinky != nil {
		informers = append(informers, follow("pods", slinky.Namespace, slinky.Selector, &corev1.Pod{}))
	}
	return informers
}

// summary is all that is kept of a watched object: what a round reads of it, as text.
type summary struct {
	metav1.PartialObjectMetadata
	text string
}

func summarize(object any) (any, error) {
	s := new(summary)
	switch o := object.(type) {
	case *corev1.Node:
		s.Name, s.ResourceVersion, s.text = o.Name, o.ResourceVersion, fmt.Sprint(o.Labels, o.Spec.ProviderID)
	case *corev1.Pod:
		s.Name, s.ResourceVersion, s.text = o.Name, o.ResourceVersion, o.Spec.NodeName+" "+slurmName(o)
	default:
		return object, nil
	}
	return s, nil
}
