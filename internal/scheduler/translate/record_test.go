package translate

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

func TestARecordSurvivesBeingStored(t *testing.T) {
	want := &Record{Group: "g", Subgroup: "workers", Terms: model.Terms{
		Home: model.Home{Queue: "vision", Pool: "h100"}, User: "ada@example.com", Priority: 75, Preemptibility: model.SemiPreemptible,
		Contract: 1500 * time.Millisecond, RunLimit: time.Hour, Started: marchFirst(7, 0, 1),
	}}
	const version1 = `{"version":1,"group":"g","subgroup":"workers","queue":"vision","pool":"h100","user":"ada@example.com","priority":75,` +
		`"preemptibility":"semi-preemptible","minRuntimeSeconds":1.5,"maxRuntimeSeconds":3600,"started":"2026-03-01T07:00:01Z"}`
	read := func(text, node string) *Record {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
		pod.Annotations = map[string]string{api.RunAnnotation: text}
		return RecordOf(pod)
	}
	for _, text := range []string{want.Annotation(), version1} {
		if diff := cmp.Diff(want, read(text, "n")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
	for _, text := range []string{"", "{", strings.Replace(version1, `:1,`, `:2,`, 1), strings.Replace(version1, "semi", "half", 1)} {
		if got := read(text, "n"); got != nil {
			t.Errorf("%s reads as %+v", text, got)
		}
	}
	if got := read(version1, ""); got != nil {
		t.Errorf("a pod that is not bound has the record %+v", got)
	}
}

func TestWhatAGroupStatesIsToldFromDefaults(t *testing.T) {
	type stated struct {
		class                      string
		preemptibility, noContract bool
	}
	classes := Classes{"train": {}, "build": {}, "usual": &schedulingv1.PriorityClass{GlobalDefault: true}}
	const grouped = "annotations: {kai.scheduler/top-owner-metadata: x}"
	for manifest, want := range map[string]stated{
		`spec: {priorityClassName: train}`:    {class: "train"},
		`spec: {priorityClassName: misspelt}`: {},
		`spec: {priorityClassName: usual}`:    {class: "usual"},
		`spec: {preemptibility: preemptible}`: {preemptibility: true},

		`{metadata: {annotations: {allot.sh/default-class: train}}, spec: {priorityClassName: train}}`:        {},
		`{metadata: {annotations: {allot.sh/default-class: train}}, spec: {priorityClassName: build}}`:        {class: "build"},
		`{metadata: {` + grouped + `}, spec: {priorityClassName: usual}}`:                                     {},
		`{metadata: {` + grouped + `, labels: {priorityClassName: usual}}, spec: {priorityClassName: usual}}`: {class: "usual"},

		`metadata: {annotations: {allot.sh/min-runtime: 0s}}`: {noContract: true},
		`metadata: {annotations: {allot.sh/min-runtime: 1s}}`: {},
	} {
		g := Group(parse[v2alpha2.PodGroup](t, manifest), classes)
		if got := (stated{g.Class, g.StatesPreemptibility, g.NoContract}); got != want {
			t.Errorf("%s: got %+v, want %+v", manifest, got, want)
		}
	}
}
