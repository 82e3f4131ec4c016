package install

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

const (
	daemonSets = "system:serviceaccount:kube-system:daemon-set-controller"
	owned      = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: d, controller: true}]"
	oneGPU     = "containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]"
	oneCPU     = "containers: [{name: c, image: i, resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 0}}}]"
)

func podText(metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, spec: {schedulerName: allot, %s}, metadata: {name: pod, %s}}", spec, metadata)
}

func groupText(metadata string) string {
	return "{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, spec: {queue: q}, metadata: {name: group, " + metadata + "}}"
}

func jobText(metadata, template string) string {
	return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: job, %s}, spec: {template: {metadata: {%s}, spec: {restartPolicy: Never, %s}}}}",
		metadata, template, oneGPU)
}

// actor makes requests in the namespace "team", as a user or else as an administrator.
type actor struct {
	*testing.T
	client   dynamic.Interface
	warnings *strings.Builder
}

func (f fixture) actor(t *testing.T, user string) actor {
	config, warnings := rest.CopyConfig(f.config), new(strings.Builder)
	config.Impersonate.UserName, config.WarningHandler = user, rest.NewWarningWriter(warnings, rest.WarningWriterOptions{})
	return actor{t, dynamic.NewForConfigOrDie(config), warnings}
}

func (a actor) parse(manifest string) (*unstructured.Unstructured, dynamic.ResourceInterface) {
	a.Helper()
	object := &unstructured.Unstructured{}
	must(a.T, yaml.Unmarshal([]byte(manifest), object))
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetKind() == "Namespace" {
		return object, a.client.Resource(resource)
	}
	return object, a.client.Resource(resource).Namespace("team")
}

func (a actor) create(manifest string, dryRun ...string) (*unstructured.Unstructured, error) {
	a.Helper()
	object, client := a.parse(manifest)
	return client.Create(a.Context(), object, metav1.CreateOptions{DryRun: dryRun})
}

func (a actor) store(manifest string) {
	a.Helper()
	_, err := a.create(manifest)
	must(a.T, err)
}

func (a actor) try(manifest string) error {
	a.Helper()
	_, err := a.create(manifest, metav1.DryRunAll)
	return err
}

func (a actor) tryPatch(manifest, patch string, subresource ...string) error {
	a.Helper()
	object, client := a.parse(manifest)
	text, err := yaml.YAMLToJSON([]byte(patch))
	must(a.T, err)
	_, err = client.Patch(a.Context(), object.GetName(), types.MergePatchType, text, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, subresource...)
	return err
}

// addTeam gives ada and portal every right in a namespace, apart from submitting for others, which only portal has.
func (f fixture) addTeam(t *testing.T) {
	admin := f.actor(t, "")
	admin.store("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
	for name, c := range map[string]struct{ verbs, users string }{
		"members": {"get, create, update, patch, delete", "{kind: User, name: ada@example.com}, {kind: User, name: portal}"},
		"portals": {api.SubmitForOthersVerb, "{kind: User, name: portal}"},
	} {
		const head = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: %[1]s}"
		admin.store(fmt.Sprintf("{"+head+", kind: Role, rules: [{apiGroups: ['*'], resources: ['*'], verbs: [%[2]s]}]}", name, c.verbs))
		admin.store(fmt.Sprintf("{"+head+", kind: RoleBinding, roleRef: {kind: Role, name: %[1]s}, subjects: [%[2]s]}", name, c.users))
	}
	eventuallyRefused(t, "only the scheduler", func() error {
		return f.actor(t, "ada@example.com").try(podText("annotations: {allot.sh/run: x}", oneGPU))
	})
}

