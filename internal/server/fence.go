package server

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var errDeposed = errors.New("this replica's lease may have run out, so it writes nothing")

// fence is a lease that notes until when it is surely held. A leader that was frozen
// wakes with writes in hand, and would make them before the election told it to stop.
type fence struct {
	resourcelock.Interface
	holds time.Duration // after each renewal was sent; less than the time that the others wait
	until atomic.Pointer[time.Time]
}

// Create takes a lease that did not exist.
func (f *fence) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Create)
}

// Update takes, renews or gives up the lease.
func (f *fence) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return f.write(ctx, record, f.Interface.Update)
}

func (f *fence) write(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	until := time.Now().Add(f.holds)
	if record.HolderIdentity != f.Identity() {
		f.until.Store(nil)
		return write(ctx, record)
	}
	err := write(ctx, record)
	if err == nil {
		f.until.Store(&until)
	}
	return err
}

// around returns a configuration whose writes fail unless the lease is held.
func (f *fence) around(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fenced{f, next} })
	return config
}

type fenced struct {
	*fence
	next http.RoundTripper
}

func (f fenced) RoundTrip(request *http.Request) (*http.Response, error) {
	if until := f.until.Load(); request.Method != http.MethodGet && (until == nil || time.Now().After(*until)) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, errDeposed
	}
	return f.next.RoundTrip(request)
}
