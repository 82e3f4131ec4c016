package server_test

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
)

// lone creates pods that have no PodGroup, called name-0 and so on.
func (r *rig) lone(name string, count, gpus int) {
	r.Helper()
	var creates errgroup.Group
	creates.SetLimit(8)
	for i := range count {
		pod := r.podOf(job{name: name, gpus: gpus}, i)
		pod.Annotations, pod.Labels[api.QueueLabel], pod.Labels[api.NodePoolLabel] = nil, r.ID+"-q", r.ID
		creates.Go(func() error {
			_, err := r.Client.CoreV1().Pods(r.ID).Create(r.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	r.Must(creates.Wait())
}

// expectAll waits until each pod of a job is as wanted.
func (r *rig) expectAll(name string, wanted func(*corev1.Pod) bool) {
	r.Helper()
	r.Eventually(func() error {
		pods, err := r.Client.CoreV1().Pods(r.ID).List(r.Context(), metav1.ListOptions{LabelSelector: "job=" + name})
		if err == nil {
			if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return !wanted(&pod) }); i >= 0 {
				return fmt.Errorf("%s is not there yet", pods.Items[i].Name)
			}
		}
		return err
	})
}

func aChangedCountRewritesFewWaitingJobs(r *rig) {
	const waiting = 120
	r.node("a")
	r.Queue("q", -1, -1, "")
	r.submit(job{name: "on-a", queue: "q", gpus: 8, on: "a"})
	r.submit(job{name: "on-b", queue: "q", gpus: 7, on: "b"})
	r.lone("big", waiting, 8)
	allot := r.startReplica()
	r.expectAll("big", func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) > 0 })
	mentions := func(text string) {
		r.ExpectText(func() string {
			groups, err := r.Dynamic.Resource(v2alpha2.Resource).Namespace(r.ID).List(r.Context(), metav1.ListOptions{})
			r.Must(err)
			return fmt.Sprint(strings.Contains(fmt.Sprint(groups.Items), text))
		}, "true")
	}
	mentions("1 node(s)")

	var seen writes
	allot.meddle.Store(new(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "/pods/big-") {
			seen.note(request)
		}
		return next.RoundTrip(request)
	}))
	r.node("b")
	r.lone("fits", 1, 1)
	r.expectAll("fits", func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	mentions("2 node(s)")
	if paths := seen.take(); len(paths) > waiting/2 {
		r.Errorf("a new node rewrote %d of %d waiting pods", len(paths), waiting)
	}
}

func churnLeavesNothingBehindAndListsNothing(r *rig) {
	for i := range 4 {
		r.node(fmt.Sprint(i))
	}
	r.Queue("q", -1, -1, "")
	allot := r.startReplica()
	const each = 120
	round := func(name string) {
		r.lone(name, each, 0)
		r.expectAll(name, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		r.Must(r.Client.CoreV1().Pods(r.ID).DeleteCollection(r.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	}
	round("warm")
	r.forgetGroups()

	var lists atomic.Int64
	allot.meddle.Store(new(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		kind := request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:]
		if request.Method == http.MethodGet && !request.URL.Query().Has("watch") && slices.Contains([]string{"pods", "nodes", "podgroups", "queues"}, kind) {
			lists.Add(1)
		}
		return next.RoundTrip(request)
	}))
	before := liveHeap()
	for i := range 3 {
		round(fmt.Sprint("round", i))
	}
	r.Eventually(func() error {
		r.forgetGroups()
		// One pod alone takes several KiB.
		if after := liveHeap(); after > before+3*each*1024 {
			return fmt.Errorf("the heap has grown from %d to %d", before, after)
		}
		return nil
	})
	if n := lists.Load(); n > 0 {
		r.Errorf("%d lists were made after the start", n)
	}
}

// forgetGroups plays the garbage collector.
func (r *rig) forgetGroups() {
	r.Must(r.Dynamic.Resource(v2alpha2.Resource).Namespace(r.ID).DeleteCollection(r.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
