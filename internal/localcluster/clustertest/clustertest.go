// Package clustertest gives tests a real Kubernetes API server.
package clustertest

import (
	"log/slog"
	"testing"
	"time"

	"allot.sh/allot/internal/localcluster"
)

// patience is long enough that only a fault, not a busy machine, uses it up.
const patience = 2 * time.Minute

// SkipIfQuick leaves a test out of `make quick`, which is `go test -short`. It is for tests that
// need Kubernetes' programs, Helm or a browser. Start calls it, so few tests have to.
func SkipIfQuick(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("not a quick test: `make test` runs it")
	}
}

// Start returns a cluster that stops with the test. The zero Options give only
// etcd and kube-apiserver. A start takes seconds, so let subtests share one.
// The test fails if the Kubernetes programs cannot be had.
func Start(t testing.TB, options localcluster.Options) *localcluster.Cluster {
	t.Helper()
	SkipIfQuick(t)
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	cluster, err := localcluster.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	return cluster
}

// Eventually calls check until it returns nil. If it never does, the test
// fails with its last error, which should say what was seen instead.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", patience, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}
