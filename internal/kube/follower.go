package kube

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

const syncPoll = 5 * time.Millisecond

// Follower is a set of handlers that start and stop together. The watches outlive it.
type Follower struct {
	*Watches
	handlers []handler
}

type handler struct {
	informer cache.SharedIndexInformer
	cache.ResourceEventHandler
}

// Subscriber is a [Follower], or what embeds one.
type Subscriber interface{ subscribe(handler) }

// NewFollower returns a Follower that has no handlers yet.
func NewFollower(watches *Watches) *Follower { return &Follower{Watches: watches} }

func (f *Follower) subscribe(h handler) { f.handlers = append(f.handlers, h) }

// OnChange gives a follower a handler. From [Follower.Follow] on, handle is called for every object
// that exists and for each later change, one call at a time. Before is nil for a new object and after
// is nil for one that has gone; an object that was replaced by one of the same name is both, in turn.
func (w *Watch[T]) OnChange(follower Subscriber, handle func(before, after T)) {
	var none T
	cast := func(item any) T {
		if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		object, _ := item.(T)
		return object
	}
	follower.subscribe(handler{w.informer, cache.ResourceEventHandlerFuncs{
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
	}})
}

// Follow starts the handlers, which run until the context ends. It returns once each has been through
// every object that exists. Someone must run the watches; if they cannot start, it fails as [Watches.Sync] does.
func (f *Follower) Follow(ctx context.Context) error {
	if err := f.Sync(ctx); err != nil {
		return err
	}
	var started []cache.ResourceEventHandlerRegistration
	for _, h := range f.handlers {
		registration, err := h.informer.AddEventHandler(h.ResourceEventHandler)
		if err != nil {
			return cmp.Or(ctx.Err(), err) // the watches have stopped
		}
		context.AfterFunc(ctx, func() { _ = h.informer.RemoveEventHandler(registration) })
		started = append(started, registration)
	}
	return wait.PollUntilContextCancel(ctx, syncPoll, true, func(context.Context) (bool, error) {
		started = slices.DeleteFunc(started, cache.ResourceEventHandlerRegistration.HasSynced)
		return len(started) == 0, nil
	})
}
