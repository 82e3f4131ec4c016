// Package worker runs sandboxes on one machine, under a lease from the gateways.
package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"k8s.io/utils/lru"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// stepTimeout bounds one wake-up or suspension, which its caller's leaving does not cancel.
const stepTimeout = 10 * time.Minute

// Fence stops all machines when the worker cannot be sure of its lease.
type Fence interface {
	// Extend lets machines run until a time, and keeps them frozen after it.
	Extend(until time.Time) error
	// Clear kills them.
	Clear() error
}

// Options describe a worker.
type Options struct {
	Name, Pool string
	// Dir is for templates and local snapshots. It is emptied.
	Dir      string
	Listener net.Listener
	// Address is where gateways reach the listener, and Gateway where the worker reaches them.
	Address, Gateway string
	TLS              *tls.Config
	Store            *snapshot.Store
	Runtimes         map[string]machine.Runtime
	Fence            Fence
	// Memory is the most that the limits of its running sandboxes, and the use of its frozen ones, may add up to.
	Memory int64
	GPUs   []string
	// Egress is the operator's rules, which bound those of every template.
	Egress egress.Rules
	// Spares is the most restored machines that it keeps for the new sandboxes of one template.
	Spares int
	// DrainTimeout is how long it tries to suspend its sandboxes before it ends.
	DrainTimeout time.Duration
	Log          *slog.Logger
}

// worker lasts as long as one lease.
type worker struct {
	Options
	id      string
	ctx     context.Context
	gateway link.Client
	serial  atomic.Int64
	news    chan struct{} // asks for a heartbeat now
	starts  chan struct{} // bounds the restores under way, which would only slow each other down
	chores  sync.WaitGroup
	beating sync.Mutex // keeps heartbeats in order

	templates shelf[*template]
	copies    shelf[snapshot.Copy]
	// generators has the *guest.Generators in the memory of a local snapshot, by its folder.
	generators *lru.Cache

	mu        sync.Mutex
	residents map[string]*resident
	free      link.Room
	gpus      []string           // not given to any machine
	warm      []*warm            // the oldest first
	young     map[*lot]time.Time // when each sandbox that has not been paused since was admitted
	crowded   time.Time          // when free room last fell short
	draining  bool
	evicted   []string // not yet told to the gateway
}

// Run works until the context ends, and then suspends every sandbox to the store.
func Run(ctx context.Context, o Options) error {
	var current atomic.Pointer[http.Handler]
	defer link.Serve(o.Listener, o.TLS, fault.Handler(func(w http.ResponseWriter, r *http.Request) error {
		handler := current.Load()
		if handler == nil {
			return fault.Elsewhere.Errorf("the worker is starting")
		}
		(*handler).ServeHTTP(w, r)
		return nil
	}), o.Log)()
	for {
		if err := cmp.Or(os.RemoveAll(o.Dir), os.MkdirAll(o.Dir, 0o700)); err != nil {
			return err
		}
		w := newWorker(o)
		err := w.live(ctx, func() { current.Store(new(w.routes())) })
		current.Store(nil)
		if !errors.Is(err, errLeaseEnded) || ctx.Err() != nil {
			return cmp.Or(err, os.RemoveAll(o.Dir))
		}
		o.Log.Warn("the gateways gave this worker up, so it has dropped its sandboxes and starts afresh")
	}
}

func newWorker(o Options) *worker {
	w := &worker{
		Options: o, id: sandbox.NewID(), gateway: link.NewClient(o.TLS),
		news: make(chan struct{}, 1), starts: make(chan struct{}, 2*runtime.NumCPU()), generators: lru.New(maxSearched),
		residents: map[string]*resident{}, young: map[*lot]time.Time{}, free: link.Room{Memory: o.Memory, GPUs: len(o.GPUs)}, gpus: append([]string{}, o.GPUs...),
	}
	w.templates.dispose = (*template).dispose
	w.copies.dispose = func(c snapshot.Copy) {
		w.dropWarm(func(m *warm) bool { return m.snapshot == c.Index.ID })
		_ = os.RemoveAll(c.Dir) // at worst it goes with Dir
		w.change(func() { w.evicted = append(w.evicted, c.Index.ID) })
	}
	return w
}

// live serves until stop ends or the lease does.
func (w *worker) live(stop context.Context, serve func()) error {
	ctx, end := context.WithCancelCause(context.WithoutCancel(stop))
	defer end(nil)
	defer w.gateway.CloseIdleConnections()
	w.ctx = ctx
	serve()
	if !w.join(stop) {
		return nil
	}
	w.chores.Go(func() { end(w.keepLease()) })
	w.everyTick(w.keepHouse)
	w.everyTick(w.guardMemory)
	w.everyTick(w.keepSpares)
	var err error
	select {
	case <-stop.Done():
		err = w.drain()
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	end(nil)
	w.change(func() { w.draining = true })
	err = cmp.Or(err, w.Fence.Clear())
	w.each(func(r *resident) { w.drop(r.id) })
	w.chores.Wait()
	w.dropWarm(func(*warm) bool { return true })
	w.templates.expire(forever)
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	_ = w.gateway.Call(leaving, w.Gateway, link.LeavePath, w.describe(), nil) // or else the lease runs out
	return err
}

// drain suspends every sandbox to the store.
func (w *worker) drain() error {
	w.change(func() { w.draining = true })
	for deadline := time.Now().Add(w.DrainTimeout); ; time.Sleep(time.Second) {
		var mu sync.Mutex
		var failures []error
		w.each(func(r *resident) {
			if err := w.suspend(link.Order{Sandbox: r.id, To: sandbox.Stored}); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, err)
			}
		})
		if failures == nil {
			return nil
		}
		if time.Now().After(deadline) || w.ctx.Err() != nil {
			return fmt.Errorf("%s could not be suspended, and will wake from the latest snapshot: %w", english.Plural(len(failures), "sandbox", "sandboxes"), failures[0])
		}
	}
}

// change edits what mu guards, and tells the gateway soon.
func (w *worker) change(edit func()) {
	w.mu.Lock()
	edit()
	w.mu.Unlock()
	select {
	case w.news <- struct{}{}:
	default:
	}
}
