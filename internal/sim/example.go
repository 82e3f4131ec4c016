package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/trace"
)

// ExampleNote says what the generated example is, for those who run it.
const ExampleNote = `This is a generated example. Research asks for more than its quota all week and borrows idle GPUs;
product reclaims its own during office hours, and training for each of its large gangs.
Replay your own jobs with --trace and --nodes.`

const day = 24 * time.Hour

// A team submits jobs at random moments of its daily hours.
type team struct {
	name       string
	quota      int // GPUs
	jobsPerDay int
	from, to   time.Duration // within the day
	pods, gpus []int         // to choose from
	typical    time.Duration // jobs last from half of this to half as long again
}

var exampleTeams = []team{
	{name: "research", quota: 32, jobsPerDay: 100, to: day, pods: []int{1}, gpus: []int{1, 2, 4, 8}, typical: 4 * time.Hour},
	{name: "product", quota: 32, jobsPerDay: 80, from: 9 * time.Hour, to: 17 * time.Hour, pods: []int{1}, gpus: []int{1, 2, 4}, typical: time.Hour},
	{name: "training", quota: 64, jobsPerDay: 2, to: day, pods: []int{4, 8}, gpus: []int{8}, typical: 8 * time.Hour},
}

// example returns a week of three teams that share a cluster. It is always the same.
func example() Scenario {
	const gpusPerNode = 8
	var scenario Scenario
	random := rand.New(rand.NewPCG(1, 1))
	gpus := 0
	for _, t := range exampleTeams {
		scenario.Queues = append(scenario.Queues, borrowingQueue(t.name, t.quota))
		scenario.Jobs = append(scenario.Jobs, t.week(random)...)
		gpus += t.quota
	}
	scenario.Nodes = trace.EqualNodes(gpus/gpusPerNode, gpusPerNode)
	return scenario
}

func (t team) week(random *rand.Rand) []trace.Job {
	between := func(from, to time.Duration) time.Duration {
		return (from + time.Duration(random.Int64N(int64(to-from)))).Truncate(time.Second)
	}
	oneOf := func(choices []int) int { return choices[random.IntN(len(choices))] }
	jobs := make([]trace.Job, 7*t.jobsPerDay)
	for i := range jobs {
		jobs[i] = trace.Job{
			Name:     fmt.Sprintf("%s-%d", t.name, i),
			Queue:    t.name,
			Submit:   time.Duration(i/t.jobsPerDay)*day + between(t.from, t.to),
			Duration: between(t.typical/2, t.typical*3/2),
			Priority: trace.DefaultPriority,
			Pods:     oneOf(t.pods),
			Size:     model.Amounts{model.GPU: int64(oneOf(t.gpus)) * model.OneGPU},
		}
	}
	return jobs
}
