//go:build linux

package bench

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/localcluster"
)

var (
	churnLength = flag.Duration("churn-length", 3*time.Minute, "for how long BenchmarkChurn submits work")
	churnPods   = flag.Int("churn-pods", 2000, "how many short pods BenchmarkChurn submits")
)

const (
	churnNodes = 16
	// A node is replaced after so many pods.
	podsPerNode = 40
	// Caches fill in the first rounds, which are not judged.
	rounds, warmRounds = 10, 3
	// What may be added between the first judged rounds and the last.
	heapSlack, goroutineSlack, eventSlack = 1.05, 5, 1.5
	// The work that never ends: a Deployment, and pods that no node suits.
	servingPods, hopelessPods = 8, 20
)

var churnQueues = []string{"a", "b", "c", "d"}

// BenchmarkChurn runs short work through a cluster whose nodes come and go, with Kubernetes' own controllers. After
// each round it lets that work end, and fails unless Allot's heap, its goroutines and the cluster's objects are level.
func BenchmarkChurn(b *testing.B) {
	withCluster(b, allot, localcluster.Options{Nodes: localcluster.Racks(churnNodes), Controllers: true, Kubelet: true}, func(r *rig) {
		c := newChurn(r)
		standing := c.begin()
		var heaps, goroutines, events []int
		for round := range rounds {
			eventsBefore := r.count(eventResource)
			c.run(*churnPods * (round + 1) / rounds)
			objects := c.awaitOnly(standing)
			v := r.vitals()
			heaps, goroutines = append(heaps, v.HeapBytes), append(goroutines, v.Goroutines)
			events = append(events, r.count(eventResource)-eventsBefore)
			// A benchmark's log is cut short, and shown only at its end.
			fmt.Printf("round %d: %d pods, %d nodes replaced; heap %d KiB, %d goroutines, %d objects, %d more events\n",
				round+1, c.pods, c.replaced, v.HeapBytes>>10, v.Goroutines, objects, events[round])
			r.profileHeap(fmt.Sprint("churn-", round+1))
		}

		bound, evicted := r.counter("allot_bound_pods_total"), r.counter("allot_evicted_pods_total")
		if bound < float64(c.pods)/2 || evicted == 0 {
			b.Errorf("of %d pods, only %g were bound and %g evicted", c.pods, bound, evicted)
		}
		early, late := ends(heaps)
		if late > early*heapSlack {
			b.Errorf("the live heap grew from %.0f to %.0f bytes", early, late)
		}
		b.ReportMetric(late/(1<<20), "heap-MiB")
		b.ReportMetric(late/early, "x-early-heap")
		if early, late = ends(goroutines); late > early+goroutineSlack {
			b.Errorf("the goroutines grew from %g to %g", early, late)
		}
		b.ReportMetric(late-early, "more-goroutines")
		// The API server drops events after an hour, so they are level if they come at a level rate.
		if early, late = ends(events); late > early*eventSlack {
			b.Errorf("the events of a round grew from %g to %g", early, late)
		}
		b.ReportMetric(bound, "bound")
		b.ReportMetric(evicted, "evicted")
		b.ReportMetric(1000*r.cpu().Seconds()/float64(c.pods), "cpu-ms/pod")
	})
}

// ends returns the medians of the first three rounds that are judged, and of the last three.
func ends(samples []int) (early, late float64) {
	return median(samples[warmRounds:][:3]), median(samples[len(samples)-3:])
}

// churn submits the work, and deletes each piece a while later, whatever has become of it.
type churn struct {
	*rig
	random *rand.Rand
	// gap lies between two pods, and runTime is how long one runs, so that they ask for about all of the GPUs.
	gap, runTime   time.Duration
	pods, replaced int
	living         sync.WaitGroup
}

func newChurn(r *rig) *churn {
	const gpusPerPod = 2
	gap := *churnLength / time.Duration(*churnPods)
	return &churn{rig: r, random: rand.New(rand.NewPCG(1, 2)), gap: gap, runTime: gap * churnNodes * localcluster.GPUsPerNode / gpusPerPod}
}

