// Package sandboxtest gives tests a real gateway, and workers whose runtime is a stand-in.
package sandboxtest

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/gateway"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// Rig is a gateway with the tenants ada and bob. Its own methods act as ada.
type Rig struct {
	*testing.T
	Options
	Ada, Bob client.Client
	// Dir has tls/worker, and Link is where workers call.
	Dir, Link string
	DB        *records.DB
	Snapshots *snapshot.Store
	// StopGateway stops the gateway, which StartGateway starts again at the same addresses.
	StopGateway func()
}

// Options are those in which a test departs from the usual.
type Options struct {
	Store, Records     string
	Registries         []string
	Lease, ParkTimeout time.Duration
	MaxParked          int
	// MinAwake is an hour unless it is set, so that no sandbox is displaced.
	MinAwake time.Duration
}

// Start returns a rig that stops with the test.
func Start(t *testing.T, o Options) *Rig {
	r := &Rig{T: t, Options: o, Link: "127.0.0.1:0"}
	dir, err := os.MkdirTemp("/tmp", "sb") //nolint:usetesting // a worker's path must be short
	r.Must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r.Dir, r.Store, r.Records = dir, cmp.Or(o.Store, filepath.Join(dir, "store")), cmp.Or(o.Records, filepath.Join(dir, "records.db"))
	r.Ada = client.Client{URL: "http://127.0.0.1:0", Token: "the-token-of-ada"}
	r.Bob.Token = "the-token-of-bob"
	r.Must(cmp.Or(link.Issue(filepath.Join(dir, "tls")), os.Mkdir(filepath.Join(dir, "tenants"), 0o700),
		os.WriteFile(filepath.Join(dir, "tenants", "ada"), []byte(r.Ada.Token), 0o600),
		os.WriteFile(filepath.Join(dir, "tenants", "bob"), []byte(r.Bob.Token), 0o600)))
	r.SetQuotas("")
	r.Snapshots, err = snapshot.Open(t.Context(), r.Store)
	r.Must(err)
	t.Cleanup(r.Snapshots.Close)
	r.connect()
	return r
}

func (r *Rig) connect() {
	var err error
	r.DB, err = records.Open(r.Context(), r.Records)
	r.Must(err)
	r.Cleanup(r.DB.Close)
	r.StartGateway()
	r.Cleanup(func() { r.StopGateway() })
}

// SetQuotas replaces the file of quotas, which the gateways read within a second.
func (r *Rig) SetQuotas(text string) {
	path := filepath.Join(r.Dir, "quotas.yaml")
	r.Must(cmp.Or(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
}

// Twin returns a second gateway with the same records and store.
func (r *Rig) Twin() *Rig {
	twin := *r
	twin.Link, twin.Ada.URL = "127.0.0.1:0", "http://127.0.0.1:0"
	twin.connect()
	return &twin
}

// In returns the rig for a subtest.
func (r *Rig) In(t *testing.T) *Rig {
	sub := *r
	sub.T = t
	return &sub
}

func (r *Rig) listen(address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(r.Context(), "tcp", address)
	r.Must(err)
	return listener
}

func (r *Rig) log() *slog.Logger { return slog.New(slog.NewTextHandler(r.Output(), nil)) }

// background runs a function until stop is called, which waits for it.
func (r *Rig) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			r.Error(err)
		}
	})
	return func() { cancel(); running.Wait() }
}

// StartGateway starts the gateway.
func (r *Rig) StartGateway() {
	config, err := link.LoadTLS(filepath.Join(r.Dir, "tls", "gateway"), link.WorkerRole)
	r.Must(err)
	o := gateway.Options{
		API: r.listen(strings.TrimPrefix(r.Ada.URL, "http://")), Link: r.listen(r.Link), LinkTLS: config,
		Records: r.DB, Store: r.Snapshots, Tenants: filepath.Join(r.Dir, "tenants"), Registries: r.Registries, Log: r.log(),
		Lease: cmp.Or(r.Lease, time.Minute), MaxParked: cmp.Or(r.MaxParked, 100), ParkTimeout: cmp.Or(r.ParkTimeout, Patience),
		Quotas: filepath.Join(r.Dir, "quotas.yaml"), MinAwake: cmp.Or(r.MinAwake, time.Hour),
	}
	r.Link, r.Ada.URL = o.Link.Addr().String(), "http://"+o.API.Addr().String()
	r.Bob.URL = r.Ada.URL
	r.StopGateway = r.background(func(ctx context.Context) error {
		defer o.API.Close()
		defer o.Link.Close()
		return gateway.Run(ctx, o)
	})
}

// Patience is long enough that only a fault, not a busy machine, uses it up.
const Patience = 2 * time.Minute

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Refused ends the test unless the error has a code and some words.
func (r *Rig) Refused(err error, code fault.Code, words string) {
	r.Helper()
	if fault.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		r.Fatalf("got [%s] %v, want [%s] with %q", fault.CodeOf(err), err, code, words)
	}
}

// Until waits for a condition.
func (r *Rig) Until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting until %s", what)
		}
	}
}

// Create creates sandboxes from a template.
func (r *Rig) Create(template string, names ...string) {
	r.Helper()
	for _, name := range names {
		_, err := r.Ada.Create(r.Context(), sandbox.Creation{Name: name, Template: template})
		r.Must(err)
	}
}

// Get returns a sandbox.
func (r *Rig) Get(name string) sandbox.Sandbox {
	r.Helper()
	s, err := r.Ada.Sandbox(r.Context(), name)
	r.Must(err)
	return s
}

// Await waits until a sandbox is in a state.
func (r *Rig) Await(name string, state sandbox.State) {
	r.Helper()
	r.Until(name+" is "+string(state), func() bool { return r.Get(name).State == state })
}

// Suspend steps a sandbox down, and checks that it has.
func (r *Rig) Suspend(name string, to sandbox.State) {
	r.Helper()
	if s, err := r.Ada.Suspend(r.Context(), name, to); err != nil || s.State != to {
		r.Fatalf("%s is %s, want %s: %v", name, s.State, to, err)
	}
}

// Try sends a request to a sandbox.
func (r *Rig) Try(name, path string) (string, error) {
	var answer strings.Builder
	err := r.Ada.Request(r.Context(), name, http.MethodGet, path, nil, &answer)
	return answer.String(), err
}

// Expect sends a request to a sandbox, and checks the answer.
func (r *Rig) Expect(name, path, want string) {
	r.Helper()
	if got, err := r.Try(name, path); err != nil || got != want {
		r.Fatalf("%s%s gives %q, want %q: %v", name, path, got, want, err)
	}
}

// Lost checks that the next call into a sandbox fails with the cause of a loss.
func (r *Rig) Lost(name, cause string) {
	r.Helper()
	_, err := r.Try(name, "/count")
	r.Refused(err, fault.Lost, cause)
}

// NoFiles is the root of a template that the stand-in runs.
func NoFiles(w io.Writer) error {
	_, err := io.WriteString(w, "the stand-in reads no files")
	return err
}