func (f fixture) guardsRuns(t *testing.T) {
	f.addTeam(t)
	admin, ada, controller := f.actor(t, ""), f.actor(t, "ada@example.com"), f.actor(t, daemonSets)
	for _, manifest := range []string{
		podText("", "nodeName: n1, "+oneGPU),
		podText("", "nodeName: n1, containers: [{name: a, image: i}], initC"+oneGPU[1:]),
		podText("", "nodeName: n1, containers: [{name: c, image: i, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}]"),
		podText("", "nodeName: n1, resourceClaims: [{name: c, resourceClaimName: c}], "+oneCPU),
		podText("annotations: {gpu-fraction: '0.5'}", "nodeName: n1, "+oneCPU),
	} {
		wantError(t, ada.try(manifest), "may not set spec.nodeName")
		must(t, admin.try(manifest))
	}
	must(t, ada.try(podText("", "nodeName: n1, "+oneCPU)))
	must(t, ada.try(strings.Replace(podText("", "nodeName: n1, "+oneGPU), "allot", "another", 1)))
	must(t, controller.try(podText(owned, oneGPU)))
	wantError(t, controller.try(podText(owned, "nodeName: n1, "+oneGPU)), "may not set spec.nodeName")
	wantError(t, controller.try(podText(owned+", annotations: {allot.sh/run: x}", oneGPU)), "only the scheduler")
	wantError(t, controller.try(podText(owned+", labels: {runai-gpu-group: a}", oneCPU)), "only the scheduler")

	pod := podText("annotations: {pod-group-name: g}", "terminationGracePeriodSeconds: 601, "+oneCPU)
	ada.store(pod)
	must(t, ada.tryPatch(pod, "metadata: {annotations: {pod-group-name: other}}"))
	bind := func(user string) error {
		return f.as(rest.ImpersonationConfig{UserName: user}).CoreV1().Pods("team").Bind(t.Context(), &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: "pod", Annotations: map[string]string{api.RunAnnotation: "x"}}, Target: corev1.ObjectReference{Name: "n1"},
		}, metav1.CreateOptions{})
	}
	wantError(t, bind("ada@example.com"), "only the scheduler")
	must(t, bind("scheduler"))
	for patch, refusal := range map[string]string{
		"annotations: {allot.sh/run: z}":                       "only the scheduler",
		"annotations: {allot.sh/run: null}":                    "only the scheduler",
		"annotations: {pod-group-name: other}":                 "cannot change its group",
		"annotations: {kai.scheduler/skip-podgrouper: 'true'}": "cannot change its group",
		"labels: {kai.scheduler/subgroup-name: other}":         "cannot change its group",
	} {
		wantError(t, ada.tryPatch(pod, "metadata: {"+patch+"}"), refusal)
		must(t, admin.tryPatch(pod, "metadata: {"+patch+"}"))
	}
	must(t, ada.tryPatch(pod, "metadata: {labels: {a: b}, annotations: {allot.sh/min-runtime: 1m}}"))

	resize := func(cpu string) string {
		return "spec: {" + strings.Replace(oneCPU, "cpu: 1", "cpu: "+cpu, 1) + "}"
	}
	wantError(t, ada.tryPatch(pod, resize("1001m"), "resize"), "may not grow")
	must(t, ada.tryPatch(pod, resize("500m"), "resize"))
	must(t, admin.tryPatch(pod, resize("64"), "resize"))

	object, pods := ada.parse(pod)
	wantError(t, pods.Delete(t.Context(), "pod", *metav1.NewDeleteOptions(0)), "--grace-period=1")
	object.Object = map[string]any{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": map[string]any{"name": "pod"}, "deleteOptions": map[string]any{"gracePeriodSeconds": int64(0)},
	}
	_, err := pods.Create(t.Context(), object, metav1.CreateOptions{}, "eviction")
	wantError(t, err, "--grace-period=1")
	must(t, pods.Delete(t.Context(), "pod", *metav1.NewDeleteOptions(1)))
	_, pods = admin.parse(pod)
	must(t, pods.Delete(t.Context(), "pod", *metav1.NewDeleteOptions(0)))
}

func (f fixture) guardsHistories(t *testing.T) {
	admin, ada := f.actor(t, ""), f.actor(t, "ada@example.com")
	group := groupText("annotations: {allot.sh/history: x}")
	wantError(t, ada.try(group), "only the scheduler may write the annotation allot.sh/history")
	must(t, ada.try(groupText("")))
	admin.store(group)
	wantError(t, ada.tryPatch(group, "metadata: {annotations: null}"), "only the scheduler")
	for _, key := range api.GroupRecords() {
		wantError(t, ada.tryPatch(group, "metadata: {annotations: {"+key+": z}}"), "only the scheduler may write the annotation "+key)
	}
	must(t, ada.tryPatch(group, "spec: {minMember: 2}"))
}

