package server

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/scheduler/mirror"
)

var errKAIChanged = errors.New("a KAI scheduler has started or stopped")

// kaiWatch counts KAI's scheduler pods. Two schedulers must never bind the same pods.
type kaiWatch struct {
	pods    atomic.Int64
	changed chan struct{}
}

func watchForKAI(c *kube.Cluster) *kaiWatch {
	w := &kaiWatch{changed: make(chan struct{}, 1)}
	c.Pods.OnChange(c, func(before, after *corev1.Pod) {
		switch was, is := mirror.RunsKAI(before), mirror.RunsKAI(after); {
		case was == is:
			return
		case is:
			w.pods.Add(1)
		default:
			w.pods.Add(-1)
		}
		select {
		case w.changed <- struct{}{}:
		default:
		}
	})
	return w
}

func (w *kaiWatch) running() bool { return w.pods.Load() > 0 }

func (w *kaiWatch) waitForChange(ctx context.Context, was bool) error {
	for w.running() == was {
		select {
		case <-ctx.Done():
			return nil
		case <-w.changed:
		}
	}
	return errKAIChanged
}
