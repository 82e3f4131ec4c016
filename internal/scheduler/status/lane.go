package status

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

const (
	// Each lane may write this often, and twice as much in a burst.
	writesPerSecond = 100
	workersPerLane  = 4
	// maxYield is how long one write waits for a rush of binds to pass.
	maxYield = time.Second
)

// budget paces one kind of write.
type budget struct {
	limiter *rate.Limiter
	busy    func() bool
}

func newBudget(busy func() bool) budget {
	return budget{rate.NewLimiter(writesPerSecond, 2*writesPerSecond), busy}
}

// spend returns when one more write may be made.
func (b budget) spend(ctx context.Context) error {
	for start := time.Now(); b.busy() && time.Since(start) < maxYield && ctx.Err() == nil; {
		time.Sleep(20 * time.Millisecond)
	}
	return b.limiter.Wait(ctx)
}

// lane brings objects of one kind in line with what they should say. Its sync
// function compares and writes only on a difference, so marking is always safe.
type lane struct {
	budget
	name  string
	delay time.Duration // changes within it become one write, or none
	sync  func(ctx context.Context, key string) error
	keys  workqueue.TypedRateLimitingInterface[string]
}

func newLane(name string, delay time.Duration, busy func() bool, sync func(context.Context, string) error) *lane {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, time.Minute)
	return &lane{newBudget(busy), name, delay, sync, workqueue.NewTypedRateLimitingQueue(retries)}
}

func (l *lane) mark(key string) { l.keys.AddAfter(key, l.delay) }

func (l *lane) run(ctx context.Context, log *slog.Logger) {
	var workers sync.WaitGroup
	for range workersPerLane {
		workers.Go(func() {
			for key, over := l.keys.Get(); !over; key, over = l.keys.Get() {
				l.work(ctx, key, log)
			}
		})
	}
	<-ctx.Done()
	l.keys.ShutDown()
	workers.Wait()
}

func (l *lane) work(ctx context.Context, key string, log *slog.Logger) {
	defer l.keys.Done(key)
	if ctx.Err() != nil {
		return
	}
	err := l.sync(ctx, key)
	if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
		l.keys.Forget(key)
		return
	}
	if !apierrors.IsConflict(err) {
		log.Warn("cannot write "+l.name, "object", key, "error", err)
	}
	l.keys.AddRateLimited(key)
}

// wholeStatus returns the merge patch that sets every field of a status.
func wholeStatus[T any](status T) ([]byte, error) {
	return json.Marshal(map[string]T{"status": status})
}

// statusPatch returns the merge patch from one status to another, or nil if they say the same.
func statusPatch[T any](from, to T) ([]byte, error) {
	before, err := wholeStatus(from)
	if err != nil {
		return nil, err
	}
	after, err := wholeStatus(to)
	if err != nil || string(before) == string(after) {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(before, after)
}