func (f fixture) checksSubmitters(t *testing.T) {
	admin, ada, portal := f.actor(t, ""), f.actor(t, "ada@example.com"), f.actor(t, "portal")
	asBob := jobText("annotations: {submitter.allot.sh/job: bob}", "")
	wantError(t, ada.try(asBob), "must be absent or name you, ada@example.com")
	must(t, portal.try(asBob))
	must(t, ada.try(jobText("labels: {user: bob}", "labels: {user: bob}")))
	wantError(t, ada.try(groupText("annotations: {submitter.allot.sh/podgroup: bob}")), "must be absent or name you")

	// A controller may pass on a copy, and not a template's claim about the pod itself, whatever its rights.
	must(t, f.actor(t, daemonSets).try(podText(owned+", annotations: {submitter.allot.sh/job: bob}", oneGPU)))
	wantError(t, portal.try(podText(owned+", annotations: {submitter.allot.sh/pod: bob}", oneGPU)), "must be absent or name you")

	own := jobText("annotations: {submitter.allot.sh/job: ada@example.com}", "")
	ada.store(own)
	for _, a := range []actor{ada, portal, admin} {
		wantError(t, a.tryPatch(own, "metadata: {annotations: {submitter.allot.sh/job: bob}}"), "once the object exists")
		wantError(t, a.tryPatch(own, "metadata: {annotations: null}"), "once the object exists")
	}
	must(t, ada.tryPatch(own, "metadata: {labels: {user: bob}}"))
}

func (f fixture) warnsOfKeys(t *testing.T) {
	for _, c := range []struct{ manifest, want string }{
		{podText("annotations: {allot.sh/min-runtme: 1h}", oneGPU), "ignores the annotation allot.sh/min-runtme"},
		{podText("labels: {allot.sh/min-runtime: 1h}", oneGPU), "ignores the label allot.sh/min-runtime"},
		{strings.Replace(jobText("", "annotations: {allot.sh/maxruntime: 1h}"), "job", "other", 1), "ignores the annotation allot.sh/maxruntime"},
		{podText("annotations: {allot.sh/min-runtime: 1h, example.com/a: b}", oneGPU), ""},
	} {
		ada := f.actor(t, "ada@example.com")
		must(t, ada.try(c.manifest))
		if got := ada.warnings.String(); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s draws %q, want %q", c.manifest, got, c.want)
		}
	}
}

func TestEveryAnnotationIsKnown(t *testing.T) {
	files, err := filepath.Glob("../../../api/*.go")
	must(t, err)
	for _, file := range append(files, "../../localcluster/podlife.go") {
		text, err := os.ReadFile(file)
		must(t, err)
		for _, match := range regexp.MustCompile(`Annotation += "(allot\.sh/.*)"`).FindAllStringSubmatch(string(text), -1) {
			if !slices.Contains(annotations, match[1]) {
				t.Errorf("%s, of %s, would draw a warning", match[1], file)
			}
		}
	}
}

func TestSubmittersAreStampedWhereTheClusterCanMutate(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{FeatureGates: "MutatingAdmissionPolicy=true", APIs: "admissionregistration.k8s.io/v1beta1=true"})
	f := fixture{cluster.Config, dynamic.NewForConfigOrDie(cluster.Config)}
	must(t, Install(t.Context(), f.config, DefaultNamespace))
	clustertest.AwaitPolicies(t, f.config)
	f.addTeam(t)
	ada, portal := f.actor(t, "ada@example.com"), f.actor(t, "portal")
	for _, c := range []struct {
		actor
		manifest, want string
	}{
		{ada, jobText("", ""), "ada@example.com"},
		{ada, jobText("labels: {user: bob}, annotations: {submitter.allot.sh/job: bob}", ""), "ada@example.com"},
		{ada, podText("", oneGPU), "ada@example.com"},
		{ada, groupText(""), "ada@example.com"},
		{portal, jobText("", ""), "portal"},
		{portal, jobText("labels: {user: bob}", ""), "bob"},
		{portal, jobText("", "labels: {user: bob}"), "bob"},
		{portal, jobText("labels: {user: bob}, annotations: {submitter.allot.sh/job: bob@example.com}", ""), "bob@example.com"},
		{ada, podText(owned, oneGPU), "nobody"},
		{ada, strings.Replace(podText("", oneGPU), "allot", "another", 1), "nobody"},
		{ada, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: other}}", "nobody"},
	} {
		clustertest.Eventually(t, func() error {
			object, err := c.create(c.manifest, metav1.DryRunAll)
			if err != nil {
				return err
			}
			if got := cmp.Or(object.GetAnnotations()[api.SubmitterAnnotation(object.GetKind())], "nobody"); got != c.want {
				return fmt.Errorf("%s is submitted by %s, want %s", c.manifest, got, c.want)
			}
			return nil
		})
	}

	job := jobText("", "")
	ada.store(job)
	_, jobs := portal.parse(job)
	kept, err := jobs.Patch(t.Context(), "job", types.MergePatchType, []byte(`{"metadata": {"annotations": null}}`), metav1.PatchOptions{})
	must(t, err)
	if got := kept.GetAnnotations()[api.SubmitterAnnotation("Job")]; got != "ada@example.com" {
		t.Errorf("an update without the annotation leaves %q", got)
	}
}
