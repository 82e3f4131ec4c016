package grouper_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/controller/grouper"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/test/e2e"
)

// TestGrouper runs a grouper, and no scheduler or other controller, on one API server.
func TestGrouper(t *testing.T) {
	local := e2e.StartCluster(t, localcluster.Options{})
	t.Run("catalog", func(t *testing.T) { testCatalog(t, local) })
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { test(newRig(t, local)) })
	}
}

// rig is a namespace in a shared cluster. The test plays the workloads' controllers.
type rig struct {
	*e2e.Rig
	made map[string]*unstructured.Unstructured // by Kind/name

	grouper  *grouper.Grouper
	warnings sync.Map // by pod name
	writes   atomic.Int64
	stop     func()
}

var namespaces atomic.Int64

func newRig(t *testing.T, local *localcluster.Cluster) *rig {
	return &rig{Rig: e2e.NewCorner(t, local, fmt.Sprint("test-", namespaces.Add(1))), made: map[string]*unstructured.Unstructured{}}
}

// start runs a grouper for the rig's own pods.
func (r *rig) start() {
	r.startAs("", func(pod *corev1.Pod) bool { return pod.Namespace == r.ID })
}

func (r *rig) startAs(user string, ours func(*corev1.Pod) bool) {
	config := e2e.Intercept(r.Config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/namespaces/") {
			r.writes.Add(1)
		}
		return next.RoundTrip(request)
	})
	config.Impersonate.UserName = user
	ctx, cancel := context.WithCancel(r.Context())
	c := r.Connect(ctx, config)
	g, err := grouper.New(grouper.Options{Cluster: c, Ours: ours, Warn: func(pod *corev1.Pod, message string) { r.warnings.Store(pod.Name, message) }})
	r.Must(err)
	r.grouper = g
	r.Must(c.Follow(ctx))
	stop := r.Go(g.Run)
	r.stop = func() { stop(); cancel() }
}

func (r *rig) parse(manifest string, args ...any) *unstructured.Unstructured {
	r.Helper()
	object := &unstructured.Unstructured{}
	r.Must(yaml.Unmarshal(fmt.Appendf(nil, manifest, args...), object))
	return object
}

func (r *rig) apply(manifest string, args ...any) { r.Helper(); r.put(r.parse(manifest, args...), "") }

func (r *rig) resource(kind schema.GroupVersionKind) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if slices.Contains([]string{"Namespace", "CustomResourceDefinition", "Karta", "ClusterRole", "ClusterRoleBinding", "PriorityClass"}, kind.Kind) {
		return r.Dynamic.Resource(resource)
	}
	return r.Dynamic.Resource(resource).Namespace(r.ID)
}

// put creates or changes an object. Its owner, if any, is Kind/name.
func (r *rig) put(object *unstructured.Unstructured, owner string) {
	r.Helper()
	if owner != "" {
		object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(r.made[owner], r.made[owner].GroupVersionKind())})
	}
	var err error
	r.Eventually(func() error {
		r.made[object.GetKind()+"/"+object.GetName()], err = r.resource(object.GroupVersionKind()).
			Apply(r.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		if apierrors.IsNotFound(err) { // its CRD is not served yet
			return err
		}
		return nil
	})
	r.Must(err)
}

