package doctor

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/scheduler/setup"
)

const requestTimeout = 30 * time.Second

// The chart's objects have fixed names. The scheduler's Deployment, Lease and service account share one.
const (
	schedulerName = "allot"
	agentName     = "allot-agent"
	mpsName       = "allot-mps"
	historyName   = "allot-history"
)

// ownKind is one that nothing but Allot installs.
var ownKind = schema.GroupVersionResource{Group: "allot.sh", Version: "v1alpha1", Resource: "queuepolicies"}

// read is an object that may not exist, or why that is not known.
type read[T any] struct {
	object *T
	err    error
}

func found[T any](object *T, err error) read[T] {
	switch {
	case err == nil:
		return read[T]{object: object}
	case apierrors.IsNotFound(err):
		return read[T]{}
	}
	return read[T]{err: err}
}

func (r read[T]) absent() bool { return r.object == nil && r.err == nil }

// cluster is what several checks need. It does not change once it is read.
type cluster struct {
	config    *rest.Config
	kube      kubernetes.Interface
	dynamic   dynamic.Interface
	namespace string

	version    *version.Info
	hasOwnKind bool
	// names are those that Allot answers to.
	names      []string
	deployment read[appsv1.Deployment]
	agent      read[appsv1.DaemonSet]
	lease      read[coordinationv1.Lease]
	operator   read[clusterPolicy]
	nodes      []*corev1.Node
	nodesErr   error
}

func readCluster(ctx context.Context, config *rest.Config, namespace string) (c *cluster, err error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS, config.WarningHandler = requestTimeout, -1, rest.NoWarnings{}
	c = &cluster{config: config, namespace: namespace}
	if c.kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	// Discovery is open to every user, so whether Allot is there is known without any rights.
	if c.hasOwnKind, err = c.serves(ctx, ownKind); err != nil {
		return nil, err
	}
	if c.version, err = c.kube.Discovery().ServerVersion(); err != nil {
		return nil, err
	}

	flags, get := setup.Setup{Names: install.DefaultNames(), Namespace: namespace}, metav1.GetOptions{}
	var reads sync.WaitGroup
	reads.Go(func() { _ = flags.Fetch(ctx, c.kube) }) // or else the defaults stand
	reads.Go(func() { c.deployment = found(c.kube.AppsV1().Deployments(namespace).Get(ctx, schedulerName, get)) })
	reads.Go(func() { c.agent = found(c.kube.AppsV1().DaemonSets(namespace).Get(ctx, agentName, get)) })
	reads.Go(func() { c.lease = found(c.kube.CoordinationV1().Leases(namespace).Get(ctx, schedulerName, get)) })
	reads.Go(func() { c.operator = c.readOperator(ctx) })
	reads.Go(func() {
		c.nodesErr = each(ctx, c.kube.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
			kept := *node
			kept.ManagedFields, kept.Status.Images = nil, nil
			c.nodes = append(c.nodes, &kept)
		})
	})
	reads.Wait()
	c.names = flags.Names
	return c, nil
}

// installed is false after `helm uninstall`, which leaves the CRDs and a lease that nobody renews.
func (c *cluster) installed() bool {
	removed := c.deployment.absent() && c.lease.object != nil && !isHeld(c.lease.object)
	return c.deployment.object != nil || c.hasOwnKind && !removed
}

// forFractions is the status of a fault that only fractions meet.
func (c *cluster) forFractions() Status {
	if c.agent.object != nil {
		return Broken
	}
	return Warning
}

func (c *cluster) serves(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	return kube.Serves(ctx, c.kube.Discovery().RESTClient(), resource)
}

func namesOf(nodes []*corev1.Node, matches func(*corev1.Node) bool) (names []string) {
	for _, node := range nodes {
		if matches(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

// each visits a list page by page, so that a large one is never held.
func each[L, T runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), o metav1.ListOptions, visit func(T)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return list(ctx, o) })
	return pages.EachListItem(ctx, o, func(item runtime.Object) error {
		object, ok := item.(T)
		if !ok {
			return errors.New("the list has an item of another kind")
		}
		visit(object)
		return nil
	})
}

// listAs reads the objects of a custom resource.
func listAs[T any](ctx context.Context, c *cluster, resource schema.GroupVersionResource) ([]*T, error) {
	list, err := c.dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	objects := make([]*T, len(list.Items))
	for i, item := range list.Items {
		objects[i] = new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
