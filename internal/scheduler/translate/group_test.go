package translate

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"allot.sh/allot/api"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

func TestQueueUnitsAndDefaults(t *testing.T) {
	got := Queue(parse[v2.Queue](t, `spec: {reclaimMinRuntime: 0s,
		resources: {gpu: {quota: 1.5, limit: -1, overQuotaWeight: 2}, memory: {quota: 2, limit: 1e30}}}`))
	want := model.Queue{
		Priority: 100, ReclaimMinRuntime: new(time.Duration), Weight: [3]float64{model.GPU: 2},
		Quota: model.Amounts{model.Memory: 2e6, model.GPU: 1_500_000},
		Limit: model.Amounts{model.Memory: model.Unlimited, model.GPU: model.Unlimited},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// CRDs that another scheduler installed admit all of these.
func TestInvalidQueuesAndGroupsHaveAProblem(t *testing.T) {
	for manifest, want := range map[string]string{
		`spec: {}`:                                        "spec.resources must be specified",
		`spec: {resources: {cpu: {limit: -2}}}`:           "spec.resources.cpu.limit is -2",
		`spec: {resources: {gpu: {overQuotaWeight: -1}}}`: "spec.resources.gpu.overQuotaWeight is -1",
		`spec: {resources: {}, preemptMinRuntime: soon}`:  `spec.preemptMinRuntime is "soon"`,
	} {
		if got := Queue(parse[v2.Queue](t, manifest)).Problem; !strings.Contains(got, want) {
			t.Errorf("%s: got %q", manifest, got)
		}
	}
	for manifest, want := range map[string]string{
		`spec: {minMember: -1}`:                                        "spec.minMember is negative",
		`spec: {preemptibility: maybe}`:                                `spec.preemptibility is "maybe"`,
		`spec: {preemptionDelay: -1s}`:                                 "spec.preemptionDelay",
		`spec: {subGroups: [{name: a}]}`:                               "neither minMember nor children",
		`spec: {subGroups: [{name: a, minSubGroup: 1}]}`:               "minSubGroup and no children",
		`spec: {minSubGroup: 2, subGroups: [{name: a, minMember: 1}]}`: "only 1 subgroup to",

		`spec: {topologyConstraint: {requiredTopologyLevel: rack}}`:                                       "names no topology",
		`spec: {subGroups: [{name: a, minMember: 1, topologyConstraint: {requiredTopologyLevel: rack}}]}`: "of subgroup a",
	} {
		if got := Group(parse[v2alpha2.PodGroup](t, manifest), nil).Problem; !strings.Contains(got, want) {
			t.Errorf("%s: got %q", manifest, got)
		}
	}
}

func TestPriorityAndPreemptibility(t *testing.T) {
	shipped := Classes{"high": {Value: 100}, "low": {Value: 99}}
	withDefault := Classes{"usual": &schedulingv1.PriorityClass{Value: 120, GlobalDefault: true}}
	for _, c := range []struct {
		spec     string
		classes  Classes
		priority int
		want     model.Preemptibility
	}{
		{"priorityClassName: low", shipped, 99, model.Preemptible},
		{"priorityClassName: high", shipped, 100, model.NonPreemptible},
		{"priorityClassName: high, preemptibility: preemptible", shipped, 100, model.Preemptible},
		{"priorityClassName: misspelt", shipped, 50, model.Preemptible},
		{"priorityClassName: misspelt", withDefault, 120, model.NonPreemptible},
	} {
		if g := Group(parse[v2alpha2.PodGroup](t, "spec: {"+c.spec+"}"), c.classes); g.Priority != c.priority || g.Preemptibility != c.want {
			t.Errorf("%s: got priority %d and preemptibility %d", c.spec, g.Priority, g.Preemptibility)
		}
	}
}

func TestOneTryInEachPool(t *testing.T) {
	const refused = `status: {schedulingConditions: [{nodePool: default}]}`
	for manifest, want := range map[string]bool{
		`{spec: {schedulingBackoff: 1}, ` + refused + `}`:                                                       true,
		`{spec: {schedulingBackoff: -1}, ` + refused + `}`:                                                      false,
		`{spec: {schedulingBackoff: 1}}`:                                                                        false,
		`{metadata: {labels: {kai.scheduler/node-pool: other}}, spec: {schedulingBackoff: 1}, ` + refused + `}`: false,
	} {
		if got := Group(parse[v2alpha2.PodGroup](t, manifest), nil).Parked; got != want {
			t.Errorf("%s: parked is %t", manifest, got)
		}
	}
}

// The stored form is a promise: this text must stay readable.
func TestHistoryIsStoredAndReadBack(t *testing.T) {
	at := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	history := model.History{Started: at.Add(-time.Hour), Evicted: at, Moves: []model.Move{{
		Owner: "job-uid", Node: "n1", Until: at.Add(2 * time.Minute),
		Size: model.Size{Amounts: model.Amounts{500, 1 << 30, 2 * model.OneGPU}, Named: []model.NamedAmount{{Name: "nvidia.com/gpu", Amount: 2, IsGPU: true}}},
	}}}
	stored := map[string]string{
		api.LastStartAnnotation: "2026-03-01T11:00:00Z", api.LastEvictionAnnotation: "2026-03-01T12:00:00Z", api.StaleSinceAnnotation: "", api.HistoryAnnotation: "", api.LatestStartAnnotation: "",
		api.MovesAnnotation: `{"version":1,"moves":[{"owner":"job-uid","node":"n1","requests":{"cpu":"500m","memory":"1Gi","nvidia.com/gpu":"2"},"until":"2026-03-01T12:02:00Z"}]}`,
	}
	if diff := cmp.Diff(stored, HistoryAnnotations(history)) + cmp.Diff(history, readHistory(stored)); diff != "" {
		t.Error(diff)
	}
}

func FuzzHistory(f *testing.F) {
	f.Add(`{"version":1,"moves":[{"node":"n","requests":{"cpu":"-1"}}]}`, "2026-03-01T12:00:00Z")
	f.Add(`{"version":1,"moves":[{"node":"n","requests":{"memory":"1e30"}}]}`, "yesterday")
	f.Fuzz(func(t *testing.T, moves, evicted string) {
		for _, m := range readHistory(map[string]string{api.MovesAnnotation: moves, api.LastEvictionAnnotation: evicted}).Moves {
			for _, amount := range m.Size.Amounts {
				if amount < 0 || amount > 2*model.MaxAmount {
					t.Errorf("a move holds %v", m.Size)
				}
			}
		}
	})
}
