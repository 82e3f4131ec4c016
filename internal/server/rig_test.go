package server_test

import (
	"cmp"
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
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/server"
)

// rig is one test's corner of a shared cluster: a namespace and a node pool of
// the same name, and an Allot of its own. No kubelet runs, so an evicted pod
// stays until the test lets it go.
type rig struct {
	*testing.T
	*localcluster.Cluster
	dynamic dynamic.Interface
	name    string
	options server.Options

	// intercept, if set, may answer one of Allot's requests in place of the API server.
	intercept atomic.Pointer[func(*http.Request) *http.Response]
	stop      func()
}

func startCluster(t *testing.T) *localcluster.Cluster {
	cluster := clustertest.Start(t, localcluster.Options{})
	if err := install.Install(t.Context(), cluster.Config, install.DefaultNamespace); err != nil {
		t.Fatal(err)
	}
	return cluster
}

func newRig(t *testing.T, cluster *localcluster.Cluster, name string) *rig {
	r := &rig{T: t, Cluster: cluster, dynamic: dynamic.NewForConfigOrDie(cluster.Config), name: name}
	r.options = server.Options{Config: rest.CopyConfig(cluster.Config), Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Names: []string{name}}
	r.options.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if intercept := r.intercept.Load(); intercept != nil {
				if response := (*intercept)(request); response != nil {
					return response, nil
				}
			}
			return next.RoundTrip(request)
		})
	})
	r.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $}}")
	return r
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// start runs Allot, with nothing but the cluster to remember anything by.
func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	options := r.options
	running.Go(func() {
		if err := server.Run(ctx, options); err != nil {
			r.Error(err)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	r.Cleanup(r.stop)
}

func (r *rig) restart() { r.stop(); r.start() }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) eventually(check func() error) { r.Helper(); clustertest.Eventually(r, check) }

// apply creates or changes an object. A $ in the manifest stands for the rig's name.
func (r *rig) apply(manifest string, args ...any) {
	r.Helper()
	r.must(apply(r.Context(), r.dynamic, strings.ReplaceAll(fmt.Sprintf(manifest, args...), "$", r.name)))
}

func apply(ctx context.Context, client dynamic.Interface, manifest string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return err
	}
	kind, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := client.Resource(kind).Namespace(object.GetNamespace()).Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	return err
}

// node adds a node of 8 GPUs called $-name.
func (r *rig) node(name string, labels ...string) {
	r.Helper()
	node := localcluster.Node(r.name+"-"+name, 8)
	node.Labels[api.NodePoolLabel] = r.name
	for label := range slices.Chunk(labels, 2) {
		node.Labels[label[0]] = label[1]
	}
	r.must(r.AddNodes(r.Context(), node))
}

// queue adds or changes a queue called $-name.
func (r *rig) queue(name string, quota, limit int, more string) {
	r.Helper()
	r.apply(`{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: $-%s, labels: {kai.scheduler/node-pool: $}}, spec: {
		resources: {gpu: {quota: %d, limit: %d, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}, %s}}`, name, quota, limit, more)
}

// job is a PodGroup and its pods, which are called name-0, name-1 and so on.
type job struct {
	name, queue     string
	pods, min, gpus int
	on              string // a node on which they already run
	spec            string // more fields of the PodGroup
}

func (r *rig) submit(j job) {
	r.Helper()
	r.apply(`{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: %s, namespace: $, labels: {kai.scheduler/node-pool: $}},
		spec: {queue: $-%s, minMember: %d, %s}}`, j.name, j.queue, cmp.Or(j.min, j.pods, 1), j.spec)
	for i := range max(j.pods, 1) {
		r.createPod(r.podOf(j, i))
	}
}

func (r *rig) podOf(j job, i int) *corev1.Pod {
	gpus := corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(int64(j.gpus), resource.DecimalSI)}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint(j.name, "-", i), Namespace: r.name,
			Labels: map[string]string{"job": j.name}, Annotations: map[string]string{api.PodGroupAnnotation: j.name},
		},
		Spec: corev1.PodSpec{
			SchedulerName: r.name, TerminationGracePeriodSeconds: new(int64(600)),
			Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Limits: gpus}}},
		},
	}
	if j.on != "" {
		pod.Spec.NodeName = r.name + "-" + j.on
	}
	return pod
}

func (r *rig) createPod(pod *corev1.Pod) {
	r.Helper()
	pod, err := r.Client.CoreV1().Pods(pod.Namespace).Create(r.Context(), pod, metav1.CreateOptions{})
	r.must(err)
	if pod.Spec.NodeName != "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		_, err = r.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(r.Context(), pod, metav1.UpdateOptions{})
		r.must(err)
	}
}

