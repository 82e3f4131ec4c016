package provision

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"

	"allot.sh/allot/internal/kube"
)

// await polls until done, which should read only memory. If the patience runs out, it returns late.
func await(ctx context.Context, patience time.Duration, late error, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, late)
	defer cancel()
	pauses := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Steps: 8}
	err := pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return done() })
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// awaitVersion waits until a watch has caught up with an object that was read or written.
func awaitVersion[T kube.Object](ctx context.Context, watch *kube.Watch[T], object T) error {
	var none T
	return await(ctx, time.Minute, errors.New("the watch has fallen behind"), func() (bool, error) {
		now := watch.Get(object.GetNamespace(), object.GetName())
		if now == none {
			return true, nil
		}
		order, err := resourceversion.CompareResourceVersion(now.GetResourceVersion(), object.GetResourceVersion())
		return order >= 0, err
	})
}
