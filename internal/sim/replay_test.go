package sim

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/model"
)

// scenarioOf loads rows of a trace. Its queues get equal quotas.
func scenarioOf(t *testing.T, nodes, jobs string) Scenario {
	t.Helper()
	if strings.Contains(nodes, "\n") {
		path := filepath.Join(t.TempDir(), "nodes.csv")
		if err := os.WriteFile(path, []byte(nodes), 0o600); err != nil {
			t.Fatal(err)
		}
		nodes = path
	}
	text := "job,queue,submit,duration,pods,gpus,priority,models,min_runtime,max_runtime\n" + jobs
	scenarios, err := Sources{Trace: "-", Format: "csv", Nodes: nodes}.Load(strings.NewReader(text), func(m string) { t.Log(m) })
	if err != nil {
		t.Fatal(err)
	}
	scenarios[0].Grace = 10 * time.Second
	return scenarios[0]
}

// story tells each run on a line, and then how the replay ended.
func story(result Result) string {
	var lines []string
	for _, job := range result.Jobs {
		for _, run := range job.Runs {
			outcome := string(run.Outcome)
			if run.Outcome == Evicted {
				outcome = run.Rule.String()
			}
			lines = append(lines, fmt.Sprintf("%s %g-%g %s %s", job.Name, run.Start.Seconds(), run.End.Seconds(), outcome, strings.Join(run.Places, " ")))
		}
		if len(job.Runs) == 0 {
			lines = append(lines, job.Name+" never started")
		}
	}
	return strings.Join(append(lines, fmt.Sprintf("%s at %g", result.Ending, result.End.Seconds())), "\n")
}

func TestReplay(t *testing.T) {
	for _, test := range []struct {
		name, nodes, jobs string
		change            func(*Scenario)
		want              string
	}{{
		name: "a gang waits for all its room, whatever the order of the file", nodes: "2x8",
		jobs: "gang,a,5,50,2,8\nsmall,a,0,100,1,1",
		want: `
small 0-100 finished node-0
gang 100-150 finished node-0 node-1
settled at 150`,
	}, {
		name: "an evicted job holds its GPUs for the grace, and keeps its progress and its age", nodes: "1x8",
		jobs: "old,a,0,100,1,8\nnewer,a,20,5,1,8\nurgent,a,30,50,1,8,75",
		want: `
old 0-40 preempt node-0
old 90-160 finished node-0
newer 160-165 finished node-0
urgent 40-90 finished node-0
settled at 165`,
	}, {
		name: "fractions share a GPU, which is whole again when the last has gone", nodes: "1x2",
		jobs: "most,a,0,100,1,0.6\nmore,a,1,200,1,0.7\nrest,a,2,148,1,0.4\nwhole,a,3,10,1,1\nlate,a,170,10,2,0.5",
		want: `
most 0-100 finished node-0/0
more 1-201 finished node-0/1
rest 2-150 finished node-0/0
whole 150-160 finished node-0
late 170-180 finished node-0/0 node-0/0
settled at 201`,
	}, {
		name: "with no grace, a reclaim takes no time", nodes: "1x8",
		jobs:   "borrower,a,0,100,1,8\nowner,b,30,50,1,4",
		change: func(s *Scenario) { s.Grace = 0 },
		want: `
borrower 0-30 reclaim node-0
borrower 80-150 finished node-0
owner 30-80 finished node-0
settled at 150`,
	}, {
		name: "the engine is woken when a minimum runtime ends", nodes: "1x8",
		jobs:   "borrower,a,0,,1,8\nowner,b,30,50,1,4",
		change: func(s *Scenario) { s.Queues[0].ReclaimMinRuntime = new(10 * time.Minute) },
		want: `
borrower 0-610 reclaim node-0
borrower 660-660 running node-0
owner 610-660 finished node-0
settled at 660`,
	}, {
		name: "a moved job comes back on another node", nodes: "2x8",
		jobs: "left,a,0,1000,1,4\nbrief,a,1,9,1,4\nright,a,2,1000,1,3\nwhole,a,20,10,1,8",
		want: `
left 0-1000 finished node-0
brief 1-10 finished node-0
right 2-30 consolidation node-1
right 30-1012 finished node-0
whole 30-40 finished node-1
settled at 1012`,
	}, {
		name: "a job keeps to its models", nodes: "node,gpus,model\nold,1,T4\nnew,8,H100\n",
		jobs: "picky,a,0,1,1,1,,A100|H100\nhopeless,a,0,1,1,1,,B200",
		want: `
picky 0-1 finished new
hopeless never started
settled at 1`,
	}, {
		name: "a job with no work frees its GPUs at once", nodes: "1x1",
		jobs: "a,a,0,0,1,1\nb,a,0,1,1,1",
		want: `
a 0-0 finished node-0
b 0-1 finished node-0
settled at 1`,
	}, {
		name: "time runs out on an endless job", nodes: "1x8",
		jobs:   "service,a,0,,1,1",
		change: func(s *Scenario) { s.Until = time.Minute },
		want: `
service 0-60 running node-0
until at 60`,
	}, {
		name: "time runs out on a leaving job, before a later one is submitted", nodes: "1x8",
		jobs:   "low,a,0,100,1,8\nhigh,a,55,5,1,8,75\nlater,a,61,1,1,1",
		change: func(s *Scenario) { s.Until = time.Minute },
		want: `
low 0-60 running node-0
high never started
until at 60`,
	}, {
		name: "a job ends at its run limit, which counts all its runs", nodes: "1x8",
		jobs: "long,a,0,500,1,8,,,,100\nurgent,a,30,50,1,8,75\nexact,a,300,20,1,8,,,,20",
		want: `
long 0-40 preempt node-0
long 90-170 expired node-0
urgent 40-90 finished node-0
exact 300-320 finished node-0
settled at 320`,
	}, {
		name: "so does one that is endless and cannot be evicted", nodes: "1x8",
		jobs: "service,a,0,,1,8,100,,,100",
		want: `
service 0-110 expired node-0
settled at 110`,
	}, {
		name: "under budgets, a job that can never start does not keep the replay going", nodes: "1x8",
		jobs:   "huge,a,0,1,2,8,,,60\nsmall,a,0,100,1,1,,,60",
		change: func(s *Scenario) { s.Budgets = []model.Budget{{Queue: "a", Percent: 100}} },
		want: `
huge never started
small 0-100 finished node-0
settled at 100`,
	}, {
		name: "a job runs in its queue's pool", nodes: "node,gpus,pool\nplain,8,default\nfast,8,h100\n",
		jobs:   "one,a,0,1,1,8\ntwo,b,0,1,1,8\nthree,a,0,1,1,8",
		change: func(s *Scenario) { s.Queues[0].Pool = "h100" },
		want: `
one 0-1 finished fast
two 0-1 finished plain
three 1-2 finished fast
settled at 2`,
	}, {
		name: "a trace's capitals find a cluster's queue", nodes: "1x8",
		jobs:   "job,teamA,0,1,1,1",
		change: func(s *Scenario) { s.Queues[0].Name = "teama" },
		want: `
job 0-1 finished node-0
settled at 1`,
	}} {
		t.Run(test.name, func(t *testing.T) {
			scenario := scenarioOf(t, test.nodes, test.jobs)
			if test.change != nil {
				test.change(&scenario)
			}
			if got := "\n" + story(Replay(t.Context(), scenario)); got != test.want {
				t.Errorf("got:%s\nwant:%s", got, test.want)
			}
		})
	}
}

