// Package gateway serves the sandbox API. It keeps nothing that matters in memory,
// so several may share one database.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"allot.sh/allot/internal/kube/shutdown"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
	"allot.sh/allot/internal/sandbox/snapshot"
)

const (
	// tick is how soon a gateway learns what workers have told another.
	tick = 250 * time.Millisecond
	// Garbage is left for longer than an upload or the building of a template may take.
	garbageGrace    = time.Hour
	collectInterval = 10 * time.Minute
)

// Options describe a gateway.
type Options struct {
	// API takes clients, over APITLS unless that is nil, and Link takes workers.
	API, Link       net.Listener
	APITLS, LinkTLS *tls.Config
	Records         *records.DB
	Store           *snapshot.Store
	// Tenants is a folder with a file of tokens for each tenant.
	Tenants string
	// Quotas is a file with the tenants' quotas, or empty for the usual ones.
	Quotas string
	// Registries are those from which templates may name images.
	Registries []string
	// Lease is how long a silent worker keeps its sandboxes.
	Lease time.Duration
	// At most MaxParked sandboxes wait for room in each pool, each until the line has not moved for it for ParkTimeout.
	MaxParked   int
	ParkTimeout time.Duration
	// MinAwake is how long a busy sandbox runs at least before it gives its room to another tenant.
	MinAwake time.Duration
	Log      *slog.Logger
}

type gateway struct {
	Options
	workers     link.Client
	tenants     tenants
	fleet       fleet
	wakeUps     singleflight.Group // by sandbox, so that its requests take one place in line
	suspensions singleflight.Group // by sandbox, of those that make room within a quota
	quotas      atomic.Pointer[quotas]
	builds      builds

	mu    sync.Mutex
	lines map[string]*line // by pool
}

// Run serves until the context ends.
func Run(ctx context.Context, o Options) error {
	g := &gateway{Options: o, workers: link.NewClient(o.LinkTLS), tenants: tenants{dir: o.Tenants, log: o.Log}, lines: map[string]*line{}}
	defer g.workers.CloseIdleConnections()
	if err := cmp.Or(g.tenants.load(), g.loadQuotas(ctx)); err != nil {
		return err
	}
	if err := g.fleet.refresh(ctx, o.Records); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer link.Serve(o.Link, o.LinkTLS, g.linkRoutes(), o.Log)()
	defer link.Serve(o.API, o.APITLS, g.routes(), o.Log)()
	var chores sync.WaitGroup
	chores.Go(func() { g.every(ctx, tick, "follow the workers", g.follow) })
	chores.Go(func() {
		g.every(ctx, time.Second, "read the tenants", func(context.Context) error { return g.tenants.load() })
	})
	chores.Go(func() { g.every(ctx, o.Lease/5, "give up silent workers", g.reaper()) })
	chores.Go(func() { g.every(ctx, collectInterval, "collect garbage", g.collector()) })
	chores.Go(func() { g.every(ctx, time.Second, "delete expired sandboxes", g.deleteExpired) })
	chores.Go(func() { g.every(ctx, time.Second, "suspend expired sandboxes", g.expirySuspender(&chores)) })
	chores.Go(func() { g.every(ctx, time.Second, "read the quotas, which stay as they were", g.loadQuotas) })
	chores.Go(func() { g.every(ctx, time.Second, "wake a displaced sandbox", g.wakeDisplaced) })
	chores.Wait()
	return nil
}

// every repeats a chore, and logs each new way in which it fails.
func (g *gateway) every(ctx context.Context, interval time.Duration, what string, chore func(context.Context) error) {
	for said := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		if err := chore(ctx); err == nil {
			said = ""
		} else if ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			g.Log.Warn("cannot "+what, "error", err)
		}
	}
}

// follow learns how the workers are, and lets parked requests try again.
func (g *gateway) follow(ctx context.Context) error {
	err := g.fleet.refresh(ctx, g.Records)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, line := range g.lines {
		line.nudge()
	}
	return err
}

// reaper blames no worker for a silence that may have been the gateway's or the database's.
func (g *gateway) reaper() func(context.Context) error {
	listening, last := time.Now(), time.Now()
	return func(ctx context.Context) error {
		_, err := g.Records.Workers(ctx)
		if err != nil || time.Since(last) > g.Lease {
			listening = time.Now()
		}
		if last = time.Now(); time.Since(listening) < g.Lease {
			return err
		}
		return g.Records.Reap(ctx, "")
	}
}

func (g *gateway) collector() func(context.Context) error {
	collector := snapshot.Collector{Store: g.Store, Grace: garbageGrace}
	return func(ctx context.Context) error {
		inUse, err := g.Records.Snapshots(ctx)
		if err == nil {
			_, err = collector.Collect(ctx, inUse, time.Now())
		}
		return err
	}
}

func (g *gateway) linkRoutes() http.Handler {
	type none struct{}
	mux := http.NewServeMux()
	mux.Handle("POST "+link.JoinPath, link.Handle(func(ctx context.Context, w link.Worker) (none, error) {
		g.Log.Info("a worker joins", "worker", w.Name, "pool", w.Pool)
		return none{}, g.Records.Join(ctx, w, g.Lease)
	}))
	mux.Handle("POST "+link.HeartbeatPath, link.Handle(func(ctx context.Context, beat link.Heartbeat) (link.Lease, error) {
		deleted, err := g.Records.Renew(ctx, beat, g.Lease)
		if err == nil {
			g.fleet.update(beat.Worker)
			g.line(beat.Worker.Pool).nudge()
		}
		return link.Lease{For: g.Lease, Deleted: deleted}, err
	}))
	mux.Handle("POST "+link.LeavePath, link.Handle(func(ctx context.Context, w link.Worker) (none, error) {
		g.Log.Info("a worker leaves", "worker", w.Name)
		if err := g.Records.Reap(ctx, w.ID); err != nil {
			return none{}, err
		}
		return none{}, g.follow(ctx)
	}))
	mux.Handle("POST "+link.ClaimPath, link.Handle(func(ctx context.Context, w link.Write) (link.Grant, error) {
		return g.Records.Claim(ctx, w, g.quota)
	}))
	mux.Handle("POST "+link.ReportPath, link.Handle(func(ctx context.Context, r link.Report) (none, error) {
		return none{}, g.Records.Report(ctx, r)
	}))
	return mux
}

func (g *gateway) line(pool string) *line {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lines[pool] == nil {
		g.lines[pool] = &line{limit: g.MaxParked, patience: g.ParkTimeout}
	}
	return g.lines[pool]
}
