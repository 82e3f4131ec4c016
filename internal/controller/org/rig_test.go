package org_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	policy "allot.sh/allot/api/allot/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/server"
	"allot.sh/allot/test/e2e"
)

var kinds = map[string]schema.GroupVersionResource{
	"Project": resources.Projects, "Department": resources.Departments, "NodePool": resources.NodePools,
	"Budget": policy.Resource, "QueuePolicy": policy.QueuePolicies,
	"PriorityClass": {Group: "scheduling.k8s.io", Version: "v1", Resource: "priorityclasses"},
	"Queue":         v2.Resource, "PodGroup": v2alpha2.Resource,
	"Pod": {Version: "v1", Resource: "pods"}, "Node": {Version: "v1", Resource: "nodes"}, "Namespace": {Version: "v1", Resource: "namespaces"},
	"Topology":                  {Group: "kai.scheduler", Version: "v1alpha1", Resource: "topologies"},
	"CustomResourceDefinition":  {Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
	"ValidatingAdmissionPolicy": {Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingadmissionpolicies"},
}

// allot is a running Allot, and what it has asked of the API server.
type allot struct {
	stop func()
	// noMutating makes the cluster seem not to serve mutating policies.
	noMutating atomic.Bool

	mu     sync.Mutex
	writes []string
}

func (a *allot) start(t testing.TB, cluster *localcluster.Cluster) {
	config := e2e.Intercept(cluster.Config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if a.noMutating.Load() && strings.Contains(request.URL.Path, "/mutatingadmissionpolic") {
			return &http.Response{StatusCode: http.StatusNotFound, Body: io.NopCloser(strings.NewReader("404 page not found"))}, nil
		}
		if request.Method != http.MethodGet {
			a.mu.Lock()
			a.writes = append(a.writes, request.Method+" "+request.URL.Path)
			a.mu.Unlock()
		}
		return next.RoundTrip(request)
	})
	a.stop = e2e.New(t, cluster).Serve(server.Options{Config: config, Install: true})
}

// takeWrites returns the writes since it was last called.
func (a *allot) takeWrites() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	writes := a.writes
	a.writes = nil
	return writes
}

// rig is a test's hand on the cluster. It calls an object "Kind name" or "Kind namespace/name".
// No kubelet runs, so a bound pod stays until the test removes it.
type rig struct{ *e2e.Rig }

func (r rig) locate(object string) (client dynamic.ResourceInterface, kind, name string) {
	kind, name, _ = strings.Cut(object, " ")
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		return r.Dynamic.Resource(kinds[kind]).Namespace(namespace), kind, rest
	}
	return r.Dynamic.Resource(kinds[kind]), kind, name
}

func (r rig) tryCreate(object, fields string, dryRun ...string) (*unstructured.Unstructured, error) {
	r.Helper()
	client, kind, name := r.locate(object)
	u := &unstructured.Unstructured{}
	r.Must(yaml.Unmarshal([]byte("{"+fields+"}"), &u.Object))
	u.SetGroupVersionKind(kinds[kind].GroupVersion().WithKind(kind))
	u.SetName(name)
	return client.Create(r.Context(), u, metav1.CreateOptions{FieldValidation: "Strict", DryRun: dryRun})
}

func (r rig) create(object, fields string) {
	r.Helper()
	_, err := r.tryCreate(object, fields)
	r.Must(err)
}

func (r rig) tryPatch(object, fields string) error {
	r.Helper()
	client, _, name := r.locate(object)
	patch, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	r.Must(err)
	_, err = client.Patch(r.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (r rig) patch(object, fields string) { r.Helper(); r.Must(r.tryPatch(object, fields)) }

func (r rig) remove(object string) {
	r.Helper()
	client, _, name := r.locate(object)
	r.Must(client.Delete(r.Context(), name, *metav1.NewDeleteOptions(0)))
}

// node adds a node of 8 GPUs with the label model.
func (r rig) node(name, model string) {
	r.Helper()
	node := localcluster.Node(name, 8)
	node.Labels["model"] = model
	r.Must(r.AddNodes(r.Context(), node))
}

// pod adds a pod that asks Allot for one GPU.
func (r rig) pod(name, metadata string) {
	r.Helper()
	r.create("Pod "+name, "metadata: {"+metadata+"}, spec: {schedulerName: allot, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}")
}

func (r rig) render(template string, object map[string]any) string {
	var text bytes.Buffer
	path := jsonpath.New("").AllowMissingKeys(true)
	r.Must(path.Parse(template))
	r.Must(path.Execute(&text, object))
	return text.String()
}

// expect waits until a JSONPath template gives a text. Each * in it stands for
// anything. An object that does not exist gives "absent".
func (r rig) expect(object, template, want string) {
	r.Helper()
	client, _, name := r.locate(object)
	r.Eventually(func() error {
		got := "absent"
		if found, err := client.Get(r.Context(), name, metav1.GetOptions{}); err == nil {
			got = r.render(template, found.Object)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		return match(object, got, want)
	})
}

// expectAll waits until a template gives these texts, each counted, over one kind in a namespace.
func (r rig) expectAll(kind, namespace, template, want string) {
	r.Helper()
	r.Eventually(func() error {
		list, err := r.Dynamic.Resource(kinds[kind]).Namespace(namespace).List(r.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		counts := map[string]int{}
		for _, item := range list.Items {
			counts[r.render(template, item.Object)]++
		}
		var got []string
		for _, text := range slices.Sorted(maps.Keys(counts)) {
			got = append(got, fmt.Sprintf("%d×%s", counts[text], text))
		}
		return match(kind+"s", strings.Join(got, ", "), want)
	})
}

func match(what, got, want string) error {
	if !regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\*`, ".*") + "$").MatchString(got) {
		return fmt.Errorf("%s: got %q, want %q", what, got, want)
	}
	return nil
}
