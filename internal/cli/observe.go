package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/cli/heap"
	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/inspect/replica"
	"allot.sh/allot/internal/inspect/view"
	"allot.sh/allot/internal/inspect/why"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/question/ask"
	"allot.sh/allot/internal/scheduler/setup"
	"allot.sh/allot/internal/server"
)

// observeFlags find a cluster, a namespace in it, and its scheduler's settings.
type observeFlags struct {
	command.Connection
	namespace, allotNamespace string
}

func (f *observeFlags) addFlags(cmd *cobra.Command) {
	f.AddFlags(cmd)
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "namespace of the workloads")
	cmd.Flags().StringVar(&f.allotNamespace, "allot-namespace", install.DefaultNamespace, "Allot's own namespace")
}

// observer reads a cluster as its scheduler does.
type observer struct {
	config    *rest.Config
	kube      kubernetes.Interface
	clients   func() (*kube.Clients, error) // made when first needed
	namespace string
	setup     setup.Setup
	// notes takes warnings.
	notes io.Writer
	asking
}

func (f *observeFlags) connect(ctx context.Context) (o *observer, err error) {
	o = &observer{notes: io.Discard, namespace: f.namespace, setup: setup.Setup{Names: server.DefaultNames(), Namespace: f.allotNamespace, Settings: model.DefaultSettings()}}
	if o.config, err = f.Config(); err != nil {
		return nil, err
	}
	if o.namespace == "" {
		if o.namespace, _, err = f.Loader().Namespace(); err != nil {
			return nil, err
		}
	}
	limited := rest.CopyConfig(o.config)
	limited.Timeout, limited.QPS, limited.WarningHandler = requestTimeout, -1, rest.NoWarnings{}
	if o.kube, err = kubernetes.NewForConfig(limited); err != nil {
		return nil, err
	}
	o.clients = sync.OnceValues(func() (*kube.Clients, error) { return kube.Connect(limited, slog.New(slog.DiscardHandler)) })
	if o.client, err = ask.New(o.config); err != nil {
		return nil, err
	}
	if err := o.setup.Fetch(ctx, o.kube); err != nil {
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w", o.config.Host, err)
	}
	return o, nil
}

// replica returns one whose watches are still empty.
func (o *observer) replica(ctx context.Context, log *slog.Logger) (*replica.Replica, error) {
	watches, err := kube.NewWatches(ctx, o.config, o.setup.Namespace, log)
	if err != nil {
		return nil, err
	}
	return replica.New(ctx, watches, o.setup), nil
}

// load reads the cluster once.
func (o *observer) load(ctx context.Context) (*replica.Replica, error) {
	heap.Brief()
	ctx = klog.NewContext(ctx, logr.Discard())
	replica, err := o.replica(ctx, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	lists, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	return replica, replica.Load(lists, o.namespace)
}

// loadWithKinds also learns which kinds of workload the cluster has.
func (f *observeFlags) loadWithKinds(cmd *cobra.Command) (o *observer, loaded *replica.Replica, kinds *workloads, err error) {
	if o, err = f.connect(cmd.Context()); err != nil {
		return nil, nil, nil, err
	}
	o.notes = cmd.ErrOrStderr()
	var reads errgroup.Group
	reads.Go(func() (err error) {
		loaded, err = o.load(cmd.Context())
		return err
	})
	reads.Go(func() (err error) {
		if kinds, err = f.openQuietly(cmd.Context(), o.namespace); err == nil {
			_, _ = kinds.kinds.RESTMappings(objects.PodKind.GroupKind()) // has discovery done while the lists come in
		}
		return err
	})
	return o, loaded, kinds, reads.Wait()
}

// openQuietly learns the kinds of workload, with no warning for a user who may not list Kartas. Most may not.
func (f *observeFlags) openQuietly(ctx context.Context, namespace string) (*workloads, error) {
	quiet := &cobra.Command{}
	quiet.SetContext(ctx)
	quiet.SetErr(io.Discard)
	return (&workloadFlags{Connection: f.Connection, namespace: namespace}).open(quiet)
}

// completeWorkloads offers the names of the namespace's workloads.
func (f *observeFlags) completeWorkloads(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if o, err := f.connect(cmd.Context()); err == nil && len(args) == 0 {
		if loaded, err := o.load(cmd.Context()); err == nil {
			for _, w := range view.New(loaded.State()).WorkloadsIn(func(namespace string) bool { return namespace == o.namespace }) {
				names = append(names, inert.Line(w.Name))
			}
		}
	}
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

// notFound says that nothing of a type has a name, and what may have been meant.
func notFound(kind, name string, names []string) error {
	if near := why.Near(name, names); len(near) > 0 {
		return fmt.Errorf("there is no %s %q; did you mean %s?", kind, name, strings.Join(near, " or "))
	}
	return fmt.Errorf("there is no %s %q", kind, name)
}
