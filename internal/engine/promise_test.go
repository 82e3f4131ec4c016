package engine_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"allot.sh/allot/internal/model"
)

// TestPromisesAreKept streams jobs at a healthy cluster, with restarts. A job that was
// promised a start must have started by then, unless better-placed work has come between.
// The judge checks meanwhile that no contract is broken.
func TestPromisesAreKept(t *testing.T) {
	var kept, void int
	played := []int{199, 275, 307, 395} // each of which once broke a promise in a way of its own
	for seed := range rounds() / 3 {
		played = append(played, seed)
	}
	slices.Sort(played)
	for _, seed := range slices.Compact(played) {
		p := promises{world: newWorld(), author: author{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}}
		p.onPass = p.watch
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			if script, err := p.play(p.write()); err != nil {
				t.Errorf("seed %d: %v, after:\n%s", seed, err, script)
			}
		})
		kept, void = kept+p.kept, void+p.void
	}
	t.Logf("%d promises kept, %d void", kept, void)
	if kept == 0 || kept < void {
		t.Errorf("too few promises were put to the test")
	}
}

type promises struct {
	*world
	author     author
	open       []*promise
	leaving    map[model.PodID]bool // in this pass
	kept, void int
}

type promise struct {
	job *job
	model.Plan
	excused bool // better-placed work has come between
	// elsewhere is what each queue held outside the planned nodes after the last pass.
	elsewhere map[string]int64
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
	p.open = slices.DeleteFunc(p.open, func(x *promise) bool { return p.ends(x, d, takers) })
	for _, id := range d.Changed {
		x := &promise{job: p.jobs[id], Plan: p.engine.History(id).Plan}
		known := slices.ContainsFunc(p.open, func(other *promise) bool { return other.job == x.job && other.Start.Equal(x.Start) })
		if !x.Start.IsZero() && !known {
			x.excused, x.elsewhere = p.displaced(x, nil), p.heldElsewhere(x, p.leaving)
			p.open = append(p.open, x)
			p.note("promise %s %v by %s", id, x.Nodes, x.Start.Sub(epoch))
		}
	}
}

// ends counts a promise as kept if its job starts in time, and as void if it does not and has an excuse.
func (p *promises) ends(x *promise, d model.Decisions, takers []model.GroupID) bool {
	late := p.now.After(x.Start)
	switch {
	case late && !x.excused:
		failf("%s was promised a start by %s", x.job.ID, x.Start.Sub(epoch))
	case late:
		p.void++
		return true
	case slices.ContainsFunc(d.Starts, func(s model.Start) bool { return s.Group == x.job.ID }):
		p.kept++
		return true
	}
	x.excused = x.excused || p.displaced(x, takers) || p.cameUnderGuarantee(x, d)
	x.elsewhere = p.heldElsewhere(x, p.leaving)
	return false
}

// cameUnderGuarantee reports whether so much of another queue's work has just ended, with nobody
// evicting it, that the queue's quota covers a job in the way beside all that it has elsewhere.
func (p *promises) cameUnderGuarantee(x *promise, d model.Decisions) bool {
	expired := map[model.PodID]bool{}
	for _, c := range d.Claims {
		for _, v := range c.Evictions {
			expired[v.Pod] = c.Rule == model.RuleRunLimit
		}
	}
	elsewhere := p.heldElsewhere(x, expired)
	return slices.ContainsFunc(inOrder(p.pods), func(pod *pod) bool {
		other := p.jobs[pod.Group]
		isInTheWay := pod.running() && slices.Contains(x.Nodes, pod.Node) && other.Queue != x.job.Queue
		left := elsewhere[other.Queue]
		return isInTheWay && left < x.elsewhere[other.Queue] && left+p.gpusOf(other) <= p.queues[other.Queue].Quota[model.GPU]
	})
}

func (p *promises) heldElsewhere(x *promise, leaving map[model.PodID]bool) map[string]int64 {
	gpus := map[string]int64{}
	for _, pod := range p.pods {
		if pod.running() && !leaving[pod.ID] && !slices.Contains(x.Nodes, pod.Node) {
			gpus[p.jobs[pod.Group].Queue] += pod.Needs.Size.Amounts[model.GPU]
		}
	}
	return gpus
}

// displaced reports whether better-placed work has taken room or seniority, or has come to be in the job's way.
func (p *promises) displaced(x *promise, takers []model.GroupID) bool {
	j := x.job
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
		for _, node := range x.Nodes {
			other := p.jobs[pod.Group]
			ends := other.RunLimit > 0 && !p.now.Add(other.RunLimit-other.ran).After(x.Due)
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
		firstTurn := func(j *job) bool { return p.contractOf(j) > 0 && j.History.Started.IsZero() }
		if free(j) != free(other) {
			return free(j)
		}
		if other.Priority != j.Priority {
			return other.Priority > j.Priority
		}
		if firstTurn(other) != firstTurn(j) {
			return firstTurn(other)
		}
		return other.Created.Before(j.Created)
	}
	theirs, held := p.engine.Share(other.Queue), p.held(other.Queue)
	if len(p.budgets) == 0 {
		return held <= entitlement(theirs) || p.held(j.Queue)+p.gpusOf(j) > entitlement(p.engine.Share(j.Queue))
	}
	return held <= theirs.Quota[model.GPU] || (other.Contract > 0 && j.Contract == 0)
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
