package inventory_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/server"
)

func TestOnACluster(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{Controllers: true, FeatureGates: "DRAExtendedResource=true"})
	if err := install.Install(t.Context(), cluster.Config, install.DefaultNamespace); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name string
		run  func(*rig)
	}{
		{"shared-claim", sharedClaimIsCountedOnce},
		{"failures", failuresLeakNoDevices},
		{"charges", claimsCountAgainstLimits},
		{"reclaim", claimedDevicesAreReclaimed},
		{"invalid", invalidRequestsChangeNothingForOthers},
		{"no-dra", clusterWithoutClaimsIsServed},
		{"configmap", missingConfigMapEvictsNothing},
		{"static", staticVolumesDecideTheNodes},
		{"provisioned", volumesAreProvisionedBeforeTheBind},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newRig(t, cluster, test.name)) })
	}
}

// rig is one test's namespace, node pool and Allot, all of one name, for which $ stands in its texts.
// No kubelet runs, so an evicted pod stays until the test removes it.
type rig struct {
	*testing.T
	*localcluster.Cluster
	dynamic dynamic.Interface
	name    string
	stop    func()
	// fault, if set, gives the status code with which a request of Allot's fails, or 0.
	fault atomic.Pointer[func(*http.Request) int]
}

func newRig(t *testing.T, cluster *localcluster.Cluster, name string) *rig {
	r := &rig{T: t, Cluster: cluster, dynamic: dynamic.NewForConfigOrDie(cluster.Config), name: name}
	r.apply("apiVersion: v1, kind: Namespace, metadata: {name: $}")
	r.apply("apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $}")
	return r
}

type transport struct {
	*rig
	next http.RoundTripper
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if fault := t.fault.Load(); fault != nil {
		if code := (*fault)(request); code != 0 {
			response := httptest.NewRecorder()
			http.Error(response, "injected fault", code)
			return response.Result(), nil
		}
	}
	return t.next.RoundTrip(request)
}

func (r *rig) start() {
	config := rest.CopyConfig(r.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{r, next} })
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() {
		log := slog.New(slog.NewTextHandler(r.Output(), nil))
		if err := server.Run(ctx, server.Options{Config: config, Log: log, Names: []string{r.name}}); err != nil {
			r.Error(err)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	r.Cleanup(r.stop)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "$", r.name) }

