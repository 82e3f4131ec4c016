package report

import (
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim"
	"allot.sh/allot/internal/sim/trace"
)

const hour = time.Hour

func job(name, queue string, gpus int64, submit time.Duration, runs ...sim.Run) *sim.Record {
	size := model.Amounts{model.GPU: gpus * model.OneGPU}
	for i := range runs {
		runs[i].GPUs = size[model.GPU]
	}
	return &sim.Record{Job: trace.Job{Name: name, Queue: queue, Submit: submit, Pods: 1, Size: size}, Runs: runs}
}

func blocked(name, reason, message string) *sim.Record {
	record := job(name, "blue", 9, 5*hour)
	record.Reason, record.Explain = reason, func() string { return message }
	return record
}

// tenHours is a replay on 8 GPUs, from hour 1 to hour 11, whose figures can be checked by hand.
func tenHours() (sim.Scenario, sim.Result) {
	four := model.Amounts{model.GPU: 4 * model.OneGPU}
	scenario := sim.Scenario{Nodes: trace.EqualNodes(1, 8), Allocations: map[string]float64{"org": 8, "red": 4, "blue": 4}, Queues: []model.Queue{
		{Name: "red", Parent: "org", Quota: four},
		{Name: "blue", Parent: "org", Quota: four},
		{Name: "org", Quota: model.Amounts{model.GPU: model.Unlimited}},
	}}
	return scenario, sim.Result{End: 11 * hour, Ending: sim.TimeUp, Jobs: []*sim.Record{
		job("borrower", "red", 8, hour,
			sim.Run{Start: hour, End: 4 * hour, Work: 2 * hour, Outcome: sim.Evicted, Rule: model.RuleReclaim},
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
Delivered:  77.8% of the 72 GPU-hours owed; the worst team got 50.0%
Waits:      median 0s, p90 1h, longest 1h
Evictions:  1 (reclaim 1)

QUEUE  PARENT  QUOTA      PEAK  GPU-HOURS  BORROWED  SHARE   OWED  DELIVERED  FINISHED  WAIT-P50  WAIT-P90  EVICTIONS
blue   org     4          4     16         0         25.0%   32    50.0%      1/4       1h        1h        0
org    -       unlimited  8     64         0         100.0%  80    80.0%      1/5       0s        1h        1
red    org     4          8     48         24        75.0%   40    100.0%     0/1       0s        0s        1

SIZE       JOBS  NEVER-STARTED  WAIT-P50  WAIT-P90  WAIT-MAX
2-7 GPUs   1     0              1h        1h        1h
8-15 GPUs  4     3              6h        6h        6h

NEVER-STARTED  REASON    EXAMPLE
2              TooLarge  y: No node fits. Details.
1              Odd       x: Very �[2Jodd.
`
	scenario, result := tenHours()
	if got := "\n" + New(scenario, result, 0).Text(); got != want {
		t.Errorf("got:%s\nwant:%s", got, want)
	}
}

func TestACycleOfParentsCountsEachJobOnce(t *testing.T) {
	scenario, result := tenHours()
	scenario.Queues[2].Parent = "red"
	for _, queue := range New(scenario, result, 0).Queues {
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

func TestOnlyContractsAreOwedAndDelivered(t *testing.T) {
	scenario, result := tenHours()
	result.Jobs[1].Contract = 10 * time.Minute // it asks for 4 GPUs from hour 3 to hour 8, and holds them for 4 hours
	got := New(scenario, result, 0)
	if got.Delivery != (Delivery{OwedGPUHours: 20, DeliveredGPUHours: 16}) || got.Sizes[0].Class != "debug" || got.Sizes[0].WaitSeconds.P90 != 3600 {
		t.Errorf("got %+v and %+v", got.Delivery, got.Sizes)
	}
}

func TestAWarmUpIsLeftOut(t *testing.T) {
	scenario, result := tenHours()
	got := New(scenario, result, 5*hour)
	if got.Seconds != 6*3600 || got.HeldGPUHours != 36 || got.OccupancyPercent != 75 || len(got.Evictions) != 0 || got.WaitSeconds != nil ||
		got.Delivery != (Delivery{OwedGPUHours: 48, DeliveredGPUHours: 36}) || len(got.Sizes) != 1 || got.Sizes[0].Jobs != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestUsersTextStaysTextInThePage(t *testing.T) {
	scenario, result := tenHours()
	const name = `</text><script>alert("x")</script>`
	scenario.Policy, scenario.Queues[0].Name, scenario.Allocations[name], result.Jobs[0].Queue = name, name, 4, name
	var page strings.Builder
	if err := WriteHTML(&page, []Report{New(scenario, result, 0), New(scenario, sim.Result{}, 0)}); err != nil {
		t.Fatal(err)
	}
	got := page.String()
	for _, unwanted := range []string{"<script", "ZgotmplZ", "NaN", "Inf", "http"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("the page holds %s", unwanted)
		}
	}
	if strings.Count(got, "<svg") != 4 || !strings.Contains(got, "&lt;script&gt;") {
		t.Errorf("got %s", got)
	}
}
