package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

const (
	callTimeout = 10 * time.Second
	// minBeat spaces the heartbeats that news asks for.
	minBeat = 20 * time.Millisecond
)

var errLeaseEnded = errors.New("the worker's lease has ended")

func (w *worker) call(path string, message, answer any) error {
	ctx, cancel := context.WithTimeout(w.ctx, callTimeout)
	defer cancel()
	return w.gateway.Call(ctx, w.Gateway, path, message, answer)
}

func (w *worker) describe() link.Worker {
	versions := map[string]string{}
	for name, runtime := range w.Runtimes {
		versions[name] = runtime.Version()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	free := w.free
	for _, m := range w.warm {
		free = free.Plus(1, m.room)
	}
	return link.Worker{
		ID: w.id, Name: w.Name, Address: w.Address, Pool: w.Pool, Runtimes: versions,
		Total: link.Room{Memory: w.Memory, GPUs: len(w.GPUs)}, Free: free, Warm: len(w.warm), Draining: w.draining,
	}
}

// join waits for a gateway, and reports whether it found one before stop ended.
func (w *worker) join(stop context.Context) bool {
	for said := ""; ; {
		// No machine may run until the first heartbeat has been answered.
		err := w.Fence.Extend(time.Now())
		if err == nil {
			err = w.call(link.JoinPath, w.describe(), nil)
		}
		if err == nil {
			return true
		}
		if err.Error() != said {
			said = err.Error()
			w.Log.Warn("waiting for a gateway", "error", err)
		}
		select {
		case <-stop.Done():
			return false
		case <-time.After(time.Second):
		}
	}
}

// keepLease sends heartbeats. While they fail the fence freezes the machines,
// and nothing is lost unless a gateway says that the lease has ended.
func (w *worker) keepLease() error {
	for interval, failing := time.Second, false; ; {
		asked := time.Now()
		lease, err := w.heartbeat()
		switch {
		case fault.CodeOf(err) == fault.NotFound:
			return errLeaseEnded
		case err == nil:
			// The margin is for clocks that run at different rates, and for the freezing itself.
			if err := w.Fence.Extend(asked.Add(lease.For * 4 / 5)); err != nil {
				return fmt.Errorf("the fence has failed, so no sandbox may run: %w", err)
			}
			interval = lease.For / 5
			for _, id := range lease.Deleted {
				w.templates.drop(id)
				w.chores.Go(func() { w.drop(id) })
			}
		case !failing && w.ctx.Err() == nil:
			w.Log.Warn("cannot renew the lease", "error", err)
		}
		failing = err != nil
		time.Sleep(minBeat)
		select {
		case <-w.ctx.Done():
			return nil
		case <-w.news:
		case <-time.After(interval):
		}
	}
}

func (w *worker) heartbeat() (lease link.Lease, err error) {
	w.beating.Lock()
	defer w.beating.Unlock()
	beat := link.Heartbeat{Worker: w.describe()}
	for _, it := range w.templates.all() {
		if it.value.recorded.Load() {
			beat.Holds = append(beat.Holds, it.id)
		}
		w.templates.release(it, time.Time{})
	}
	w.mu.Lock()
	beat.Holds, beat.Evicted = slices.AppendSeq(beat.Holds, maps.Keys(w.residents)), slices.Clone(w.evicted)
	w.mu.Unlock()
	if err = w.call(link.HeartbeatPath, beat, &lease); err == nil {
		w.mu.Lock()
		w.evicted = w.evicted[len(beat.Evicted):]
		w.mu.Unlock()
	}
	return lease, err
}
