// Package service starts gateways and workers from the settings that users give.
package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"allot.sh/allot/internal/kube/shutdown"
	"allot.sh/allot/internal/sandbox/gateway"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// DefaultTenant is made when a gateway first starts with no tenants of its own.
const DefaultTenant = "default"

// Gateway is a gateway's settings. Of the places, those left empty are made in Dir.
type Gateway struct {
	Dir                    string
	Records, Store         string
	Tenants, Certificates  string
	Listen, ListenWorkers  string
	TLSCertificate, TLSKey string
	Registries             []string
	Lease, ParkTimeout     time.Duration
	MaxParked              int
	// Quotas is a file, or empty for the usual ones.
	Quotas   string
	MinAwake time.Duration
}

// furnish makes the places that the settings leave open.
func (g *Gateway) furnish() error {
	if g.Lease < time.Second || g.ParkTimeout <= 0 || g.MaxParked < 0 {
		return fmt.Errorf("the lease must be at least 1s, the time to park above zero, and the number parked not below it")
	}
	if g.MinAwake < 0 {
		return fmt.Errorf("--min-awake must not be negative")
	}
	if g.Records == "" || g.Store == "" || g.Tenants == "" || g.Certificates == "" {
		if err := os.MkdirAll(g.Dir, 0o700); err != nil {
			return err
		}
	}
	g.Records, g.Store = cmp.Or(g.Records, filepath.Join(g.Dir, "records.db")), cmp.Or(g.Store, filepath.Join(g.Dir, "store"))
	if g.Certificates == "" {
		g.Certificates = filepath.Join(g.Dir, "tls", "gateway")
		if err := link.Issue(filepath.Dir(g.Certificates)); err != nil {
			return err
		}
	}
	if g.Tenants == "" {
		if g.Tenants = filepath.Join(g.Dir, "tenants"); os.Mkdir(g.Tenants, 0o700) == nil {
			return os.WriteFile(filepath.Join(g.Tenants, DefaultTenant), []byte(rand.Text()+"\n"), 0o600)
		}
	}
	return nil
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// Serve runs a gateway until the context ends, and beside it a worker unless that is nil.
func Serve(ctx context.Context, g Gateway, w *Worker, log *slog.Logger) error {
	if err := g.furnish(); err != nil {
		return err
	}
	o := gateway.Options{
		Tenants: g.Tenants, Quotas: g.Quotas, Registries: g.Registries, Lease: g.Lease, MaxParked: g.MaxParked, ParkTimeout: g.ParkTimeout,
		MinAwake: g.MinAwake, Log: log,
	}
	scheme := "http"
	if g.TLSCertificate != "" || g.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(g.TLSCertificate, g.TLSKey)
		if err != nil {
			return fmt.Errorf("cannot read the API's certificate: %w", err)
		}
		scheme, o.APITLS = "https", &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	var err error
	if o.LinkTLS, err = link.LoadTLS(g.Certificates, link.WorkerRole); err != nil {
		return err
	}
	if o.API, err = listen(ctx, g.Listen); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer o.API.Close()
	if o.Link, err = listen(ctx, g.ListenWorkers); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer o.Link.Close()
	if o.Store, err = snapshot.Open(ctx, g.Store); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer o.Store.Close()
	if o.Records, err = records.Open(ctx, g.Records); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer o.Records.Close()
	log.Info("serving sandboxes", "url", scheme+"://"+o.API.Addr().String(), "tokens", g.Tenants)
	if w == nil {
		return gateway.Run(ctx, o)
	}
	w.Dir, w.Store, w.Gateway = filepath.Join(g.Dir, "worker"), g.Store, o.Link.Addr().String()
	w.Certificates = filepath.Join(filepath.Dir(g.Certificates), "worker")
	return serveBoth(ctx, o, *w)
}

// serveBoth keeps the gateway until the worker has suspended its sandboxes.
func serveBoth(ctx context.Context, o gateway.Options, w Worker) error {
	gatewayLife, endGateway := context.WithCancel(context.WithoutCancel(ctx))
	workerLife, endWorker := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer endWorker()
		ended <- gateway.Run(gatewayLife, o)
	}()
	err := Work(workerLife, w, o.Log)
	endGateway()
	return cmp.Or(<-ended, err)
}