// apply creates or changes an object, given as the fields of its manifest.
func (r *rig) apply(fields string, args ...any) {
	r.Helper()
	object := &unstructured.Unstructured{}
	r.must(yaml.Unmarshal([]byte("{"+r.expand(fmt.Sprintf(fields, args...))+"}"), object))
	kind, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := r.dynamic.Resource(kind).Namespace(object.GetNamespace()).
		Apply(r.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	r.must(err)
}

// node adds the node $-name, with GPUs from a device plugin.
func (r *rig) node(name string, gpus int) {
	r.Helper()
	node := localcluster.Node(r.name+"-"+name, gpus)
	node.Labels[api.NodePoolLabel] = r.name
	r.must(r.AddNodes(r.Context(), node))
}

// queue adds the queue $-name.
func (r *rig) queue(name string, quota, limit int) {
	r.Helper()
	r.apply(`apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: $-%s, labels: {kai.scheduler/node-pool: $}}, spec: {
		resources: {gpu: {quota: %d, limit: %d, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}`, name, quota, limit)
}

// gang adds a PodGroup and a pod for each spec, called name0, name1 and so on.
func (r *rig) gang(name, queue string, specs ...string) {
	r.Helper()
	r.apply(`apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: %s, namespace: $, labels: {kai.scheduler/node-pool: $}},
		spec: {queue: $-%s, minMember: %d}`, name, queue, len(specs))
	for i, spec := range specs {
		if !strings.Contains(spec, "containers:") {
			spec = "containers: [{name: main, image: none}], " + spec
		}
		r.apply(`apiVersion: v1, kind: Pod, metadata: {name: %s%d, namespace: $, annotations: {pod-group-name: %[1]s}},
			spec: {schedulerName: $, terminationGracePeriodSeconds: 600, %[3]s}`, name, i, spec)
	}
}

// lone adds a pod that is a job by itself.
func (r *rig) lone(name, queue, annotations, spec string) {
	r.Helper()
	r.apply(`apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: $, labels: {kai.scheduler/queue: $-%s, kai.scheduler/node-pool: $}, annotations: {%s}},
		spec: {schedulerName: $, terminationGracePeriodSeconds: 600, %s}`, name, queue, annotations, spec)
}

func askingOne(resource string) string {
	return fmt.Sprintf("containers: [{name: main, image: none, resources: {limits: {%s: 1}}}]", resource)
}

func (r *rig) remove(pods ...string) {
	r.Helper()
	for _, name := range pods {
		r.must(r.Client.CoreV1().Pods(r.name).Delete(r.Context(), name, *metav1.NewDeleteOptions(0)))
	}
}

func (r *rig) pods() []corev1.Pod {
	r.Helper()
	pods, err := r.Client.CoreV1().Pods(r.name).List(r.Context(), metav1.ListOptions{})
	r.must(err)
	return pods.Items
}

func (r *rig) pod(name string) corev1.Pod {
	r.Helper()
	pod, err := r.Client.CoreV1().Pods(r.name).Get(r.Context(), name, metav1.GetOptions{})
	r.must(err)
	return *pod
}

func (r *rig) await(want string, matches func(got, want string) bool, read func() string) {
	r.Helper()
	clustertest.Eventually(r, func() error {
		if got := read(); !matches(got, r.expand(want)) {
			return fmt.Errorf("got %q, want %q", got, r.expand(want))
		}
		return nil
	})
}

func equal(a, b string) bool { return a == b }

// expect waits for the pods to be as listed: "name" if it waits, "name@node" if it is bound, and "name!" if it is terminating.
func (r *rig) expect(want string) {
	r.Helper()
	r.await(want, equal, func() string {
		var states []string
		for _, pod := range r.pods() {
			state := pod.Name + strings.Replace(pod.Spec.NodeName, r.name+"-", "@", 1)
			if pod.DeletionTimestamp != nil {
				state = pod.Name + "!"
			}
			states = append(states, state)
		}
		return strings.Join(states, " ")
	})
}

// expectCounts waits for so many pods to be waiting, bound and terminating.
func (r *rig) expectCounts(want string) {
	r.Helper()
	r.await(want, equal, func() string {
		var waiting, bound, terminating int
		for _, pod := range r.pods() {
			switch {
			case pod.DeletionTimestamp != nil:
				terminating++
			case pod.Spec.NodeName != "":
				bound++
			default:
				waiting++
			}
		}
		return fmt.Sprintf("%d waiting, %d bound, %d terminating", waiting, bound, terminating)
	})
}

func (r *rig) expectReason(pod, part string) {
	r.Helper()
	r.await(part, strings.Contains, func() string { return fmt.Sprint(r.pod(pod).Status.Conditions) })
}

func (r *rig) expectEvent(part string) {
	r.Helper()
	r.await(part, strings.Contains, func() string {
		events, err := r.Client.CoreV1().Events(r.name).List(r.Context(), metav1.ListOptions{})
		r.must(err)
		var lines []string
		for _, e := range events.Items {
			lines = append(lines, e.InvolvedObject.Name+" "+e.Reason+": "+e.Message)
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	})
}

// expectAllocated waits for all that the queue $-team shows as allocated.
func (r *rig) expectAllocated(want string) {
	r.Helper()
	r.await("map["+want+"]", equal, func() string {
		object, err := r.dynamic.Resource(v2.Resource).Get(r.Context(), r.name+"-team", metav1.GetOptions{})
		r.must(err)
		got, _, _ := unstructured.NestedStringMap(object.Object, "status", "allocated")
		return fmt.Sprint(got)
	})
}