// begin starts Allot and the work that never ends, and returns what the cluster then holds.
func (c *churn) begin() census {
	for _, queue := range churnQueues {
		c.addQueue(queue, 2*churnNodes)
	}
	c.Apply("{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: c}, spec: {percent: 25}}")
	c.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: serving, namespace: default, labels: {kai.scheduler/queue: d}}, spec: {
		replicas: %d, selector: {matchLabels: {job: serving}}, template: {metadata: {labels: {job: serving}}, spec: {
		schedulerName: allot, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`, servingPods)
	for i := range hopelessPods {
		pod := c.template(fmt.Sprint("hopeless-", i), churnQueues[i%len(churnQueues)])
		pod.Spec.NodeSelector = map[string]string{"absent": fmt.Sprint(i)}
		c.Must(c.createPod(pod.Labels["job"], pod))
	}
	c.dashboard = freeAddress(c.rig)
	c.startScheduler()
	c.await("serving", servingPods)
	c.Eventually(func() error {
		for _, pod := range c.watches.Pods.List() {
			if c.watches.Groups.Get(namespace, pod.Annotations[api.PodGroupAnnotation]) == nil {
				return fmt.Errorf("%s has no PodGroup", pod.Name)
			}
		}
		return nil
	})
	c.settle()
	return c.census()
}

// run returns once so many pods have been submitted in all, and deleted again.
func (c *churn) run(pods int) {
	for next := time.Now(); c.pods < pods; time.Sleep(time.Until(next)) {
		added := c.submitOne()
		c.pods, next = c.pods+added, next.Add(time.Duration(added)*c.gap)
		if c.pods/podsPerNode > c.replaced {
			c.replaceNode()
		}
	}
	c.living.Wait()
}

// submitOne returns how many pods the work has. The queues take turns at asking for most, so they reclaim from each other.
func (c *churn) submitOne() (pods int) {
	queue := churnQueues[c.pods/100%len(churnQueues)]
	if c.random.IntN(3) == 0 {
		queue = churnQueues[c.random.IntN(len(churnQueues))]
	}
	name := fmt.Sprint("short-", c.pods)
	pod, pods := c.template(name, queue), 1
	var live func() error
	switch kind := c.random.IntN(20); {
	case kind < 3:
		pods = 2 + c.random.IntN(4)
		live = func() error { return c.liveAsJob(name, pod, pods) }
	case kind < 6:
		pods = 2 + c.random.IntN(4)
		live = func() error { return c.liveAsGang(name, pod, pods) }
	case kind == 6:
		pod.Annotations[api.GPUFractionAnnotation] = "0.5"
		delete(pod.Spec.Containers[0].Resources.Limits, gpu)
		fallthrough
	default:
		live = func() error { return c.liveAsPods(name, pod, 1) }
	}
	c.living.Go(func() {
		if err := live(); err != nil {
			c.Error(err)
		}
	})
	return pods
}

// template returns a pod whose size and user few others have.
func (c *churn) template(job, queue string) corev1.PodTemplateSpec {
	limits := corev1.ResourceList{
		gpu:                   *resource.NewQuantity(1<<c.random.IntN(3), resource.DecimalSI),
		corev1.ResourceCPU:    *resource.NewMilliQuantity(1000+c.random.Int64N(8000), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity((1+c.random.Int64N(64))<<30, resource.BinarySI),
	}
	meta := metav1.ObjectMeta{
		Labels:      map[string]string{"job": job, api.QueueLabel: queue, api.UserLabel: fmt.Sprint("user-", c.random.IntN(20))},
		Annotations: map[string]string{localcluster.RunTimeAnnotation: c.runTime.String()},
	}
	if queue == "c" && c.random.IntN(2) == 0 {
		meta.Annotations[api.MinRuntimeAnnotation] = "1m"
	}
	return corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{
		SchedulerName: allot, RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Limits: limits}}},
	}}
}

func (c *churn) createPod(name string, template corev1.PodTemplateSpec) error {
	template.Name = name
	_, err := c.watches.Kube.CoreV1().Pods(namespace).Create(c.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
	return err
}

// stay is long enough for most work to wait, run and succeed.
func (c *churn) stay() { time.Sleep(2 * c.runTime) }

func (c *churn) liveAsPods(name string, pod corev1.PodTemplateSpec, pods int) error {
	for i := range pods {
		if err := c.createPod(fmt.Sprint(name, "-", i), pod); err != nil {
			return err
		}
	}
	c.stay()
	for i := range pods {
		err := c.watches.Kube.CoreV1().Pods(namespace).Delete(c.Context(), fmt.Sprint(name, "-", i), *metav1.NewDeleteOptions(0))
		if write.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (c *churn) liveAsGang(name string, pod corev1.PodTemplateSpec, pods int) error {
	groups, spec := c.watches.GroupClient(namespace), v2alpha2.PodGroupSpec{Queue: pod.Labels[api.QueueLabel], MinMember: new(int32(pods))}
	if _, err := groups.Create(c.Context(), &v2alpha2.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{}); err != nil {
		return err
	}
	pod.Annotations[api.PodGroupAnnotation] = name
	if err := c.liveAsPods(name, pod, pods); err != nil {
		return err
	}
	return groups.Delete(c.Context(), name, metav1.DeleteOptions{})
}

func (c *churn) liveAsJob(name string, pod corev1.PodTemplateSpec, pods int) error {
	jobs, size := c.watches.Kube.BatchV1().Jobs(namespace), new(int32(pods))
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pod.Labels, Annotations: map[string]string{api.BatchMinMemberAnnotation: fmt.Sprint(pods)}},
		Spec:       batchv1.JobSpec{Parallelism: size, Completions: size, Template: pod},
	}
	if _, err := jobs.Create(c.Context(), job, metav1.CreateOptions{}); err != nil {
		return err
	}
	c.stay()
	return jobs.Delete(c.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

// replaceNode adds a node with a new name and rack, and takes away the oldest with its pods. Every other one was told to drain first.
func (c *churn) replaceNode() {
	c.replaced++
	oldest, fresh := c.nodes[0].Name, localcluster.Node(fmt.Sprint("fresh-", c.replaced), localcluster.GPUsPerNode)
	fresh.Labels[localcluster.RackLabel] = fresh.Name
	c.nodes = append(c.nodes[1:], fresh)
	c.Must(c.AddNodes(c.Context(), fresh))
	core := c.watches.Kube.CoreV1()
	c.Must(core.Nodes().Delete(c.Context(), oldest, metav1.DeleteOptions{}))
	// Kubernetes' own collector of such pods waits for up to a minute.
	for _, pod := range c.watches.Pods.List() {
		if pod.Spec.NodeName == oldest {
			c.Must(write.IgnoreNotFound(core.Pods(pod.Namespace).Delete(c.Context(), pod.Name, *metav1.NewDeleteOptions(0))))
		}
	}
	if c.replaced%2 == 1 {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"replacement"}}}`, api.DrainAnnotation)
		_, err := core.Nodes().Patch(c.Context(), c.nodes[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
		c.Must(err)
	}
}

// awaitOnly waits until the cluster holds no more than it did, and returns how many objects that is.
func (c *churn) awaitOnly(standing census) (objects int) {
	groupKind := v2alpha2.Resource.GroupResource().String()
	c.Eventually(func() error {
		if pods, groups := len(c.watches.Pods.List()), len(c.watches.Groups.List()); pods > standing["pods"] || groups > standing[groupKind] {
			return fmt.Errorf("%d pods and %d PodGroups are left", pods, groups)
		}
		now, grown := c.census(), []string(nil)
		objects = 0
		for _, kind := range slices.Sorted(maps.Keys(now)) {
			if objects += now[kind]; now[kind] > standing[kind] {
				grown = append(grown, fmt.Sprintf("%s from %d to %d", kind, standing[kind], now[kind]))
			}
		}
		if grown != nil {
			time.Sleep(time.Second)
			return fmt.Errorf("these grew: %s", strings.Join(grown, ", "))
		}
		return nil
	})
	c.settle()
	return objects
}
