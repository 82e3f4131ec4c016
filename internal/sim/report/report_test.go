package report

import (
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/sim"
	"allot.sh/allot/internal/sim/trace"
)

const hour = time.Hour

func job(name, queue string, gpus int64, submit time.Duration, runs ...sim.Run) *sim.Record {
	size := engine.Amounts{engine.GPU: gpus * engine.OneGPU}
	return &sim.Record{Job: trace.Job{Name: name, Queue: queue, Submit: submit, Pods: 1, Size: size}, Runs: runs}
}

func blocked(name, reason, message string) *sim.Record {
	record := job(name, "blue", 9, 5*hour)
	record.Reason, record.Message = reason, message
	return record
}

// tenHours is a replay on 8 GPUs, from hour 1 to hour 11, whose figures can be checked by hand.
func tenHours() (sim.Scenario, sim.Result) {
	four := engine.Amounts{engine.GPU: 4 * engine.OneGPU}
	scenario := sim.Scenario{Nodes: trace.EqualNodes(1, 8), Queues: []engine.Queue{
		{Name: "red", Parent: "org", Quota: four},
		{Name: "blue", Parent: "org", Quota: four},
		{Name: "org", Quota: engine.Amounts{engine.GPU: engine.Unlimited}},
	}}
	return scenario, sim.Result{End: 11 * hour, Ending: sim.TimeUp, Jobs: []*sim.Record{
		job("borrower", "red", 8, hour,
			sim.Run{Start: hour, End: 4 * hour, Work: 2 * hour, Outcome: sim.Evicted, Rule: engine.Reclaim},
			sim.Run{Start: 8 * hour, End: 11 * hour, Work: 3 * hour, Outcome: sim.Running}),
		job("owner", "blue", 4, 3*hour, sim.Run{Start: 4 * hour, End: 8 * hour, Work: 4 * hour, Outcome: sim.Finished}),
		blocked("x", "Odd", "Very \x1b[2Jodd."),
		blocked("y", "TooLarge", "No node fits.\nDetails."),
		blocked("z", "TooLarge", "Nor this."),
	}}
}

func TestText(t *testing.T) {
	const want = `
Cluster:    1 node, 8 GPUs
Simulated:  10h, until the time was up
Jobs:       5 submitted, 1 finished, 1 running, 3 never started
Work done:  56 GPU-hours
Occupancy:  80.0%
Waits:      median 0s, p90 1h, longest 1h
Evictions:  1 (reclaim 1)

QUEUE  PARENT  QUOTA      PEAK  GPU-HOURS  BORROWED  SHARE   FINISHED  WAIT-P50  WAIT-P90  EVICTIONS
blue   org     4          4     16         0         25.0%   1/4       1h        1h        0
org    -       unlimited  8     64         0         100.0%  1/5       0s        1h        1
red    org     4          8     48         24        75.0%   0/1       0s        0s        1

NEVER-STARTED  REASON    EXAMPLE
2              TooLarge  y: No node fits. Details.
1              Odd       x: Very �[2Jodd.
`
	if got := "\n" + New(tenHours()).Text(); got != want {
		t.Errorf("got:%s\nwant:%s", got, want)
	}
}

func TestACycleOfParentsCountsEachJobOnce(t *testing.T) {
	scenario, result := tenHours()
	scenario.Queues[2].Parent = "red"
	for _, queue := range New(scenario, result).Queues {
		if queue.Jobs.Submitted > len(result.Jobs) {
			t.Errorf("%s has %d jobs", queue.Name, queue.Jobs.Submitted)
		}
	}
}

func TestWriteRuns(t *testing.T) {
	result := sim.Result{Jobs: []*sim.Record{
		job("=1+1", "q", 1, 0, sim.Run{End: 10 * time.Millisecond, Outcome: sim.Finished, Places: []string{"a", "b"}}),
		job("x,y", "q", 1, 0,
			sim.Run{Start: 100 * time.Second, End: 1000 * hour, Outcome: sim.Evicted, Places: []string{"@a"}},
			sim.Run{Start: 1000 * hour, End: 1001 * hour, Outcome: sim.Running, Places: []string{"b"}}),
		job("waiting", "q", 1, 0),
	}}
	const want = `job,start,end,outcome,placement
'=1+1,0,0.01,finished,a;b
"x,y",100,3600000,evicted,'@a
"x,y",3600000,,running,b
`
	var got strings.Builder
	if err := WriteRuns(&got, result); err != nil || got.String() != want {
		t.Errorf("got %v:\n%s", err, got.String())
	}
}
