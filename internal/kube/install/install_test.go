package install

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

const queueCRD = "queues.scheduling.run.ai"

// TestInstall follows one cluster through a series of installs.
func TestInstall(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{})
	f := fixture{cluster.Config, dynamic.NewForConfigOrDie(cluster.Config)}
	_ = t.Run("several at once fill an empty cluster", f.fillsEmptyCluster) &&
		t.Run("only reads when all is in place", f.onlyReads) &&
		t.Run("only schedulers give out shared GPUs", f.guardsSharedGPUs) &&
		t.Run("a tenant cannot take a run off the books", f.guardsRuns) &&
		t.Run("only schedulers write histories", f.guardsHistories) &&
		t.Run("submitters are checked", f.checksSubmitters) &&
		t.Run("unknown keys draw warnings", f.warnsOfKeys) &&
		t.Run("a reservation pod may change only itself", f.confinesReservationPods) &&
		t.Run("deleting a queue with children draws a warning", f.warnsOfChildQueues) &&
		t.Run("malformed subgroups are refused", f.checksSubgroups) &&
		t.Run("updates its own policy", f.updatesOwnRule) &&
		t.Run("keeps edited queues and classes", f.keepsEdits) &&
		t.Run("updates its own CRD", f.updatesOwnCRD) &&
		t.Run("leaves another's CRD alone", f.leavesForeignCRD) &&
		t.Run("names a bad namespace", f.namesBadNamespace) &&
		t.Run("refuses another's CRD of the wrong version", f.refusesWrongVersion)
}

type fixture struct {
	config *rest.Config
	client dynamic.Interface
}

var classResource = schema.GroupVersionResource{Group: "scheduling.k8s.io", Version: "v1", Resource: "priorityclasses"}

func (f fixture) fillsEmptyCluster(t *testing.T) {
	var group errgroup.Group
	for range 4 {
		group.Go(func() error { return Install(t.Context(), f.config, DefaultNamespace) })
	}
	must(t, group.Wait())
	clustertest.AwaitPolicies(t, f.config)

	f.get(t, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, "allot-system")
	for name, want := range map[string]int64{"train": 50, "build-preemptible": 75, "build": 100, "inference": 125} {
		if got := f.get(t, classResource, name).Object["value"]; got != want {
			t.Errorf("class %s has value %v, want %d", name, got, want)
		}
	}
	terms := v2.QueueResource{Limit: -1, OverQuotaWeight: 1}
	for name, parent := range map[string]string{"default-parent-queue": "", "default-queue": "default-parent-queue"} {
		var got v2.Queue
		must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(f.get(t, v2.Resource, name).Object, &got))
		want := v2.QueueSpec{ParentQueue: parent, Resources: &v2.QueueResources{GPU: terms, CPU: terms, Memory: terms}}
		if !reflect.DeepEqual(got.Spec, want) {
			t.Errorf("queue %s has parent %q and resources %+v", name, got.Spec.ParentQueue, got.Spec.Resources)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (f fixture) onlyReads(t *testing.T) {
	config := rest.CopyConfig(f.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet {
				t.Errorf("Install sent %s %s", r.Method, r.URL.Path)
			}
			return next.RoundTrip(r)
		})
	})
	must(t, Install(t.Context(), config, DefaultNamespace))
}

func (f fixture) keepsEdits(t *testing.T) {
	queue := f.patch(t, v2.Resource, "default-queue", `[{"op": "replace", "path": "/spec/resources/gpu/quota", "value": 7}]`)
	class := f.patch(t, classResource, "train", `[{"op": "replace", "path": "/description", "value": "ours"}]`)
	must(t, Install(t.Context(), f.config, DefaultNamespace))
	f.wantSame(t, v2.Resource, queue, "spec")
	f.wantSame(t, classResource, class, "description")
}

const dropPriority = `{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/priority"}`

func (f fixture) updatesOwnCRD(t *testing.T) {
	current := f.get(t, crdResource, queueCRD)
	f.patch(t, crdResource, queueCRD, "["+dropPriority+"]")
	must(t, Install(t.Context(), f.config, DefaultNamespace))
	f.wantSame(t, crdResource, current, "spec")
}

func (f fixture) leavesForeignCRD(t *testing.T) {
	foreign := f.patch(t, crdResource, queueCRD, `[{"op": "remove", "path": "/metadata/labels"}, `+dropPriority+"]")
	must(t, Install(t.Context(), f.config, DefaultNamespace))
	f.wantSame(t, crdResource, foreign, "spec")
}

func (f fixture) namesBadNamespace(t *testing.T) {
	wantError(t, Install(t.Context(), f.config, "Not_A_Name"), `install the Namespace "Not_A_Name": `)
}

func (f fixture) refusesWrongVersion(t *testing.T) {
	f.patch(t, crdResource, queueCRD, `[{"op": "replace", "path": "/spec/versions/0/served", "value": false}]`)
	wantError(t, Install(t.Context(), f.config, DefaultNamespace), queueCRD+": it does not serve version v2")
}

func TestInstallNamesAServerThatRefuses(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "", http.StatusUnauthorized)
	}))
	defer server.Close()
	wantError(t, Install(t.Context(), &rest.Config{Host: server.URL}, DefaultNamespace), "credentials")
}

func (f fixture) get(t *testing.T, resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	t.Helper()
	object, err := f.client.Resource(resource).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return object
}

func (f fixture) patch(t *testing.T, resource schema.GroupVersionResource, name, patch string) *unstructured.Unstructured {
	t.Helper()
	object, err := f.client.Resource(resource).Patch(t.Context(), name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	must(t, err)
	return object
}

func (f fixture) wantSame(t *testing.T, resource schema.GroupVersionResource, want *unstructured.Unstructured, field string) {
	t.Helper()
	if got := f.get(t, resource, want.GetName()); !reflect.DeepEqual(got.Object[field], want.Object[field]) {
		t.Errorf("%s has %s %v, want %v", want.GetName(), field, got.Object[field], want.Object[field])
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, part)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