// define installs a CRD that admits anything.
func (r *rig) define(group, kind string, versions ...string) {
	r.Helper()
	resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	served := make([]string, len(versions))
	for i, version := range versions {
		served[i] = fmt.Sprintf(`{name: %s, served: true, storage: %t,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, version, i == 0)
	}
	r.apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: %s.%s, annotations: {api-approved.kubernetes.io: unapproved}},
		spec: {group: %[2]s, scope: Namespaced, names: {kind: %s, plural: %[1]s}, versions: [%[4]s]}}`,
		resource.Resource, group, kind, strings.Join(served, ", "))
}

// child is an object that a controller would make. It is a pod unless it says otherwise.
type child struct {
	APIVersion, Kind, Name string
	Owner                  string // Kind/name
	Labels, Annotations    map[string]string
	Spec                   map[string]any
}

func (r *rig) add(c child) {
	r.Helper()
	const template = `template: {metadata: {labels: {a: b}}, spec: {restartPolicy: %s, containers: [{name: main, image: none}]}}`
	kind, spec := cmp.Or(c.Kind, "Pod"), fmt.Sprintf("selector: {matchLabels: {a: b}}, "+template, "Always")
	switch kind {
	case "Pod":
		spec = "containers: [{name: main, image: none}]"
	case "Job":
		spec = fmt.Sprintf(template, "Never")
	}
	object := r.parse("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}", cmp.Or(c.APIVersion, "v1"), kind, c.Name, spec)
	if c.Spec != nil {
		object.Object["spec"] = c.Spec
	}
	object.SetLabels(c.Labels)
	object.SetAnnotations(c.Annotations)
	r.put(object, c.Owner)
}

// addYAML adds a list of children.
func (r *rig) addYAML(list string) {
	r.Helper()
	var children []child
	r.Must(yaml.UnmarshalStrict([]byte(list), &children))
	for _, c := range children {
		r.add(c)
	}
}

func (r *rig) groups() []v2alpha2.PodGroup {
	stored, err := r.Dynamic.Resource(v2alpha2.Resource).Namespace(r.ID).List(r.Context(), metav1.ListOptions{})
	r.Must(err)
	var list v2alpha2.PodGroupList
	r.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.UnstructuredContent(), &list))
	return list.Items
}

var anyUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// render lists each group that has pods, with a line for each subgroup, and then
// the pods that are in none. A UID is shown as <Kind>.
func (r *rig) render() string {
	pods, err := r.Client.CoreV1().Pods(r.ID).List(r.Context(), metav1.ListOptions{})
	r.Must(err)
	members, used := map[[2]string]string{}, map[string]bool{}
	for _, pod := range pods.Items {
		group := pod.Annotations[api.PodGroupAnnotation]
		members[[2]string{group, pod.Labels[api.SubGroupLabel]}] += " " + pod.Name
		used[group] = true
	}
	var lines []string
	line := func(head, pods string, minMember, minSubGroup *int32, near v2alpha2.TopologyConstraint) {
		if minMember != nil {
			head += fmt.Sprint(" min=", *minMember)
		}
		if minSubGroup != nil {
			head += fmt.Sprint(" minSubGroup=", *minSubGroup)
		}
		if near != (v2alpha2.TopologyConstraint{}) {
			head += fmt.Sprintf(" near=%s/%s/%s", near.Topology, near.RequiredTopologyLevel, near.PreferredTopologyLevel)
		}
		lines = append(lines, strings.TrimSuffix(head+":"+pods, ":"))
	}
	for _, g := range r.groups() {
		if !used[g.Name] {
			continue
		}
		line(fmt.Sprint(g.Name, " ", g.Spec.Queue, " ", g.Spec.PriorityClassName), members[[2]string{g.Name}], g.Spec.MinMember, g.Spec.MinSubGroup, g.Spec.TopologyConstraint)
		for _, s := range g.Spec.SubGroups {
			line("  "+strings.TrimPrefix(s.Parent+"/"+s.Name, "/"), members[[2]string{g.Name, s.Name}], s.MinMember, s.MinSubGroup, s.TopologyConstraint)
		}
		for _, f := range translate.Group(&g, nil).Followers {
			a := f.Size.Amounts
			lines = append(lines, fmt.Sprintf("  followers in %q ownLeader=%t atLeast=%d near=%s need %d GPUs, %dm, %dMi",
				f.Subgroups, f.OwnLeader, f.AtLeast, f.Near, a[model.GPU]/model.OneGPU, a[model.CPU], a[model.Memory]>>20))
		}
	}
	if used[""] {
		lines = append(lines, "ungrouped:"+members[[2]string{}])
	}
	return anyUID.ReplaceAllStringFunc(strings.Join(lines, "\n"), func(uid string) string {
		for _, object := range r.made {
			if string(object.GetUID()) == uid {
				return "<" + object.GetKind() + ">"
			}
		}
		return uid
	})
}

// expect waits until the groups are as listed. Tabs are ignored.
func (r *rig) expect(want string) {
	r.Helper()
	r.ExpectExactly(r.render, strings.TrimSpace(strings.ReplaceAll(want, "\t", "")))
}

func (r *rig) expectWarning(pod, want string) {
	r.Helper()
	r.ExpectText(func() string { message, _ := r.warnings.Load(pod); return fmt.Sprint(message) }, want)
}
