package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"allot.sh/allot/internal/companion"
	"allot.sh/allot/internal/kube/shutdown"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/snapshot"
	"allot.sh/allot/internal/sandbox/worker"
)

// DrainTimeout is how long a worker that is told to stop tries to suspend its sandboxes.
const DrainTimeout = 100 * time.Second

// Worker is a worker's settings.
type Worker struct {
	Name, Pool, Dir     string
	Store, Certificates string
	// Listen is also the address that the worker gives the gateways.
	Listen, Gateway string
	// Memory is zero for three quarters of the machine's.
	Memory int64
	GPUs   []string
	Spares int
	// Kernel, a folder with an unpacked kernel package, turns microVMs on.
	Kernel string
	// Egress bounds the rules of every template. If it is nil, and not merely empty, they may open any public address.
	Egress []string
}

// Work runs a worker until the context ends.
func Work(ctx context.Context, w Worker, log *slog.Logger) error {
	if err := cmp.Or(CanWork(), sandbox.CheckName("the pool", w.Pool)); err != nil {
		return err
	}
	dir, err := filepath.Abs(w.Dir)
	if err := cmp.Or(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if locked, err := lock.TryLock(); !locked {
		return cmp.Or(err, fmt.Errorf("another worker is using %s", dir))
	}
	defer lock.Close()
	hostname, _ := os.Hostname()
	o := worker.Options{
		Name: cmp.Or(w.Name, hostname), Pool: w.Pool, Dir: filepath.Join(dir, "copies"), Gateway: w.Gateway,
		Memory: w.Memory, GPUs: w.GPUs, Spares: w.Spares, DrainTimeout: DrainTimeout, Log: log,
	}
	if w.Egress == nil {
		w.Egress = []string{egress.Public}
	}
	if o.Egress, err = egress.Parse(w.Egress); err != nil {
		return fmt.Errorf("--egress: %w", err)
	}
	if o.TLS, err = link.LoadTLS(w.Certificates, link.GatewayRole); err != nil {
		return err
	}
	if o.Listener, err = listen(ctx, w.Listen); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer o.Listener.Close()
	if o.Address = o.Listener.Addr().String(); o.Listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		return fmt.Errorf("a worker must listen on the one address at which gateways reach it, not on %s", w.Listen)
	}
	if o.Store, err = snapshot.Open(ctx, w.Store); err != nil {
		return shutdown.Excuse(ctx, err)
	}
	defer o.Store.Close()
	return workOnHost(ctx, o, filepath.Join(dir, "cells"), w.Kernel)
}

// Program finds a program beside this one, or else on the PATH.
func Program(name string) (string, error) {
	path, found := companion.Find(name)
	if !found {
		return "", fmt.Errorf("%s is neither beside allot-sandbox nor on the PATH: see docs/sandboxes.md", name)
	}
	return path, nil
}
