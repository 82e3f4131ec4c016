// Package e2e is the rig of the tests that run Allot against a real API server.
package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/server"
)

// StartCluster returns a cluster that has Allot's resources installed, and stops with the test.
// A start takes seconds, so let subtests share one.
func StartCluster(t testing.TB, options localcluster.Options) *localcluster.Cluster {
	t.Helper()
	cluster := clustertest.Start(t, options)
	if err := install.Install(t.Context(), cluster.Config, install.DefaultNamespace); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Rig is one test's hand on a cluster. Its methods fail the test on an error.
type Rig struct {
	testing.TB
	*localcluster.Cluster
	Dynamic dynamic.Interface
	// ID names the test's namespace and its node pool, if it has a corner. In manifests and expected texts, $ stands for it.
	ID string
}

// New returns a Rig for a test that has the whole cluster.
func New(t testing.TB, cluster *localcluster.Cluster) *Rig {
	config := rest.CopyConfig(cluster.Config)
	config.WarningHandler = rest.NoWarnings{}
	return &Rig{TB: t, Cluster: cluster, Dynamic: dynamic.NewForConfigOrDie(config)}
}

// NewCorner returns a Rig for a test that shares the cluster, and makes its namespace.
func NewCorner(t testing.TB, cluster *localcluster.Cluster, id string) *Rig {
	t.Helper()
	r := New(t, cluster)
	r.ID = id
	r.AddNamespace(id)
	return r
}

// Serve runs an Allot until stop is called or the test ends. Config and Log default to the cluster's and the test's.
func (r *Rig) Serve(options server.Options) (stop func()) {
	if options.Config == nil {
		options.Config = r.Config
	}
	if options.Log == nil {
		options.Log = r.logger()
	}
	return r.Go(func(ctx context.Context) error { return server.Run(ctx, options) })
}

// Connect returns what one controller needs to run with no scheduler. Its watches run until the
// context ends, as it must by the end of the test. Make the controller, and then call [kube.Follower.Follow].
func (r *Rig) Connect(ctx context.Context, config *rest.Config) *kube.Cluster {
	r.Helper()
	clients, err := kube.Connect(config, r.logger())
	r.Must(err)
	watches, err := kube.NewWatches(ctx, config, install.DefaultNamespace, r.logger())
	r.Must(err)
	r.Go(func(context.Context) error { watches.Run(ctx); return nil })
	return kube.NewCluster(clients, watches)
}

// Go runs a task until stop is called or the test ends. Both wait for it.
func (r *Rig) Go(task func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := task(ctx); err != nil {
			r.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(stop)
	return stop
}

func (r *Rig) logger() *slog.Logger { return slog.New(slog.NewTextHandler(r.Output(), nil)) }

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Expand puts the rig's ID for each $.
func (r *Rig) Expand(text string) string {
	if r.ID == "" {
		return text
	}
	return strings.ReplaceAll(text, "$", r.ID)
}

// Eventually is [clustertest.Eventually].
func (r *Rig) Eventually(check func() error) {
	r.Helper()
	clustertest.Eventually(r, check)
}

// ExpectText waits until a text has all the parts.
func (r *Rig) ExpectText(text func() string, parts ...string) {
	r.Helper()
	r.Eventually(func() error {
		got := text()
		for _, part := range parts {
			if !strings.Contains(got, r.Expand(part)) {
				return fmt.Errorf("%q lacks %q", got, r.Expand(part))
			}
		}
		return nil
	})
}

// ExpectExactly waits until a text is the one wanted.
func (r *Rig) ExpectExactly(text func() string, want string) {
	r.Helper()
	r.Eventually(func() error {
		if got := text(); got != r.Expand(want) {
			return fmt.Errorf("got\n%s\nwant\n%s", got, r.Expand(want))
		}
		return nil
	})
}
