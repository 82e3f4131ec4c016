package translate

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

// The release at commit d100473 wrote the annotations of these PodGroups. Never write them again.
func TestReleasedPodGroupsKeepTheirHistory(t *testing.T) {
	for name, history := range releasedHistories() {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile("testdata/d100473/" + name + ".yaml")
			if err != nil {
				t.Fatal(err)
			}
			want := model.Group{
				ID: GroupID("lab", name), Queue: "vision", Created: marchFirst(6, 0, 0), Priority: 50, Preemptibility: model.Preemptible, Min: 2,
				User: "namespace:lab", Contract: 2 * time.Hour, RunLimit: 24 * time.Hour, History: history,
			}
			got := Group(parse[v2alpha2.PodGroup](t, string(text)), nil)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func marchFirst(hour, minute, second int) time.Time {
	return time.Date(2026, time.March, 1, hour, minute, second, 0, time.UTC)
}

func releasedHistories() map[string]model.History {
	twoGPUs := model.Size{
		Amounts: model.Amounts{model.CPU: 8500, model.Memory: 64 << 30, model.GPU: 2 * model.OneGPU},
		Named:   []model.NamedAmount{{Name: "nvidia.com/gpu", Amount: 2, IsGPU: true}, {Name: "rdma/hca", Amount: 1}},
	}
	noGPU := model.Size{Amounts: model.Amounts{model.CPU: 250, model.Memory: 512 << 20}}
	return map[string]model.History{
		"running":  {Started: marchFirst(7, 0, 1)},
		"overtook": {Started: marchFirst(8, 30, 1), Overtook: marchFirst(8, 30, 0).Add(400 * time.Millisecond)},
		"broken":   {Started: marchFirst(7, 0, 1), Broken: marchFirst(11, 59, 30)},
		"moving": {
			Started: marchFirst(7, 0, 1), Evicted: marchFirst(12, 0, 0),
			Moves: []model.Move{
				{Owner: "job-uid", Node: "gpu-1", Size: twoGPUs, Until: marchFirst(12, 2, 30)},
				{Owner: "launcher-uid", Node: "cpu-1", Size: noGPU, Until: marchFirst(12, 2, 10)},
			},
		},
		"promised": {
			Started: marchFirst(7, 0, 1), Evicted: marchFirst(9, 15, 0),
			Ran: 2*time.Hour + 14*time.Minute + 59250*time.Millisecond, Counted: marchFirst(9, 15, 0).Add(-750 * time.Millisecond),
			Plan: model.Plan{Nodes: []string{"gpu-1", "gpu-2"}, Due: marchFirst(14, 0, 0), Start: marchFirst(14, 0, 30)},
		},
	}
}
