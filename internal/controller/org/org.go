// Package org turns projects, departments and node pools into queues, namespaces
// and labels, and tells the scheduler where each group may run. Package chart
// decides all of that; this one keeps a chart current and makes the cluster match it.
package org

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/controller/org/chart"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
)

// Changes within a delay become one write, or none.
const (
	chartDelay  = 20 * time.Millisecond
	statusDelay = 500 * time.Millisecond
)

// Options are what an Org needs.
type Options struct {
	Cluster *kube.Cluster
	// Names are the scheduler names that Allot answers to; there is at least one.
	// A project that enforces the scheduler gives its pods the first.
	Names []string
	// Namespace is Allot's own.
	Namespace string
	// BesideKAI says that a KAI scheduler works in the same cluster.
	BesideKAI bool
	// Changed is called whenever DescribeGroup or Pools might give another answer
	// for the same input. It must not block, or call the Org.
	Changed func()
}

// Org is safe for concurrent use.
type Org struct {
	Options
	client      dynamic.Interface
	projects    *kube.Watch[*resources.Project]
	departments *kube.Watch[*resources.Department]
	pools       *kube.Watch[*resources.NodePool]
	podsOn      func(node string) []*corev1.Pod
	// readOnly says that KAI's resource manager does the writing.
	readOnly bool

	// latest is the last chart drawn, and stale says that an object has changed since.
	latest  atomic.Pointer[chart.Chart]
	stale   atomic.Bool
	drawing sync.Mutex
	running atomic.Bool

	homes       homes
	enforcement atomic.Pointer[enforcement] // nil until the policies have been looked at

	chartLane, poolLane, policyLane *lane[everything]
	ownerLane                       *lane[chart.OwnerID]
	nodeLane, homeLane              *lane[string]
}

// everything is the only key of a lane that does all its work at once.
type everything struct{}

// New registers an Org with a cluster that is not yet running.
func New(ctx context.Context, options Options) (_ *Org, err error) {
	o := &Org{Options: options, homes: homes{unshown: map[string]unshownHome{}}}
	if o.client, err = dynamic.NewForConfig(o.Cluster.Config); err != nil {
		return nil, err
	}
	if o.BesideKAI {
		if o.readOnly, err = o.hasResourceManager(ctx); err != nil {
			return nil, err
		}
	}
	o.chartLane = newLane("the organisation", 1, o.markAll)
	o.poolLane = newLane("node pools", 1, o.syncPools)
	o.policyLane = newLane("admission policies", 1, o.syncPolicies)
	o.ownerLane = newLane("a project or department", workers, o.syncOwner)
	o.nodeLane = newLane("a node", workers, o.syncNode)
	o.homeLane = newLane("a PodGroup", workers, o.syncHome)
	o.latest.Store(chart.New(chart.Objects{}))
	return o, o.watch()
}

func (o *Org) hasResourceManager(ctx context.Context) (bool, error) {
	var served metav1.APIResourceList
	err := o.Cluster.Kube.Discovery().RESTClient().Get().AbsPath("/apis", resources.GroupVersion.String()).Do(ctx).Into(&served)
	if err = ignoreNotFound(err); err != nil {
		return false, fmt.Errorf("look for KAI's resource manager: %w", err)
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == "krmconfigs" }), nil
}

// Run keeps queues, namespaces and labels current until the context ends. Call
// it once the cluster has synced.
func (o *Org) Run(ctx context.Context) error {
	if o.readOnly {
		o.Cluster.Log.Warn("KAI's resource manager is installed, so projects, departments and node pools are left to it")
	}
	o.running.Store(true)
	o.chartLane.mark(everything{}, 0)
	var lanes sync.WaitGroup
	for _, run := range []runner{o.chartLane.run, o.poolLane.run, o.policyLane.run, o.ownerLane.run, o.nodeLane.run, o.homeLane.run} {
		lanes.Go(func() { run(ctx, o.client, o.Cluster.Log) })
	}
	lanes.Wait()
	return nil
}

// Pools returns the pools' settings.
func (o *Org) Pools() []model.Pool { return o.current().Settings() }

// DescribeGroup decides where a group may run. The pod is any one of its own, or nil.
func (o *Org) DescribeGroup(group *v2alpha2.PodGroup, pod *corev1.Pod, fact *model.Group) {
	o.current().DescribeGroup(group, pod, fact)
}

// CatchUp takes in a queue that the caller may have seen first. If that changes
// an answer, Changed has been called by the time it returns: so no group need
// start in a new queue before it is known who may use it.
func (o *Org) CatchUp(queue *v2.Queue) {
	if !o.current().Knows(queue) {
		o.stale.Store(true)
		o.current()
	}
}

// outdate notes that an object which the chart depends on has changed.
func (o *Org) outdate() {
	o.stale.Store(true)
	if o.running.Load() {
		o.chartLane.mark(everything{}, chartDelay)
	} else {
		o.Changed() // nothing will draw the chart to find out
	}
}

// current returns the chart, drawn again if need be.
func (o *Org) current() *chart.Chart {
	o.drawing.Lock()
	defer o.drawing.Unlock()
	if o.stale.Swap(false) {
		c := o.Cluster
		next := chart.New(chart.Objects{
			Projects: o.projects.List(), Departments: o.departments.List(), Pools: o.pools.List(),
			Queues: c.Queues.List(), Namespaces: c.Namespaces.List(), Topologies: c.Topologies.List(),
		})
		if !o.latest.Swap(next).SameAnswers(next) {
			o.Changed()
		}
	}
	return o.latest.Load()
}

// markAll has everything compared with the current chart.
func (o *Org) markAll(context.Context, writer, everything) error {
	c := o.current()
	if o.readOnly {
		return nil
	}
	for id := range c.Owners {
		o.ownerLane.mark(id, 0)
	}
	for _, node := range o.Cluster.Nodes.List() {
		o.markNode(node)
	}
	o.poolLane.mark(everything{}, 0)
	o.policyLane.mark(everything{}, 0)
	return nil
}
