package workloadmap_test

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"allot.sh/allot/workloadmap"
)

var fragmented = definition{root: `specDefinition: {fragmentedPodSpecDefinition: {
	containersPath: .spec.sidecars, containerPath: .spec.model, labelsPath: .spec.labels, schedulerNamePath: .spec.scheduler}}`}

func expectObject(t *testing.T, got *unstructured.Unstructured, err error, want *unstructured.Unstructured) {
	t.Helper()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
}

func TestEditsKeepWhatAPodDoesNotHave(t *testing.T) {
	const before = `spec: {id: 9007199254740993, labels: {a: b, c: d}, sidecars: [{name: log, odd: 1}],
		model: {storageUri: "s3://m", resources: {limits: {cpu: "0.5"}}}}`
	workload := thing(before)
	edited, err := fragmented.parse(t).EditTemplates(workload, func(_, _ string, template *corev1.PodTemplateSpec) {
		delete(template.Labels, "a")
		template.Spec.SchedulerName, template.Spec.Containers[1].Image = "allot", "new"
		template.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, template.Spec.Containers...)
	})
	expectObject(t, edited, err, thing(`spec: {id: 9007199254740993, labels: {c: d}, sidecars: [{name: proxy, resources: {}}, {name: log, odd: 1}],
		model: {storageUri: "s3://m", image: new, resources: {limits: {cpu: "0.5"}}}, scheduler: allot}`))
	expectObject(t, workload, nil, thing(before))
}

func TestAnEditThatChangesNothingGivesNoPatch(t *testing.T) {
	edited, err := listed.parse(t).EditTemplates(twoJobs, func(string, string, *corev1.PodTemplateSpec) {})
	check(err)
	if patch, err := workloadmap.Patch(twoJobs, edited); patch != nil || err != nil {
		t.Errorf("got %s, %v", patch, err)
	}
}

func TestAnEditWithNoPlaceIsRefused(t *testing.T) {
	_, err := fragmented.parse(t).EditTemplates(thing("spec: {model: {name: a}}"), func(_, _ string, template *corev1.PodTemplateSpec) {
		template.Spec.HostNetwork = true
	})
	expectError(t, err, "edit the pod template of root", "/spec/hostNetwork")
}

func TestASharedTemplateIsEditedForAllOrForNone(t *testing.T) {
	set := func(scheduler string) *unstructured.Unstructured {
		return object(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
			spec: {leaderWorkerTemplate: {size: 2, workerTemplate: {spec: {schedulerName: ` + scheduler + `}}}}}`)
	}
	m := workloadmap.Builtin().For(set("old").GroupVersionKind())
	edited, err := m.EditTemplates(set("old"), func(_, _ string, template *corev1.PodTemplateSpec) { template.Spec.SchedulerName = "new" })
	expectObject(t, edited, err, set("new"))
	_, err = m.EditTemplates(set("old"), func(component, _ string, template *corev1.PodTemplateSpec) {
		if component == "worker" {
			template.Spec.SchedulerName = "new"
		}
	})
	expectError(t, err, "leader", "no place of its own for /spec/schedulerName")
}

func TestSuspendAndResume(t *testing.T) {
	m := definition{root: `suspendDefinition: {
		suspendActions: [{path: .spec.state, value: '"paused"'}, {path: ".spec.parts[].hold", value: "0"}],
		resumeActions: [{path: .spec.state, value: "null"}, {path: ".spec.parts[].hold", value: "1"}]}`}.parse(t)
	running := thing("spec: {parts: [{hold: 1}, {hold: 1}]}")
	suspended, err := m.Suspend(running)
	expectObject(t, suspended, err, thing("spec: {state: paused, parts: [{hold: 0}, {hold: 0}]}"))
	resumed, err := m.Resume(suspended)
	expectObject(t, resumed, err, running)

	_, err = definition{}.parse(t).Suspend(running)
	expectError(t, err, "does not say how it is suspended")
}

func TestARayJobIsSuspendedOnlyWhereKubeRayAllowsIt(t *testing.T) {
	job := func(spec string) *unstructured.Unstructured {
		return object("{apiVersion: ray.io/v1, kind: RayJob, spec: {" + spec + "}}")
	}
	m := workloadmap.Builtin().For(job("").GroupVersionKind())
	suspended, err := m.Suspend(job("shutdownAfterJobFinishes: true"))
	expectObject(t, suspended, err, job("shutdownAfterJobFinishes: true, suspend: true"))
	for _, spec := range []string{"", "shutdownAfterJobFinishes: true, clusterSelector: {a: b}"} {
		_, err = m.Suspend(job(spec))
		expectError(t, err, "KubeRay suspends a RayJob only if")
	}
}
