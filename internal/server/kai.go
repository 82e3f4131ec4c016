package server

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/cluster"
)

// kaiName is both KAI's scheduler name and the namespace it runs in.
const kaiName = "kai-scheduler"

var errKAIChanged = errors.New("a KAI scheduler has started or stopped")

// kaiWatch counts KAI's scheduler pods. Two schedulers must never bind the same pods.
type kaiWatch struct {
	pods    atomic.Int64
	changed chan struct{}
}

func watchForKAI(c *cluster.Cluster) *kaiWatch {
	w := &kaiWatch{changed: make(chan struct{}, 1)}
	c.Pods.OnChange(func(before, after *corev1.Pod) {
		if change := countKAI(after) - countKAI(before); change != 0 {
			w.pods.Add(change)
			select {
			case w.changed <- struct{}{}:
			default:
			}
		}
	})
	return w
}

// countKAI returns 1 for a pod that runs KAI's scheduler, or is about to. Only
// KAI's namespace counts, or any user could stop Allot with a pod's name.
func countKAI(pod *corev1.Pod) int64 {
	if pod == nil || pod.Namespace != kaiName || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded {
		return 0
	}
	if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		image, _, _ := strings.Cut(c.Image[strings.LastIndex(c.Image, "/")+1:], ":")
		return strings.TrimSuffix(image, "@sha256") == "scheduler"
	}) {
		return 1
	}
	return 0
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
