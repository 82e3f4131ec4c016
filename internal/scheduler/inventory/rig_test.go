package inventory_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/server"
	"allot.sh/allot/test/e2e"
)

func TestOnACluster(t *testing.T) {
	cluster := e2e.StartCluster(t, localcluster.Options{Controllers: true, FeatureGates: "DRAExtendedResource=true"})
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
		t.Run(test.name, func(t *testing.T) { test.run(&rig{Rig: e2e.NewCorner(t, cluster, test.name)}) })
	}
}

// rig is one test's corner of a shared cluster, with an Allot of its own. No kubelet runs.
type rig struct {
	*e2e.Rig
	stop func()
	// fault, if set, gives the status code with which a request of Allot's fails, or 0.
	fault atomic.Pointer[func(*http.Request) int]
}

func (r *rig) start() {
	config := e2e.Intercept(r.Config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if fault := r.fault.Load(); fault != nil {
			if code := (*fault)(request); code != 0 {
				return e2e.Refusal(code, "injected fault"), nil
			}
		}
		return next.RoundTrip(request)
	})
	r.stop = r.Serve(server.Options{Config: config, Names: []string{r.ID}})
}

// applyFields creates or changes an object, given as the fields of its manifest.
func (r *rig) applyFields(fields string, args ...any) {
	r.Helper()
	r.Apply("{"+fields+"}", args...)
}

// gang adds a PodGroup and a pod for each spec, called name0, name1 and so on.
func (r *rig) gang(name, queue string, specs ...string) {
	r.Helper()
	r.applyFields(`apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: %s, namespace: $, labels: {kai.scheduler/node-pool: $}},
		spec: {queue: $-%s, minMember: %d}`, name, queue, len(specs))
	for i, spec := range specs {
		if !strings.Contains(spec, "containers:") {
			spec = "containers: [{name: main, image: none}], " + spec
		}
		r.applyFields(`apiVersion: v1, kind: Pod, metadata: {name: %s%d, namespace: $, annotations: {pod-group-name: %[1]s}},
			spec: {schedulerName: $, terminationGracePeriodSeconds: 600, %[3]s}`, name, i, spec)
	}
}

// lone adds a pod that is a job by itself.
func (r *rig) lone(name, queue, annotations, spec string) {
	r.Helper()
	r.applyFields(`apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: $, labels: {kai.scheduler/queue: $-%s, kai.scheduler/node-pool: $}, annotations: {%s}},
		spec: {schedulerName: $, terminationGracePeriodSeconds: 600, %s}`, name, queue, annotations, spec)
}

func askingOne(resource string) string {
	return fmt.Sprintf("containers: [{name: main, image: none, resources: {limits: {%s: 1}}}]", resource)
}

// expect waits for the pods to be as listed: "name" if it waits, "name@node" if it is bound, and "name!" if it is terminating.
func (r *rig) expect(want string) {
	r.Helper()
	r.ExpectExactly(func() string {
		var states []string
		for _, pod := range r.Pods() {
			state := pod.Name + strings.Replace(pod.Spec.NodeName, r.ID+"-", "@", 1)
			if pod.DeletionTimestamp != nil {
				state = pod.Name + "!"
			}
			states = append(states, state)
		}
		return strings.Join(states, " ")
	}, want)
}

// expectCounts waits for so many pods to be waiting, bound and terminating.
func (r *rig) expectCounts(want string) {
	r.Helper()
	r.ExpectExactly(func() string {
		var waiting, bound, terminating int
		for _, pod := range r.Pods() {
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
	}, want)
}

func (r *rig) expectReason(pod, part string) {
	r.Helper()
	r.ExpectText(func() string { return fmt.Sprint(r.Pod(pod).Status.Conditions) }, part)
}

func (r *rig) expectEvent(part string) {
	r.Helper()
	r.ExpectText(func() string {
		events, err := r.Client.CoreV1().Events(r.ID).List(r.Context(), metav1.ListOptions{})
		r.Must(err)
		var lines []string
		for _, e := range events.Items {
			lines = append(lines, e.InvolvedObject.Name+" "+e.Reason+": "+e.Message)
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	}, part)
}

// expectAllocated waits for all that the queue $-team shows as allocated.
func (r *rig) expectAllocated(want string) {
	r.Helper()
	r.ExpectExactly(func() string {
		object, err := r.Dynamic.Resource(v2.Resource).Get(r.Context(), r.ID+"-team", metav1.GetOptions{})
		r.Must(err)
		got, _, _ := unstructured.NestedStringMap(object.Object, "status", "allocated")
		return fmt.Sprint(got)
	}, "map["+want+"]")
}
