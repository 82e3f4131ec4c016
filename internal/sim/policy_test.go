package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
)

func policyManifest(name, spec string) string {
	return "---\n{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
}

// courses tells each job's runs in seconds, or why it had none.
func courses(result Result) string {
	var jobs []string
	for _, job := range result.Jobs {
		var runs []string
		for _, run := range job.Runs {
			runs = append(runs, fmt.Sprintf("[%.0f-%.0f %s]", run.Start.Seconds(), run.End.Seconds(), run.Outcome))
		}
		jobs = append(jobs, job.Name+" "+job.Reason+strings.Join(runs, ""))
	}
	return strings.Join(jobs, ", ")
}

func TestEveryFieldOfAQueuePolicyIsSimulated(t *testing.T) {
	const (
		header = "job,submit,duration,gpus,user,priority,priority_class,min_runtime,max_runtime,queue,pods\n"
		funded = "---\n{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: b}, spec: {project: red, percent: 100}}\n"
		urgent = "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 90}\n"
	)
	for _, c := range []struct{ spec, more, jobs, want string }{
		{"defaults: {maxRuntime: 100s}", "", "a,0,,1,,,,, b,0,,1,,,,,200", "a [0-130 expired], b [0-230 expired]"},
		{"limits: {maxRuntime: 100s}", "", "a,0,,1,,,,, b,0,,1,,,,,200", "a [0-130 expired], b MaxRuntimeTooLong"},
		{"defaults: {minRuntime: 1000s}", funded, "a,0,1500,8,,,,, b,10,10,8,,90,,60,", "a [0-1030 evicted][1040-1540 finished], b [1030-1040 finished]"},
		{"defaults: {minRuntime: 1000s}", funded, "a,0,1500,8,,,,0, b,10,10,8,,90,,60,", "a [0-40 evicted][50-1540 finished], b [40-50 finished]"},
		{"limits: {minRuntime: 1m}", funded, "a,0,10,1,,,,60, b,0,10,1,,,,61,", "a [0-10 finished], b ContractTooLong"},
		{"defaults: {priorityClassName: urgent}", urgent, "a,0,10,8,,50,,, b,0,10,8,,,build-preemptible,, c,0,10,8,,,,,", "a [20-30 finished], b [10-20 finished], c [0-10 finished]"},
		{"limits: {priorityClasses: [train]}", "", "a,0,10,1,,50,,, b,0,10,1,,,build,, c,0,10,1,,51,,,", "a [0-10 finished], b PriorityClassNotAllowed, c PriorityClassNotAllowed"},
		{"limits: {gpusPerJob: 2}", "", "a,0,10,2,,,,, b,0,10,3,,,,,", "a [0-10 finished], b OverJobLimit"},
		{"limits: {gpusPerUser: 2}", "", "a,0,10,2,ada,,,, b,1,10,1,ada,,,, c,2,10,2,bo,,,,", "a [0-10 finished], b [10-20 finished], c [2-12 finished]"},
		{"limits: {jobsPerUser: 1}", "", "a,0,10,1,ada,,,, b,1,10,1,ada,,,, c,2,10,1,bo,,,,", "a [0-10 finished], b [10-20 finished], c [2-12 finished]"},
		{"eviction: {maxGracePeriod: 5s}", "", "a,0,100,8,,,,, b,10,10,8,,90,,,", "a [0-15 evicted][25-115 finished], b [15-25 finished]"},
	} {
		t.Run(c.spec, func(t *testing.T) {
			scenarios, warnings := load(t, Sources{Trace: "jobs.csv", Nodes: "1x8", Manifests: []string{"p.yaml"}}, map[string]string{
				"jobs.csv": header + strings.ReplaceAll(c.jobs+" ", " ", ",Red,1\n"), "p.yaml": policyManifest("p", "project: red, "+c.spec) + c.more,
			})
			scenarios[0].Grace = 30 * time.Second
			if got := courses(Replay(t.Context(), scenarios[0])); got != c.want || len(warnings) > 0 {
				t.Errorf("got  %s\nwant %s\nwarnings: %q", got, c.want, warnings)
			}
		})
	}
}

