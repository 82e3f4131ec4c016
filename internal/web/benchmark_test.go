//go:build unix

package web_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/cluster"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/mirror"
	"allot.sh/allot/internal/survey"
	"allot.sh/allot/internal/web"
)

// Gangs of 8 pods fill every node, and a quarter as many wait: 20,000 pods.
const largeNodes, largeGangs, largeQueues = 2000, 2500, 50

// largeViews has what each view must say of that cluster.
var largeViews = []struct{ name, route, text string }{
	{"overview", "overview", `"allocated":16000,"pending":4000`},
	{"workloads", "workloads", `"matches":2500`},
	{"explanation", "workloads/default/gang2499", `"holders":[{`},
	{"queues", "queues", `"name":"team49"`},
	{"nodes", "nodes", `"matches":2000`},
	{"node", "nodes/simulated-rack1-node1", `"pod":"gang0-7"`},
}

// BenchmarkLargeCluster takes minutes to fill a real API server.
func BenchmarkLargeCluster(b *testing.B) {
	r := &rig{Cluster: clustertest.Start(b, localcluster.Options{})}
	must(b, install.Install(b.Context(), r.Config, install.DefaultNamespace))
	r.fillLarge(b)
	b.Run("view", r.benchmarkViews)

	r.local = r.serve(b, func(l net.Listener) net.Listener { return l })
	r.bind(b) // it is scheduling
	b.Run("bind/unwatched", r.benchmarkBinds)
	ctx, stop := context.WithCancel(b.Context())
	var viewers sync.WaitGroup
	for _, view := range largeViews {
		viewers.Go(func() { follow(ctx, r.local+"/api/"+view.route) })
	}
	b.Run("bind/watched", r.benchmarkBinds)
	stop()
	viewers.Wait()
}

// benchmarkViews times the worst case, in which the cluster has changed since anyone looked.
func (r *rig) benchmarkViews(b *testing.B) {
	before := liveHeap()
	replica, err := mirror.NewReplica(b.Context(), r.Config, mirror.ReplicaOptions{Settings: engine.DefaultSettings(), Names: []string{"allot"}, Namespace: install.DefaultNamespace})
	must(b, err)
	must(b, replica.Load(b.Context(), ""))
	copyMB := float64(liveHeap()-before) / 1e6

	var looks survey.Survey
	server := httptest.NewServer(web.New(web.Options{Cluster: &looks, Address: &net.TCPAddr{IP: net.IPv6loopback}}))
	defer server.Close()
	for _, view := range largeViews {
		b.Run(view.name, func(b *testing.B) {
			began := cpuTime(b)
			for b.Loop() {
				looks.Follow(replica)
				expect(b, server.URL+"/api/"+view.route, "", view.text)
			}
			b.ReportMetric(1000*(cpuTime(b)-began).Seconds()/float64(b.N), "cpu-ms/op")
			b.ReportMetric(copyMB, "copy-MB")
		})
	}
}

func (r *rig) benchmarkBinds(b *testing.B) {
	var waits []time.Duration
	for b.Loop() {
		waits = append(waits, r.bind(b))
		time.Sleep(50 * time.Millisecond) // so that the binds span several looks
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*waits[len(waits)/2].Seconds(), "median-ms")
	b.ReportMetric(1000*waits[len(waits)*95/100].Seconds(), "p95-ms")
}

// bind creates a pod that needs no GPU, and returns how long it took to get a node.
func (r *rig) bind(b *testing.B) time.Duration {
	pods, began := r.Client.CoreV1().Pods("default"), time.Now()
	pod, err := pods.Create(b.Context(), newPod(metav1.ObjectMeta{GenerateName: "probe-"}, "", nil), metav1.CreateOptions{})
	must(b, err)
	changes, err := pods.Watch(b.Context(), metav1.SingleObject(pod.ObjectMeta))
	must(b, err)
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if pod, ok := change.Object.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
			return time.Since(began)
		}
	}
	b.Fatalf("%s was never bound", pod.Name)
	return 0
}

// follow asks for news as fast as the page would of a cluster that always changes.
func follow(ctx context.Context, address string) {
	for ctx.Err() == nil {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address+"?after=old", nil)
		if response, err := http.DefaultClient.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}

func (r *rig) fillLarge(b *testing.B) {
	nodes := localcluster.Racks(largeNodes)
	must(b, r.AddNodes(b.Context(), nodes...))
	for i := range largeQueues {
		r.queue(b, fmt.Sprint("team", i), "", 8*largeNodes/largeQueues, -1, "")
	}
	clients, err := cluster.New(r.Config, nil)
	must(b, err)
	gpu := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	creating, ctx := errgroup.WithContext(b.Context())
	creating.SetLimit(16)
	for i := range largeGangs {
		gang, node := fmt.Sprint("gang", i), ""
		if i < largeNodes {
			node = nodes[i].Name
		}
		creating.Go(func() error {
			_, err := clients.GroupClient("default").Create(ctx, &v2alpha2.PodGroup{
				ObjectMeta: metav1.ObjectMeta{Name: gang}, Spec: v2alpha2.PodGroupSpec{Queue: fmt.Sprint("team", i%largeQueues), MinMember: new(int32(8))},
			}, metav1.CreateOptions{})
			for j := 0; j < 8 && err == nil; j++ {
				meta := metav1.ObjectMeta{Name: fmt.Sprint(gang, "-", j), Annotations: map[string]string{api.PodGroupAnnotation: gang}}
				_, err = clients.Kube.CoreV1().Pods("default").Create(ctx, newPod(meta, node, gpu), metav1.CreateOptions{})
			}
			return err
		})
	}
	must(b, creating.Wait())
}

func newPod(meta metav1.ObjectMeta, node string, limits corev1.ResourceList) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		SchedulerName: "allot", NodeName: node,
		Containers: []corev1.Container{{Name: "main", Image: "train", Resources: corev1.ResourceRequirements{Limits: limits}}},
	}}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
