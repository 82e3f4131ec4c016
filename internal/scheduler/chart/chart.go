// Package chart works out what projects, departments and node pools mean: which
// queues should exist (owner.go, queue.go), which pool a node is in (pool.go), where a group may run
// (route.go, access.go, home.go), and what a budget or policy covers (holdings.go). It sends no request.
//
// Pools go by the names that users see: the default one is "default" here, and
// empty only in what is handed to the engine.
package chart

import (
	"cmp"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	kai "allot.sh/allot/api/kai/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
)

// Objects are all that a Chart depends on. Their order does not matter.
type Objects struct {
	Projects    []*resources.Project
	Departments []*resources.Department
	Pools       []*resources.NodePool
	Queues      []*v2.Queue
	Namespaces  []*corev1.Namespace
	Topologies  []*kai.Topology
}

// Chart is the organisation at one moment. It never changes.
type Chart struct {
	Owners map[OwnerID]*Owner
	// Pools are sorted by name.
	Pools    []*Pool
	Holdings Holdings

	pools  map[string]*Pool
	queues map[string]*v2.Queue
	routes routes
}

// New draws the chart. What is wrong with one object is noted on that object, and stops no other.
func New(o Objects) *Chart {
	c := &Chart{Owners: map[OwnerID]*Owner{}, Holdings: HoldingsIn(o.Queues), pools: map[string]*Pool{}, queues: byName(o.Queues)}
	owners := c.addOwners(o)
	c.addPools(o, owners)
	c.nameQueues(owners)
	for _, owner := range owners {
		c.planQueues(owner)
	}
	assignNamespaces(owners, byName(o.Namespaces))
	c.routes = routes{projects: projectRoutes(owners), queues: c.queueRoutes(), pools: c.poolRoutes(), labelled: c.poolsByLabel()}
	return c
}

// SameAnswers reports whether DescribeGroup and Settings answer alike in both charts.
func (c *Chart) SameAnswers(other *Chart) bool { return reflect.DeepEqual(c.routes, other.routes) }

// Knows reports whether the chart was drawn with this queue, whatever its status was.
func (c *Chart) Knows(queue *v2.Queue) bool {
	known := c.queues[queue.Name]
	return known != nil && SameButStatus(known, queue)
}

// SameButStatus reports whether two versions of a custom resource differ at most in their status.
func SameButStatus(a, b metav1.Object) bool {
	outline := func(o metav1.Object) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			UID: o.GetUID(), Generation: o.GetGeneration(), DeletionTimestamp: o.GetDeletionTimestamp(), Labels: o.GetLabels(),
			Annotations: o.GetAnnotations(), Finalizers: o.GetFinalizers(), OwnerReferences: o.GetOwnerReferences(),
		}
	}
	return reflect.DeepEqual(outline(a), outline(b))
}

// PoolOf returns the pool that a Node, Queue or PodGroup is labelled with.
func PoolOf(object metav1.Object) string {
	return cmp.Or(object.GetLabels()[api.NodePoolLabel], api.DefaultNodePool)
}

// poolLabel returns what the engine and labels call a pool: nothing for the default one.
func poolLabel(pool string) string {
	if pool == api.DefaultNodePool {
		return ""
	}
	return pool
}

func byName[T metav1.Object](objects []T) map[string]T {
	named := make(map[string]T, len(objects))
	for _, object := range objects {
		named[object.GetName()] = object
	}
	return named
}

// olderFirst settles which of two objects gets what both want.
func olderFirst(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}