func TestFaultsOfAQueuePolicyAreWarnedOf(t *testing.T) {
	_, got := load(t, Sources{Trace: "jobs.csv", Nodes: "1x8", Manifests: []string{"p.yaml"}}, map[string]string{
		"jobs.csv": "job,queue,submit,duration,pods,gpus,priority_class\na,red,0,1,1,1,rare\n",
		"p.yaml": policyManifest("blue", "") + policyManifest("lab", "department: lab") +
			policyManifest("red", "defaults: {maxRuntime: 2d, priorityClassName: odd}, limits: {maxRuntime: 1d}"),
	})
	want := []string{
		`the queue policy "lab" has no effect: department "lab" has no queue`,
		`in the queue policy "red", spec.defaults.priorityClassName has no effect: there is no PriorityClass "odd"; add its manifest`,
		`the queue policy "blue" has no effect: there is no queue "blue"`,
		`in the queue policy "red", spec.defaults.maxRuntime is beyond spec.limits.maxRuntime of the QueuePolicy "red"`,
		`there is no PriorityClass "rare", so its jobs have the priority 50; add its manifest`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAQueuePolicyIsTriedOnRunningWork(t *testing.T) {
	taken := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	began := model.Terms{Home: model.Home{Queue: "red"}, Started: taken.Add(-time.Hour)}
	gpus := model.Size{Amounts: model.Amounts{model.GPU: 8 * model.OneGPU}}
	cluster := &engine.Snapshot{
		Time: taken, Settings: model.DefaultSettings(),
		Nodes: []model.Node{{Name: "n", Size: gpus, Slots: 9}}, Queues: []model.Queue{borrowingQueue("red", 8)},
		Groups: []model.Group{{ID: "g", Queue: "red", Min: 1, Began: &began, History: model.History{Started: began.Started}}},
		Pods: []model.Pod{{
			PodInfo: model.PodInfo{ID: "p", Name: "p", Group: "g", Node: "n", Phase: model.Running, Bound: began.Started, Grace: 24 * time.Hour},
			Needs:   model.Needs{Size: gpus},
		}},
	}
	scenarios, _ := load(t, Sources{Cluster: cluster, Manifests: []string{"p.yaml"}}, map[string]string{
		"p.yaml": policyManifest("red", "limits: {maxRuntime: 61m}, eviction: {maxGracePeriod: 1m}"),
	})
	scenarios[0].Until = time.Hour
	if got, want := courses(Replay(t.Context(), scenarios[0])), "g [0-120 expired]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAQueueIsOneInAnyCase(t *testing.T) {
	scenarios, warnings := load(t, Sources{Trace: "jobs.csv", Nodes: "1x8"}, map[string]string{"jobs.csv": jobsHeader + "a,RED,0,1,1,1,,\nb,red,0,1,1,1,,\n"})
	if s := scenarios[0]; len(s.Queues) != 1 || s.Jobs[1].Queue != "RED" || !slices.Equal(warnings, []string{`the queue "red" is taken to be "RED"`}) {
		t.Errorf("got the queues %+v and the warnings %q", s.Queues, warnings)
	}
}

func TestBudgetsDecideWhereQueuesAreMadeUp(t *testing.T) {
	files := map[string]string{"jobs.csv": "job,queue,submit,duration,pods,gpus,priority\nserve,green,0,60,1,1,100\n"}
	for i := range 400 {
		files["jobs.csv"] += fmt.Sprintf("r%d,red,0,3600,1,1,\nb%[1]d,blue,0,3600,1,1,\n", i)
	}
	const budget = "---\n{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: %s}, spec: {percent: %d}}\n"
	for name, red := range map[string]int{"today": 80, "cut": 60} {
		files[name] = fmt.Sprintf(budget+budget, "red", red, "blue", 90-red)
	}
	scenarios, warnings := load(t, Sources{Trace: "jobs.csv", Nodes: "1x10", Policies: []string{"today", "cut"}}, files)
	if len(warnings) > 0 {
		t.Errorf("got warnings %q", warnings)
	}
	for i, want := range []float64{80.0 / 90, 60.0 / 90} {
		scenarios[i].Until = 30 * time.Hour
		started := map[string]float64{}
		for _, job := range Replay(t.Context(), scenarios[i]).Jobs {
			started[job.Queue] += float64(min(1, len(job.Runs)))
		}
		if got := started["red"] / (started["red"] + started["blue"]); got < want-0.03 || got > want+0.03 || started["green"] != 1 {
			t.Errorf("%s: started %v, want %.2f for red, and green's non-preemptible job", scenarios[i].Policy, started, want)
		}
	}
}
