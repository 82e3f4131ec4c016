// Package grouper puts each of Allot's pods in a PodGroup.
package grouper

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/workqueue"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/cluster"
)

const (
	workers         = 8
	writesPerSecond = 500
	// loneDelay lets a lone pod be bound before its group is written.
	loneDelay = 200 * time.Millisecond
	maxOwners = 16
)

// Options are what a Grouper needs.
type Options struct {
	Cluster *cluster.Cluster
	// Ours reports whether Allot schedules a pod.
	Ours func(*corev1.Pod) bool
	// Warn tells a pod's owner why the pod has no group.
	Warn func(pod *corev1.Pod, message string)
}

// Grouper writes PodGroups and joins pods to them.
type Grouper struct {
	Options
	client dynamic.Interface
	kinds  meta.ResettableRESTMapper
	budget *rate.Limiter
	queue  workqueue.TypedRateLimitingInterface[string]
}

// New registers a grouper with the cluster's watches. Call it before they run.
func New(options Options) (*Grouper, error) {
	client, err := dynamic.NewForConfig(options.Cluster.Config)
	if err != nil {
		return nil, err
	}
	g := &Grouper{
		Options: options, client: client,
		kinds:  restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(options.Cluster.Kube.Discovery())),
		budget: rate.NewLimiter(writesPerSecond, writesPerSecond),
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]()),
	}
	g.Cluster.Pods.OnChange(func(before, pod *corev1.Pod) {
		if before != nil || pod == nil {
			return
		}
		var delay time.Duration
		if _, lone := GroupOf(pod); lone {
			delay = loneDelay
		}
		g.queue.AddAfter(pod.Namespace+"/"+pod.Name, delay)
	})
	return g, nil
}

// Run groups pods until the context ends. Call it once the cluster has synced.
func (g *Grouper) Run(ctx context.Context) error {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for g.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	g.queue.ShutDown()
	running.Wait()
	return nil
}

func (g *Grouper) next(ctx context.Context) bool {
	key, stopped := g.queue.Get()
	if stopped {
		return false
	}
	defer g.queue.Done(key)
	if pod := g.Cluster.Pods.ByKey(key); pod != nil && g.Ours(pod) && !skipped(pod) {
		if err := g.group(ctx, pod); err != nil && ctx.Err() == nil {
			g.Warn(pod, err.Error())
			g.queue.AddRateLimited(key)
			return true
		}
	}
	g.queue.Forget(key)
	return true
}

func (g *Grouper) group(ctx context.Context, pod *corev1.Pod) error {
	name, lone := GroupOf(pod)
	if !lone && name != "" && len(pod.OwnerReferences) == 0 {
		return nil
	}
	var chain []owner
	top := owner{pod, podKind}
	for len(top.GetOwnerReferences()) > 0 && len(chain) < maxOwners {
		above, err := g.read(ctx, pod.Namespace, top.GetOwnerReferences()[0])
		if apierrors.IsForbidden(err) {
			break
		}
		if err != nil || skipped(above) {
			return err
		}
		top, chain = above, append(chain, above)
	}
	if chain == nil {
		chain = []owner{top}
	}
	group := newGroup(groupName(top), top, lineage{chain, top, pod}, api.PriorityClassTrain,
		func(class string) bool { return g.Cluster.Classes.Get("", class) != nil })
	if err := g.writeGroup(ctx, group); err != nil {
		return err
	}
	return g.join(ctx, pod, group.Name, "")
}

func (g *Grouper) read(ctx context.Context, namespace string, ref metav1.OwnerReference) (owner, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	mapping, err := g.kinds.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		g.kinds.Reset()
		return owner{}, fmt.Errorf("read the owner %s %s: %w", ref.Kind, ref.Name, err)
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	object, err := g.client.Resource(mapping.Resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	return owner{object, kind}, err
}
