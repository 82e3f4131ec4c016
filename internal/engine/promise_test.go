package engine_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"allot.sh/allot/internal/model"
)

// TestPromisesAreKept streams jobs at a healthy cluster, with restarts. A job that was
// promised a start must have started by then, unless better-placed work has come between.
// The judge checks meanwhile that no contract is broken.
func TestPromisesAreKept(t *testing.T) {
	var kept, void int
	for seed := range *seeds / 3 {
		p := promises{world: newWorld(), author: author{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}, open: map[model.GroupID]time.Time{}}
		p.onPass = p.watch
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			if script, err := p.play(p.write()); err != nil {
				t.Errorf("seed %d: %v, after:\n%s", seed, err, script)
			}
		})
		kept, void = kept+p.kept, void+p.void
	}
	if t.Logf("%d promises kept, %d void", kept, void); kept < *seeds/6 {
		t.Errorf("too few promises were put to the test")
	}
}

type promises struct {
	*world
	author     author
	open       map[model.GroupID]time.Time
	leaving    map[model.PodID]bool // in this pass
	kept, void int
}

func (p *promises) write() string {
	a := &p.author
	a.line("settings %s", a.maybe(3, "debug-lane=10"))
	a.line("node n copies=%d", 2+a.IntN(3))
	queues := []string{"a", "b", "c"}[:1+a.IntN(3)]
	budgeted := a.IntN(3) > 0
	for _, q := range queues {
		a.line("queue %s quota=%s %s", q, a.oneOf("0", "0", "8", "16"), a.maybe(5, "limit=16", "preempt-min-runtime=20m"))
		if budgeted {
			a.line("budget %s %d", q, 10+a.IntN(23))
		}
	}
	for i := range 40 {
		size := a.oneOf("gpus=1 copies=4", "gpus=2 copies=2", "gpus=4", "gpus=4", "gpus=8", "gpus=8 pods=2", "gpus=2 pods=3")
		terms := a.oneOf("run-limit=30m", "run-limit=2h", "run-limit=1h non-preemptible", "run-limit=1h priority=1", "")
		if budgeted {
			terms = a.oneOf("contract=20m", "contract=1h", "contract=3h", "contract=3h run-limit=4h", "contract=1h run-limit=1h", terms)
		}
		a.line("job j%d queue=%s %s %s stop=%s", i, a.oneOf(queues...), size, terms, a.oneOf("0s", "30s"))
		a.line("run %dm", a.IntN(20))
		if a.line("%s", a.maybe(8, "restart")); a.IntN(3) == 0 {
			a.line("succeed j%d", a.IntN(i+1))
		}
	}
	a.line("run 5h")
	return a.String()
}

// watch follows the promises through one pass, before its decisions are carried out.
func (p *promises) watch(d model.Decisions) {
	p.leaving = map[model.PodID]bool{}
	var takers []model.GroupID
	for _, s := range d.Starts {
		takers = append(takers, s.Group)
		if _, promised := p.open[s.Group]; promised {
			p.kept++
			delete(p.open, s.Group)
		}
	}
	for _, c := range d.Claims {
		for _, v := range c.Evictions {
			p.leaving[v.Pod] = true
		}
		if len(c.Holds) > 0 {
			takers = append(takers, c.Group)
		}
	}
	for _, id := range d.Released {
		takers = append(takers, p.pods[id].Group) // it may have taken room and lost it again
	}
	for id, start := range p.open {
		switch {
		case p.displaced(p.jobs[id], takers):
			p.void++
			delete(p.open, id)
		case p.now.After(start):
			failf("%s was promised a start by %s", id, start.Sub(epoch))
		}
	}
	for _, id := range d.Changed {
		if plan := p.engine.History(id).Plan; !plan.Start.IsZero() && p.open[id].IsZero() && !p.displaced(p.jobs[id], nil) {
			p.open[id] = plan.Start
			p.note("%s", fmt.Sprint("promise ", id, " ", plan.Nodes, " by ", plan.Start.Sub(epoch)))
		}
	}
}

// displaced reports whether better-placed work has taken room or seniority, or has come to be in the job's way.
func (p *promises) displaced(j *job, takers []model.GroupID) bool {
	for _, id := range takers {
		if other := p.jobs[id]; other != j && p.betterPlaced(other, j) {
			return true
		}
	}
	for _, other := range p.jobs {
		if other.Queue == j.Queue && other != j && p.engine.Verdict(other.ID).Senior && p.betterPlaced(other, j) {
			return true
		}
	}
	for _, pod := range p.pods {
		for _, node := range j.History.Plan.Nodes {
			other := p.jobs[pod.Group]
			ends := other.RunLimit > 0 && !p.now.Add(other.RunLimit-other.ran).After(j.History.Plan.Due)
			if (pod.running() && pod.Node == node || pod.Nominated == node) && other.Queue != j.Queue && !ends && p.betterPlaced(other, j) {
				return true
			}
		}
	}
	return p.contractOf(j) == 0 && p.gpusOf(j) > entitlement(p.engine.Share(j.Queue))
}

func (p *promises) gpusOf(j *job) (gpus int64) {
	for _, pod := range p.pods {
		if pod.Group == j.ID && pod.Deadline.IsZero() {
			gpus += pod.Needs.Size.Amounts[model.GPU]
		}
	}
	return gpus
}

func (p *promises) betterPlaced(other, j *job) bool {
	free := func(j *job) bool {
		return len(p.budgets) > 0 && j.Contract == 0 && j.Preemptibility == model.Preemptible
	}
	if other.Queue == j.Queue {
		large := p.contractOf(other) > 0 && p.gpusOf(other) > 8*model.OneGPU
		if free(j) != free(other) {
			return free(j)
		}
		return other.Priority > j.Priority || other.Priority == j.Priority && (large || other.Created.Before(j.Created))
	}
	theirs, held := p.engine.Share(other.Queue), p.held(other.Queue)
	if len(p.budgets) == 0 {
		return held <= entitlement(theirs) || p.held(j.Queue)+p.gpusOf(j) > entitlement(p.engine.Share(j.Queue))
	}
	return held <= theirs.Quota[model.GPU] ||
		other.Contract > 0 && (j.Contract == 0 || p.engine.Standing(other.Queue).Ratio <= p.engine.Standing(j.Queue).Ratio)
}

func (p *promises) held(queue string) (gpus int64) {
	for _, pod := range p.pods {
		if pod.running() && !p.leaving[pod.ID] && p.jobs[pod.Group].Queue == queue {
			gpus += pod.Needs.Size.Amounts[model.GPU]
		}
	}
	return gpus
}

func entitlement(s model.Share) int64 { return max(s.Fair[model.GPU], s.Quota[model.GPU]) }
