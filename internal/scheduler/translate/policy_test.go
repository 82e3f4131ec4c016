package translate

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/model"
)

func policyOf(t *testing.T, spec string) (model.Policy, string) {
	t.Helper()
	policy := allot.QueuePolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &policy.Spec); err != nil {
		t.Fatal(err)
	}
	return Policy(&policy, Classes{"build": {ObjectMeta: metav1.ObjectMeta{Name: "build"}, Value: 100, PreemptionPolicy: new(corev1.PreemptNever)}})
}

func TestEveryFieldOfAPolicyIsTranslated(t *testing.T) {
	got, problem := policyOf(t, `defaults: {minRuntime: 1h, maxRuntime: 2d, priorityClassName: build},
		limits: {minRuntime: "0", maxRuntime: 1w, gpusPerJob: 64, gpusPerUser: 0.5, jobsPerUser: 0, priorityClasses: [train, build]},
		eviction: {maxGracePeriod: 5m, disruptionPatience: 0s}`)
	want := model.Policy{
		Name: "p", DefaultContract: new(time.Hour), DefaultRunLimit: new(48 * time.Hour),
		DefaultClass: &model.Class{Name: "build", Priority: 100, NeverPreempts: true, Preemptibility: model.NonPreemptible},
		MaxContract:  new(time.Duration(0)), MaxRunLimit: new(168 * time.Hour),
		GPUsPerJob: new(int64(64 * model.OneGPU)), GPUsPerUser: new(int64(model.OneGPU / 2)), JobsPerUser: new(0), Classes: []string{"train", "build"},
		MaxGrace: new(5 * time.Minute), Patience: new(time.Duration(0)),
	}
	if diff := cmp.Diff(want, got); diff != "" || problem != "" {
		t.Errorf("%s (-want +got):\n%s", problem, diff)
	}
}

func TestAFaultyFieldLeavesTheOtherLimitsInForce(t *testing.T) {
	for field, fault := range map[string]string{
		"maxRuntime: 0s": "is zero", "minRuntime: -1h": "not a duration", "gpusPerUser: -1": "from 0 to", "jobsPerUser: -1": "0 or more",
	} {
		got, problem := policyOf(t, "limits: {gpusPerJob: 1, "+field+"}")
		if diff := cmp.Diff(model.Policy{Name: "p", GPUsPerJob: new(int64(model.OneGPU))}, got); diff != "" || !strings.Contains(problem, fault) {
			t.Errorf("%s: got the problem %q, want %q\n%s", field, problem, fault, diff)
		}
	}
}

func TestDefaultsBeyondLimits(t *testing.T) {
	got := DefaultsBeyondLimits([]model.Policy{
		{Name: "top", Queues: []string{"top"}, MaxContract: new(time.Hour), DefaultRunLimit: new(time.Hour)},
		{Name: "below", Queues: []string{"team"}, DefaultContract: new(2 * time.Hour), MaxRunLimit: new(time.Minute)},
		{Name: "own", Queues: []string{"loop"}, DefaultClass: &model.Class{Name: "build"}, Classes: []string{"train"}},
	}, map[string]string{"team": "top", "loop": "loop"})
	want := map[string]string{
		"below": `spec.defaults.minRuntime is beyond spec.limits.minRuntime of the QueuePolicy "top"`,
		"own":   `spec.defaults.priorityClassName is beyond spec.limits.priorityClasses of the QueuePolicy "own"`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
