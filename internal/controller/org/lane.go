package org

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"
)

const (
	// Each lane may write this often, and twice as much in a burst.
	writesPerSecond = 100
	workers         = 4
)

// lane makes objects of one kind match the chart, on a write budget of its own.
// Its sync function writes only on a difference, so marking is always safe.
type lane[K comparable] struct {
	name    string
	workers int
	sync    func(context.Context, writer, K) error
	keys    workqueue.TypedRateLimitingInterface[K]
}

type runner func(context.Context, dynamic.Interface, *slog.Logger)

func newLane[K comparable](name string, workers int, sync func(context.Context, writer, K) error) *lane[K] {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[K](50*time.Millisecond, time.Minute)
	return &lane[K]{name, workers, sync, workqueue.NewTypedRateLimitingQueue(retries)}
}

func (l *lane[K]) mark(key K, delay time.Duration) { l.keys.AddAfter(key, delay) }

func (l *lane[K]) run(ctx context.Context, client dynamic.Interface, log *slog.Logger) {
	w := writer{client, rate.NewLimiter(writesPerSecond, 2*writesPerSecond)}
	var running sync.WaitGroup
	for range l.workers {
		running.Go(func() {
			for key, over := l.keys.Get(); !over && ctx.Err() == nil; key, over = l.keys.Get() {
				l.work(ctx, w, key, log)
			}
		})
	}
	<-ctx.Done()
	l.keys.ShutDown()
	running.Wait()
}

func (l *lane[K]) work(ctx context.Context, w writer, key K, log *slog.Logger) {
	defer l.keys.Done(key)
	err := l.sync(ctx, w, key)
	if err == nil || ctx.Err() != nil {
		l.keys.Forget(key)
		return
	}
	if !behind(err) {
		log.Warn("cannot write "+l.name, "error", err)
	}
	l.keys.AddRateLimited(key)
}
