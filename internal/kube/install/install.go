// Package install prepares a cluster for Allot.
package install

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// DefaultNamespace is where Allot keeps its own objects unless told otherwise.
const DefaultNamespace = "allot-system"

// DefaultNames returns the scheduler names that Allot answers to unless told otherwise: its own and KAI's.
func DefaultNames() []string { return []string{"allot", "kai-scheduler"} }

const (
	// Everything that Install creates has this label and value.
	managedByLabel = "app.kubernetes.io/managed-by"
	managedByAllot = "allot"

	timeout = 2 * time.Minute
)

// Install returns once the cluster serves Allot's CRDs and has the namespace,
// the priority classes, the default queues and the access rules. Those cover the pods
// that have one of the scheduler names, which are [DefaultNames] if none is given.
//
// It updates the CRDs and rules that it created and changes nothing else that
// exists, so it only reads when all is in place. Several may run at once.
func Install(ctx context.Context, config *rest.Config, namespace string, names ...string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	config = rest.CopyConfig(config)
	config.QPS = -1 // a handful of requests, which the default limit would hold for seconds
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	crds, err := loadCRDs()
	if err != nil {
		return err
	}
	if err := installAll(ctx, client, crds); err != nil {
		return err
	}
	if err := installAll(ctx, client, defaults(namespace)); err != nil {
		return err
	}
	if len(names) == 0 {
		names = DefaultNames()
	}
	return installAccess(ctx, config, client, words(namespace, names))
}

type installable interface {
	install(ctx context.Context, client dynamic.Interface) error
}

// installAll works in parallel, which matters after a first install, when the
// API server delays each new custom object by two seconds.
func installAll[T installable](ctx context.Context, client dynamic.Interface, items []T) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, item := range items {
		group.Go(func() error { return item.install(ctx, client) })
	}
	return group.Wait()
}
