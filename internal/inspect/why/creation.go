package why

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/inspect/view"
	"allot.sh/allot/workloadmap"
)

// checkCreation says why a workload has fewer pods than it describes, if a cause can be found.
// It may be right to have fewer: a Job that is nearly done makes no more.
func (q *inquiry) checkCreation(ctx context.Context, live int) {
	refusals := slices.DeleteFunc(q.events(ctx, "FailedCreate", "FailedCreatePod"), func(e corev1.Event) bool {
		name := e.InvolvedObject.Name // the workload's, or that of a ReplicaSet or Job below it
		return e.InvolvedObject.Kind == q.Kind && name != q.Name || name != q.Name && !strings.HasPrefix(name, q.Name+"-") ||
			slices.ContainsFunc(q.subject.Pods, func(pod *corev1.Pod) bool { return pod.CreationTimestamp.After(lastSeen(&e).Add(patience)) })
	})
	if (live == 0 || len(refusals) > 0) && q.checkQuotas(ctx, onePod(q.subject.Description)) {
		return
	}
	switch {
	case len(refusals) == 0 && live == 0:
		q.block(ReasonPodsNotCreated, false, "Its controller has made no pods, and reports no failure. It may not be running, or may wait for something else")
	case len(refusals) == 0:
	case strings.Contains(refusals[0].Message, " quota: "):
		q.block(ReasonResourceQuota, false, "%s", refusals[0].Message)
	default:
		q.block(ReasonPodsNotCreated, false, "%s", refusals[0].Message)
	}
}

// awaitsLeader reports whether pods are missing only because they follow one that waits. Their operator may refuse them until then.
func (s *Subject) awaitsLeader() bool {
	return slices.ContainsFunc(s.Groups, func(w *view.Workload) bool {
		return w.Fact != nil && len(w.Fact.Followers) > 0 && w.Pods.Waiting > 0 && w.Pods.Placed == 0
	})
}

// onePod returns what the largest pod of a workload requests of each resource.
func onePod(d *workloadmap.Description) workloadmap.Totals {
	most := workloadmap.Totals{Pods: 1, Requests: corev1.ResourceList{}}
	for _, c := range d.Components {
		for name, sum := range c.Totals.Requests {
			if each := resource.NewMilliQuantity(sum.MilliValue()/int64(max(c.Totals.Pods, 1)), sum.Format); each.Cmp(most.Requests[name]) > 0 {
				most.Requests[name] = *each
			}
		}
	}
	return most
}

// checkQuotas reports whether a ResourceQuota has no room for some pods. One with scopes is left to the API server's own refusal.
func (q *inquiry) checkQuotas(ctx context.Context, more workloadmap.Totals) (found bool) {
	if q.Kube == nil {
		return false
	}
	quotas, err := q.Kube.CoreV1().ResourceQuotas(q.Namespace).List(ctx, metav1.ListOptions{})
	if q.cannotRead("resourcequotas", err) {
		return false
	}
	for _, quota := range quotas.Items {
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			asked := more.Requests[corev1.ResourceName(strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix))]
			if name == corev1.ResourcePods || name == "count/pods" {
				asked = *resource.NewQuantity(int64(more.Pods), resource.DecimalSI)
			}
			hard, used := quota.Spec.Hard[name], quota.Status.Used[name]
			after := used.DeepCopy()
			if after.Add(asked); asked.IsZero() || after.Cmp(hard) <= 0 {
				continue
			}
			b := q.block(ReasonResourceQuota, asked.Cmp(hard) > 0, "The ResourceQuota %s stops pods being created: it allows %s of %s, %s are used, and %s more are needed",
				quota.Name, &hard, name, &used, &asked)
			b.Resource, found = string(name), true
			b.Figures = map[string]float64{"limit": hard.AsApproximateFloat64(), "allocated": used.AsApproximateFloat64(), "requested": asked.AsApproximateFloat64()}
		}
	}
	return found
}
