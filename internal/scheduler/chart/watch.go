package chart

import (
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/kube"
)

// Draw returns the chart of what the watches hold now.
func Draw(w *kube.Watches) *Chart {
	return New(Objects{
		Projects: w.Projects.List(), Departments: w.Departments.List(), Pools: w.Pools.List(),
		Queues: w.Queues.List(), Namespaces: w.Namespaces.List(), Topologies: w.Topologies.List(),
	})
}

// OnOutdated gives a follower handlers that call outdated whenever [Draw] might give another chart.
func OnOutdated(f *kube.Follower, outdated func()) {
	OnEdit(f, f.Projects, outdated)
	OnEdit(f, f.Departments, outdated)
	OnEdit(f, f.Pools, outdated)
	OnEdit(f, f.Queues, outdated)
	OnEdit(f, f.Topologies, outdated)
	f.Namespaces.OnChange(f, func(_, _ *corev1.Namespace) { outdated() })
}

// OnEdit calls edited for any change to a custom resource, except one of status alone.
func OnEdit[T kube.Object](f *kube.Follower, watch *kube.Watch[T], edited func()) {
	var none T
	watch.OnChange(f, func(before, after T) {
		if before == none || after == none || !SameButStatus(before, after) {
			edited()
		}
	})
}
