//go:build linux

package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/localcluster"
)

const (
	differentPods, unusedBudgets = 200, 7
	// Each change is made so often, and so far apart that all which follows from one is over before the next.
	changes, changeGap = 10, 6 * time.Second
)

// BenchmarkNodeChanges measures what Allot spends at rest, and on changes to nodes that let nothing start.
// The cluster is large and full, has Budgets, and no two of its waiting pods are alike.
func BenchmarkNodeChanges(b *testing.B) {
	withNodes(b, allot, largeNodes, func(r *rig) {
		for i := range unusedBudgets {
			r.addQueue(fmt.Sprint("funded-", i), 0)
			r.Apply("{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: funded-%d}, spec: {percent: 10}}", i)
		}
		r.settleWith(
			job{name: "old", queue: "a", copies: largeNodes / 10, pods: 10, gpus: 8, running: true},
			job{name: "waiting", queue: "a", copies: differentPods, pods: 1, gpus: 8, vary: makeDifferent})
		r.awaitVerdicts(differentPods)
		time.Sleep(2 * changeGap) // the start's garbage is given back

		rest, _ := r.costOf("rest", func(int) {})
		label, labelVerdicts := r.costOf("label", func(i int) {
			patch := []byte(`{"metadata":{"labels":{"unselected":"true"}}}`)
			_, err := r.Client.CoreV1().Nodes().Patch(r.Context(), r.nodes[i].Name, types.MergePatchType, patch, metav1.PatchOptions{})
			r.Must(err)
		})
		node, nodeVerdicts := r.costOf("node", func(i int) {
			r.Must(r.AddNodes(r.Context(), localcluster.Node(fmt.Sprint("too-small-", i), 4)))
		})
		r.await("waiting", 0)
		b.ReportMetric(rest.Seconds()/changeGap.Seconds(), "rest-cores")
		b.ReportMetric(1000*(label-rest).Seconds(), "label-ms")
		b.ReportMetric(1000*(node-rest).Seconds(), "node-ms")
		b.ReportMetric(labelVerdicts, "label-writes")
		b.ReportMetric(nodeVerdicts, "node-writes")
	})
}

// makeDifferent gives each pod a size of its own, and every other one a node affinity too.
func makeDifferent(i int, spec *corev1.PodSpec) {
	spec.Containers[0].Resources.Limits[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(1000+100*i), resource.DecimalSI)
	if i%2 == 1 {
		avoid := corev1.NodeSelectorRequirement{Key: localcluster.RackLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{fmt.Sprint("rack", i)}}
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{avoid}}},
		}}}
	}
}

func (r *rig) awaitVerdicts(want int) {
	r.Eventually(func() error {
		judged := 0
		for _, group := range r.watches.Groups.List() {
			judged += min(1, len(group.Status.SchedulingConditions))
		}
		if judged != want {
			return fmt.Errorf("%d of %d groups have a verdict", judged, want)
		}
		return nil
	})
	r.settle()
}

// costOf returns the means of Allot's CPU time in the gap after a change, and of its writes of groups, pods and events.
func (r *rig) costOf(name string, change func(i int)) (cpu time.Duration, writes float64) {
	told := func() float64 {
		return r.writes(`resource="podgroups"`) + r.writes(`resource="pods"`) + r.writes(`resource="events"`)
	}
	defer r.profileCPU(name)()
	writes, cpu = told(), r.cpu()
	for i := range changes {
		change(i)
		time.Sleep(changeGap)
	}
	return (r.cpu() - cpu) / changes, (told() - writes) / changes
}