func TestJobsThatNeverStartSayWhy(t *testing.T) {
	scenario := scenarioOf(t, "1x8", "huge,a,0,1,1,16\nlost,b,0,1,1,1")
	scenario.Queues = scenario.Queues[:1]
	jobs := Replay(t.Context(), scenario).Jobs
	for i, want := range []string{"GPU", "not exist"} {
		if job := jobs[i]; job.Reason == "" || !strings.Contains(job.Explain(), want) {
			t.Errorf("%s: %s: %q lacks %q", job.Name, job.Reason, job.Explain(), want)
		}
	}
}

func TestCancellingEndsAReplay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := story(Replay(ctx, example())); got != "interrupted at 0" {
		t.Errorf("got %s", got)
	}
}

func TestTheExampleCouldReallyHappen(t *testing.T) {
	scenario := example()
	scenario.Settings, scenario.Grace = model.DefaultSettings(), 30*time.Second
	result := Replay(t.Context(), scenario)
	if !reflect.DeepEqual(result, Replay(t.Context(), scenario)) {
		t.Error("two replays differ")
	}

	changes := map[string]map[time.Duration]int64{} // of the GPUs held, by node and time
	for _, node := range scenario.Nodes {
		changes[node.Name] = map[time.Duration]int64{}
	}
	for _, job := range result.Jobs {
		var work time.Duration
		for _, run := range job.Runs {
			work += run.Work
			for i, node := range run.Places {
				changes[node][run.Start] += job.PodSize(i)[model.GPU]
				changes[node][run.End] -= job.PodSize(i)[model.GPU]
			}
		}
		if work != job.Duration {
			t.Errorf("%s did %s of its %s of work", job.Name, work, job.Duration)
		}
	}
	for _, node := range scenario.Nodes {
		var held int64
		for _, at := range slices.Sorted(maps.Keys(changes[node.Name])) {
			if held += changes[node.Name][at]; held > node.Size[model.GPU] {
				t.Fatalf("%s is overfull at %s", node.Name, at)
			}
		}
	}
}
