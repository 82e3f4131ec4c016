package org

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	kai "allot.sh/allot/api/kai/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/controller/org/chart"
	"allot.sh/allot/internal/kube"
)

// watch arranges for each change to outdate the chart, or to mark the little that it touches.
func (o *Org) watch() error {
	c := o.Cluster
	client, err := c.CustomClient(resources.GroupVersion, resources.AddToScheme)
	if err != nil {
		return err
	}
	o.projects = kube.NewWatch(c, client, resources.Projects.Resource, "", &resources.Project{}, nil)
	o.departments = kube.NewWatch(c, client, resources.Departments.Resource, "", &resources.Department{}, nil)
	o.pools = kube.NewWatch(c, client, resources.NodePools.Resource, "", &resources.NodePool{}, nil)

	follow(o, o.projects, func(p *resources.Project) { o.markStatus(chart.OwnerID{Kind: chart.Project, Name: p.Name}) })
	follow(o, o.departments, func(d *resources.Department) { o.markStatus(chart.OwnerID{Kind: chart.Department, Name: d.Name}) })
	follow(o, o.pools, func(*resources.NodePool) { o.poolLane.mark(everything{}, statusDelay) })
	follow(o, c.Topologies, func(*kai.Topology) {})
	follow(o, c.Queues, func(queue *v2.Queue) {
		if id, owned := chart.OwnerOf(queue); owned {
			o.markStatus(id)
		}
	})
	c.Namespaces.OnChange(func(_, _ *corev1.Namespace) { o.outdate() })
	if o.readOnly {
		return nil
	}

	c.Nodes.OnChange(func(before, after *corev1.Node) {
		if before != nil && after != nil && maps.Equal(before.Labels, after.Labels) &&
			before.Spec.Unschedulable == after.Spec.Unschedulable && nodePhase(before) == nodePhase(after) {
			return
		}
		if after != nil {
			o.markNode(after)
		}
		if len(o.latest.Load().Pools) > 0 {
			o.poolLane.mark(everything{}, statusDelay)
		}
	})
	o.podsOn = c.Pods.Index("pinned node", func(pod *corev1.Pod) []string {
		if o.pins(pod) {
			return []string{pod.Spec.NodeName}
		}
		return nil
	})
	c.Pods.OnChange(func(before, after *corev1.Pod) {
		if before != nil && o.pins(before) && (after == nil || !o.pins(after)) {
			if node := c.Nodes.Get("", before.Spec.NodeName); node != nil && node.Spec.Unschedulable {
				o.markNode(node)
			}
		}
	})
	return nil
}

// follow outdates the chart on any change to a custom resource, except one of status alone.
func follow[T kube.Object](o *Org, watch *kube.Watch[T], statusChanged func(T)) {
	var none T
	watch.OnChange(func(before, after T) {
		if before == none || after == none || !chart.SameButStatus(before, after) {
			o.outdate()
		} else if !o.readOnly {
			statusChanged(after)
		}
	})
}

func (o *Org) markStatus(id chart.OwnerID) { o.ownerLane.mark(id, statusDelay) }
