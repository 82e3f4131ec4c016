//go:build linux

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

const requestsOfAKind, admissionTurns = 500, 3

// BenchmarkAdmission measures the API server's CPU time for each kind of write, with Allot's admission policies and without. No scheduler runs.
func BenchmarkAdmission(b *testing.B) {
	withNodes(b, allot, 1, func(r *rig) {
		bindings := r.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
		installed, err := bindings.List(r.Context(), metav1.ListOptions{})
		r.Must(err)
		with, without := map[string][]float64{}, map[string][]float64{}
		for turn := range admissionTurns {
			r.costWrites(fmt.Sprint("with", turn), with)
			r.Must(bindings.DeleteCollection(r.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			r.costWrites(fmt.Sprint("without", turn), without)
			for _, old := range installed.Items {
				_, err := bindings.Create(r.Context(), &admission.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: old.Name}, Spec: old.Spec}, metav1.CreateOptions{})
				r.Must(err)
			}
		}
		for kind := range with {
			b.ReportMetric(1e6*median(without[kind]), kind+"-bare-µs")
			b.ReportMetric(median(with[kind])/median(without[kind]), kind+"-x-bare")
		}
	})
}

func median[N int | float64](samples []N) float64 {
	return float64(slices.Sorted(slices.Values(samples))[len(samples)/2])
}

// costWrites takes some pods and groups through their lives, and adds the seconds that each step costs the API server.
func (r *rig) costWrites(name string, costs map[string][]float64) {
	time.Sleep(3 * time.Second) // the API server reads its policies once a second
	ctx, pods, groups := r.Context(), r.watches.Kube.CoreV1().Pods(namespace), r.watches.GroupClient(namespace)
	cost := func(kind string, writeAll func()) {
		before := r.serverCPU()
		writeAll()
		costs[kind] = append(costs[kind], (r.serverCPU()-before)/requestsOfAKind)
	}
	each := func(kind string, write func(name string) error) {
		cost(kind, func() { r.inParallel(requestsOfAKind, func(i int) error { return write(podName(name, i, 0)) }) })
	}
	cost("create", func() { r.submit(job{name: name, queue: "a", copies: requestsOfAKind, pods: 1, gpus: 1}) })
	each("status", func(name string) error {
		_, err := pods.Patch(ctx, name, types.MergePatchType, []byte(`{"status":{"nominatedNodeName":"any"}}`), metav1.PatchOptions{}, "status")
		return err
	})
	each("bind", func(name string) error {
		return r.bind(name, r.nodes[0].Name, map[string]string{api.PodGroupAnnotation: name, api.RunAnnotation: "{}"})
	})
	each("evict", r.evict)
	each("group-create", func(name string) error {
		_, err := groups.Create(ctx, &v2alpha2.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v2alpha2.PodGroupSpec{Queue: "a"}}, metav1.CreateOptions{})
		return err
	})
	each("group-history", func(name string) error {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"2026-01-01T00:00:00Z"}}}`, api.LastStartAnnotation)
		_, err := groups.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (r *rig) serverCPU() float64 {
	return sum(r.serverMetrics(), "process_cpu_seconds_total", func(string) bool { return true })
}