// remove plays the kubelet of pods that have stopped.
func (r *rig) remove(names ...string) {
	r.Helper()
	for _, name := range names {
		r.must(r.Client.CoreV1().Pods(r.name).Delete(r.Context(), name, *metav1.NewDeleteOptions(0)))
	}
}

func (r *rig) pod(name string) *corev1.Pod {
	r.Helper()
	pod, err := r.Client.CoreV1().Pods(r.name).Get(r.Context(), name, metav1.GetOptions{})
	r.must(err)
	return pod
}

// expect waits until the pods are exactly as listed. Each is "name" if it waits,
// "name@node" if it is bound, "name>node" if it has a hold, and "name!" if it is terminating.
func (r *rig) expect(want string) {
	r.Helper()
	r.eventually(func() error {
		pods, err := r.Client.CoreV1().Pods(r.name).List(r.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var got []string
		for _, pod := range pods.Items {
			switch {
			case pod.DeletionTimestamp != nil:
				got = append(got, pod.Name+"!")
			case pod.Spec.NodeName != "":
				got = append(got, pod.Name+"@"+strings.TrimPrefix(pod.Spec.NodeName, r.name+"-"))
			case pod.Status.NominatedNodeName != "":
				got = append(got, pod.Name+">"+strings.TrimPrefix(pod.Status.NominatedNodeName, r.name+"-"))
			default:
				got = append(got, pod.Name)
			}
		}
		if !slices.Equal(got, strings.Fields(want)) {
			return fmt.Errorf("pods are %v, want %s", got, want)
		}
		return nil
	})
}

func get[T any](r *rig, kind schema.GroupVersionResource, namespace, name string) (object T) {
	r.Helper()
	if stored, err := r.dynamic.Resource(kind).Namespace(namespace).Get(r.Context(), name, metav1.GetOptions{}); err == nil {
		r.must(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &object))
	}
	return object
}

func (r *rig) group(name string) v2alpha2.PodGroup {
	return get[v2alpha2.PodGroup](r, v2alpha2.Resource, r.name, name)
}

func (r *rig) queueStatus(name string) v2.QueueStatus {
	return get[v2.Queue](r, v2.Resource, "", r.name+"-"+name).Status
}

// expectText waits until a text has all the parts, in which $ stands for the rig's name.
func (r *rig) expectText(text func() string, parts ...string) {
	r.Helper()
	r.eventually(func() error {
		got := text()
		for _, part := range parts {
			if part = strings.ReplaceAll(part, "$", r.name); !strings.Contains(got, part) {
				return fmt.Errorf("%q lacks %q", got, part)
			}
		}
		return nil
	})
}

// expectVerdict looks in the group's reasons, each as "[code] message", followed by its summary.
func (r *rig) expectVerdict(group string, parts ...string) {
	r.Helper()
	r.expectText(func() (text string) {
		for _, c := range r.group(group).Status.SchedulingConditions {
			for _, reason := range c.Reasons {
				text += fmt.Sprintf("[%s] %s\n", reason.Reason, reason.Message)
			}
			text += c.Message
		}
		return text
	}, parts...)
}

// expectCondition looks in the pod's PodScheduled condition, as "status [reason] message".
func (r *rig) expectCondition(pod string, parts ...string) {
	r.Helper()
	r.expectText(func() (text string) {
		for _, c := range r.pod(pod).Status.Conditions {
			if c.Type == corev1.PodScheduled {
				text = fmt.Sprintf("%s [%s] %s", c.Status, c.Reason, c.Message)
			}
		}
		return text
	}, parts...)
}

// expectEvent looks in the object's events, each as "type [reason] message annotations".
func (r *rig) expectEvent(object string, parts ...string) {
	r.Helper()
	r.expectText(func() (text string) {
		events, err := r.Client.CoreV1().Events(r.name).List(r.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		r.must(err)
		for _, e := range events.Items {
			text += fmt.Sprintf("%s [%s] %s %v\n", e.Type, e.Reason, e.Message, e.Annotations)
		}
		return text
	}, parts...)
}

// refuse has the API server seem to forbid Allot's writes to the paths that end so.
func (r *rig) refuse(suffix, message string) (count *atomic.Int64) {
	count = new(atomic.Int64)
	r.intercept.Store(new(func(request *http.Request) *http.Response {
		if request.Method == http.MethodGet || !strings.HasSuffix(request.URL.Path, suffix) {
			return nil
		}
		count.Add(1)
		return refusal(http.StatusForbidden, message)
	}))
	return count
}

func refusal(code int, message string) *http.Response {
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	response.WriteHeader(code)
	fmt.Fprintf(response, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":%q,"code":%d,"message":%q}`,
		strings.ReplaceAll(http.StatusText(code), " ", ""), code, message)
	return response.Result()
}
