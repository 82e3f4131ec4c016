// Package kube holds the clients and watches that Allot's controllers share.
package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	allot "allot.sh/allot/api/allot/v1alpha1"
	kai "allot.sh/allot/api/kai/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

// Cluster is one connection to an API server. Its clients have no rate limit:
// each controller keeps a budget of its own, so that none can hold up another.
type Cluster struct {
	Config *rest.Config
	Kube   kubernetes.Interface
	Log    *slog.Logger

	// Pods leaves out those that have failed, and most fields that scheduling does not read.
	Pods       *Watch[*corev1.Pod]
	Nodes      *Watch[*corev1.Node]
	Namespaces *Watch[*corev1.Namespace]
	Classes    *Watch[*schedulingv1.PriorityClass]
	Budgets    *Watch[*allot.Budget]
	Queues     *Watch[*v2.Queue]
	Groups     *Watch[*v2alpha2.PodGroup]
	Topologies *Watch[*kai.Topology]

	DisruptionBudgets *Watch[*policyv1.PodDisruptionBudget]

	queues, groups, budgets rest.Interface
	informers               []cache.SharedIndexInformer
	synced                  []cache.InformerSynced
	loaders                 []loader
	refused                 chan error
	sharing
}

const notFailed = "status.phase!=Failed"

// parameters encodes the options of requests for custom resources.
var parameters = func() runtime.ParameterCodec {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, v2.GroupVersion)
	metav1.AddToGroupVersion(scheme, v2alpha2.GroupVersion)
	metav1.AddToGroupVersion(scheme, allot.GroupVersion)
	return runtime.NewParameterCodec(scheme)
}()

// New prepares the watches. Nothing is read until [Cluster.Run].
func New(config *rest.Config, log *slog.Logger) (*Cluster, error) {
	return connect(config, log, sharing{})
}

func connect(config *rest.Config, log *slog.Logger, s sharing) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent = -1, "allot"
	config.WarningHandler = rest.NoWarnings{}
	c := &Cluster{Config: config, Log: log, refused: make(chan error, 1), sharing: s}
	c.making = map[string]lentWatch{}

	binary := rest.CopyConfig(config)
	binary.ContentType = runtime.ContentTypeProtobuf
	var err error
	if c.Kube, err = kubernetes.NewForConfig(binary); err != nil {
		return nil, err
	}
	if c.queues, err = c.CustomClient(v2.GroupVersion, v2.AddToScheme); err != nil {
		return nil, err
	}
	if c.groups, err = c.CustomClient(v2alpha2.GroupVersion, v2alpha2.AddToScheme); err != nil {
		return nil, err
	}
	if c.budgets, err = c.CustomClient(allot.GroupVersion, allot.AddToScheme); err != nil {
		return nil, err
	}
	topologies, err := c.CustomClient(kai.GroupVersion, kai.AddToScheme)
	if err != nil {
		return nil, err
	}

	core := c.Kube.CoreV1().RESTClient()
	c.Pods = NewWatch(c, core, "pods", notFailed, &corev1.Pod{}, trimPod)
	c.Pods.stream = c.streamPods
	c.Nodes = NewWatch(c, core, "nodes", "", &corev1.Node{}, trimNode)
	c.Namespaces = NewWatch(c, core, "namespaces", "", &corev1.Namespace{}, nil)
	c.Classes = NewWatch(c, c.Kube.SchedulingV1().RESTClient(), "priorityclasses", "", &schedulingv1.PriorityClass{}, nil)
	c.Budgets = NewWatch(c, c.budgets, allot.Resource.Resource, "", &allot.Budget{}, nil)
	c.DisruptionBudgets = NewWatch(c, c.Kube.PolicyV1().RESTClient(), "poddisruptionbudgets", "", &policyv1.PodDisruptionBudget{}, nil)
	c.Queues = NewWatch(c, c.queues, v2.Resource.Resource, "", &v2.Queue{}, nil)
	c.Groups = NewWatch(c, c.groups, v2alpha2.Resource.Resource, "", &v2alpha2.PodGroup{}, trimGroup)
	c.Topologies = NewWatch(c, topologies, kai.Resource.Resource, "", &kai.Topology{}, nil)
	c.lent, c.making = c.making, nil
	return c, nil
}

// CustomClient returns a client for the custom resources of one API version.
func (c *Cluster) CustomClient(version schema.GroupVersion, addToScheme func(*runtime.Scheme) error) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := addToScheme(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.Config)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// QueueClient returns a client for Queues.
func (c *Cluster) QueueClient() *gentype.Client[*v2.Queue] {
	return gentype.NewClient(v2.Resource.Resource, c.queues, parameters, "", func() *v2.Queue { return &v2.Queue{} })
}

// BudgetClient returns a client for Budgets.
func (c *Cluster) BudgetClient() *gentype.Client[*allot.Budget] {
	return gentype.NewClient(allot.Resource.Resource, c.budgets, parameters, "", func() *allot.Budget { return &allot.Budget{} })
}

// GroupClient returns a client for the PodGroups of a namespace.
func (c *Cluster) GroupClient(namespace string) *gentype.Client[*v2alpha2.PodGroup] {
	return gentype.NewClient(v2alpha2.Resource.Resource, c.groups, parameters, namespace,
		func() *v2alpha2.PodGroup { return &v2alpha2.PodGroup{} })
}

// Run keeps the watches current until the context ends.
func (c *Cluster) Run(ctx context.Context) {
	for _, attach := range slices.Concat(c.indexes, c.handlers) {
		attach(ctx)
	}
	var running sync.WaitGroup
	for _, informer := range c.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// Sync returns once every handler has been through every object that existed at
// the start. It fails at once if the API server will not serve one of the kinds.
func (c *Cluster) Sync(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		if c.hasSynced() {
			return true, nil
		}
		select {
		case err := <-c.refused:
			return false, err
		default:
			return false, nil
		}
	})
}

func (c *Cluster) hasSynced() bool {
	return !slices.ContainsFunc(c.synced, func(synced cache.InformerSynced) bool { return !synced() })
}

func (c *Cluster) watchFailed(ctx context.Context, resource string, err error) {
	switch starting := !c.hasSynced(); {
	case ctx.Err() != nil || errors.Is(err, io.EOF) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		return
	case starting && apierrors.IsNotFound(err):
		err = notServed(resource)
	case starting && (apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)):
		err = fmt.Errorf("cannot watch %s: %w", resource, err)
	default:
		c.Log.Warn("watch failed; retrying", "resource", resource, "error", err)
		return
	}
	select {
	case c.refused <- err:
	default: // one is enough
	}
}

func notServed(resource string) error {
	return fmt.Errorf("the cluster does not serve %s; `allot serve --install` adds Allot's resources", resource)
}
