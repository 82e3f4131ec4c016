package translate

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

func TestAGangsLifeIsStored(t *testing.T) {
	const version1 = `{"version":1,"vacant":"2026-03-01T11:00:00Z","met":[{"min":2},{"subgroup":"w","min":3}],` +
		`"finished":[{"subgroup":"init","listed":1,"gone":2}],` +
		`"vacancies":[{"subgroup":"w","nodes":["a","b"],"milliCPUs":500,"microGPUs":1000000,"named":[{"name":"nvidia.com/gpu","amount":1,"isGPU":true}]}]}`
	size := model.Size{Amounts: model.Amounts{model.CPU: 500, model.GPU: model.OneGPU}, Named: []model.NamedAmount{{Name: "nvidia.com/gpu", Amount: 1, IsGPU: true}}}
	want := model.History{
		Met: []model.Minimum{{Min: 2}, {Subgroup: "w", Min: 3}}, Finished: []model.Finished{{Subgroup: "init", Listed: 1, Gone: 2}},
		Vacancies: []model.Vacancy{{Subgroup: "w", Node: "a", Size: size}, {Subgroup: "w", Node: "b", Size: size}},
		Vacant:    time.Date(2026, 3, 1, 11, 0, 0, 0, time.UTC),
	}
	if got := readHistory(map[string]string{api.HistoryAnnotation: version1}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := HistoryAnnotations(want)[api.HistoryAnnotation]; got != version1 {
		t.Errorf("stored as %s", got)
	}
}

func TestFollowersAreJudgedByTheirTemplate(t *testing.T) {
	const text = `[{ownLeader: true, near: rack, spec: {nodeSelector: {a: b}, containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 2, nvidia.com/gpu: 4}}}]}}]`
	var followers []api.Followers
	if err := yaml.UnmarshalStrict([]byte(text), &followers); err != nil {
		t.Fatal(err)
	}
	want := []model.Followers{{
		Subgroups: []string{""}, OwnLeader: true, Near: "rack",
		Size: model.Size{Amounts: model.Amounts{model.CPU: 1000, model.GPU: 4 * model.OneGPU}, Named: []model.NamedAmount{{Name: "nvidia.com/gpu", Amount: 4, IsGPU: true}}},
		Nodes: model.NodeRules{
			Selector:    equalities(map[string]string{"a": "b"}),
			Tolerations: []model.Toleration{{Key: "nvidia.com/gpu", AnyValue: true, Effect: "NoSchedule"}},
		},
	}}
	var p problems
	if got := p.followers(FollowersAnnotation(followers)); !reflect.DeepEqual(got, want) || p.first != "" {
		t.Errorf("got %+v and the problem %q, want %+v", got, p.first, want)
	}
	for text, want := range map[string]string{
		`{"version":2}`: "cannot be read",
		`{"version":1,"followers":[{"requests":{"cpu":"1e999999999"}}]}`: "more than a pod may",
	} {
		var p problems
		if got := p.followers(text); got != nil || !strings.Contains(p.first, want) {
			t.Errorf("%s: got %+v and the problem %q", text, got, p.first)
		}
	}
}
