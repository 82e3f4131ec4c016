package sim

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/inspect/snapshot"
	"allot.sh/allot/internal/model"
)

func queueManifest(name, gpu string) string {
	const others = "cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}"
	return "---\n{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: " + name + "}, spec: {resources: {gpu: {limit: -1, " + gpu + "}, " + others + "}}}\n"
}

func budgetManifest(name, percent string) string {
	return "---\n{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: " + name + "}, spec: {percent: " + percent + "}}\n"
}

// load reads sources from a new folder that holds some files.
func load(t *testing.T, sources Sources, files map[string]string) (scenarios []Scenario, warnings []string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sources.Format = "csv"
	scenarios, err := sources.Load(nil, func(m string) { warnings = append(warnings, m) })
	if err != nil {
		t.Fatal(err)
	}
	return scenarios, warnings
}

const jobsHeader = "job,queue,submit,duration,pods,gpus,min_runtime,max_runtime\n"

func TestAPolicyIsTriedOnASnapshot(t *testing.T) {
	taken := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	size := func(gpus int64) model.Size {
		return model.Size{Amounts: model.Amounts{model.GPU: gpus * model.OneGPU}}
	}
	pod := func(id, group, node string) model.Pod {
		p := model.Pod{
			PodInfo: model.PodInfo{ID: model.PodID(id), Name: id, Group: model.GroupID(group), Owner: group, Node: node, Grace: 20 * time.Second},
			Needs:   model.Needs{Size: size(2)},
		}
		if node != "" {
			p.Phase, p.Bound = model.Running, taken.Add(-time.Hour)
		}
		return p
	}
	going := pod("going", "", "n")
	going.Deadline = taken.Add(5 * time.Second)
	var file bytes.Buffer
	if err := snapshot.Write(&file, engine.Snapshot{
		Time: taken, Settings: model.DefaultSettings(),
		Nodes:  []model.Node{{Name: "n", Slots: 10, Size: size(8)}},
		Queues: []model.Queue{borrowingQueue("a", 8), borrowingQueue("b", 0)},
		Groups: []model.Group{{ID: "elastic", Queue: "a", Min: 1}, {ID: "gang", Queue: "b", Min: 2}},
		Pods:   []model.Pod{pod("e1", "elastic", "n"), pod("e2", "elastic", "n"), pod("e3", "elastic", "n"), pod("g1", "gang", ""), pod("g2", "gang", ""), going},
	}, false); err != nil {
		t.Fatal(err)
	}
	scenarios, warnings := load(t, Sources{Snapshot: "s.json", Trace: "more.csv", Policies: []string{Given, "new.yaml"}}, map[string]string{
		"s.json": file.String(), "more.csv": jobsHeader + "late,a,100,10,1,2", "new.yaml": queueManifest("a", "quota: 4") + queueManifest("b", "quota: 4"),
	})
	for i, want := range []string{`
elastic 0-110 running n n n
gang never started
late 100-110 finished n
settled at 110`, `
elastic 0-130 running n
elastic 0-120 preempt n
elastic 0-20 reclaim n
elastic 130-130 running n
gang 20-130 running n n
late 120-130 finished n
settled at 130`} {
		if got := "\n" + story(Replay(t.Context(), scenarios[i])); got != want || len(warnings) > 0 {
			t.Errorf("%s: got %q:%s\nwant:%s", scenarios[i].Policy, warnings, got, want)
		}
	}
}

func TestEndlessJobsThatTakeTurnsEndAReplay(t *testing.T) {
	scenarios, _ := load(t, Sources{Trace: "jobs.csv", Nodes: "1x8", Policies: []string{Budgets}}, map[string]string{
		"jobs.csv": jobsHeader + "one,a,0,,1,8,3600\ntwo,b,0,,1,8,3600",
	})
	if result := Replay(t.Context(), scenarios[0]); result.Ending != Rotating || result.End > 8*day || len(result.Jobs[0].Runs) < 3 {
		t.Errorf("got %s at %s", result.Ending, result.End)
	}
}

func TestTakingTurnsGoesOnWhileAJobCanFinish(t *testing.T) {
	scenarios, _ := load(t, Sources{Trace: "jobs.csv", Nodes: "1x8", Policies: []string{Budgets}}, map[string]string{
		"jobs.csv": jobsHeader + "endless,a,0,,1,8,3600\nlong,b,0,1000000,1,8,3600",
	})
	result := Replay(t.Context(), scenarios[0])
	if runs := result.Jobs[1].Runs; result.Ending != Settled || runs[len(runs)-1].Outcome != Finished {
		t.Errorf("got %s at %s", result.Ending, result.End)
	}
}

func TestFaultsOfAPolicyAreWarnedOfOnce(t *testing.T) {
	_, warnings := load(t, Sources{Trace: "jobs.csv", Nodes: "nodes.csv", Manifests: []string{"budgets.yaml"}, Contract: new(time.Duration)}, map[string]string{
		"jobs.csv": jobsHeader + "1,A,0,1,1,1\n2,b,0,1,1,1", "nodes.csv": "node,gpus,pool\nx,8,\ny,8,spare",
		"budgets.yaml": budgetManifest("a", "70") + budgetManifest("b", "50") + budgetManifest("c", "5"),
	})
	want := []string{`pool "spare" has no queue`, "top-level queues add up to 120%", `budget "c" has no effect`, "--min-runtime"}
	if !slices.EqualFunc(warnings, want, strings.Contains) {
		t.Errorf("got %q", warnings)
	}
}

func TestDerivedPoliciesGiveTheSameAllocations(t *testing.T) {
	scenarios, _ := load(t, Sources{Trace: "jobs.csv", Nodes: "2x8", ByDemand: true, Policies: []string{Quota, FairShare, Budgets}}, map[string]string{
		"jobs.csv": jobsHeader + "1,a,0,36000,1,6\n2,b,0,36000,1,2,,600",
	})
	for i, want := range []struct {
		quota           int64
		weight, history float64
		budgets         []model.Budget
	}{
		{quota: 12 * model.OneGPU},
		{weight: 12, history: 1},
		{weight: 12, budgets: []model.Budget{{Queue: "a", Percent: 75}, {Queue: "b", Percent: 25}}},
	} {
		s := scenarios[i]
		if a := s.Queues[0]; a.Quota[model.GPU] != want.quota || a.Weight[model.GPU] != want.weight || s.Settings.HistoryWeight != want.history ||
			!reflect.DeepEqual(s.Budgets, want.budgets) || s.Allocations["b"] != 4 || s.Jobs[0].Contract != time.Hour || s.Jobs[1].Contract != 10*time.Minute {
			t.Errorf("got %+v", s)
		}
	}
}
