package sim

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/explain"
	"allot.sh/allot/internal/sim/trace"
)

const never time.Duration = math.MaxInt64

type replay struct {
	engine *engine.Engine
	queues queueNames
	grace  time.Duration

	now      time.Duration
	wake     time.Duration // when the engine is next to have a pass, or never
	arrivals []trace.Job   // those still to come, soonest first
	agenda   agenda

	jobs    map[engine.GroupID]*job
	records []*Record
	shared  sharedGPUs
}

// Replay runs a scenario until nothing more can happen, its time is up or ctx is
// cancelled, and returns what happened so far. Equal scenarios give equal results.
func Replay(ctx context.Context, scenario Scenario) Result {
	r := newReplay(scenario)
	until := cmp.Or(scenario.Until, trace.MaxTime)
	for ctx.Err() == nil {
		switch next := r.next(); {
		case next == never && (scenario.Until == 0 || !r.anyWorking()):
			return r.result(Settled)
		case next > until:
			r.now = until
			return r.result(TimeUp)
		default:
			r.now = next
			r.step()
		}
	}
	return r.result(Interrupted)
}

func newReplay(scenario Scenario) *replay {
	r := &replay{
		engine:   engine.New(scenario.Settings),
		queues:   queueNames{},
		grace:    scenario.Grace,
		wake:     never,
		arrivals: slices.Clone(scenario.Jobs),
		jobs:     map[engine.GroupID]*job{},
		shared:   sharedGPUs{},
	}
	slices.SortStableFunc(r.arrivals, func(a, b trace.Job) int { return cmp.Compare(a.Submit, b.Submit) })
	for _, node := range scenario.Nodes {
		r.engine.SetNode(nodeFact(node))
	}
	for _, queue := range scenario.Queues {
		r.engine.SetQueue(queue)
		r.queues[queue.Name] = true
	}
	for _, budget := range scenario.Budgets {
		budget.Created = epoch
		r.engine.SetBudget(budget)
	}
	return r
}

func (r *replay) clock() time.Time { return epoch.Add(r.now) }

// next returns when something next happens, which may be now.
func (r *replay) next() time.Duration {
	next := r.wake
	if len(r.arrivals) > 0 {
		next = min(next, r.arrivals[0].Submit)
	}
	if len(r.agenda) > 0 {
		next = min(next, r.agenda[0].due)
	}
	return next
}

// step reports all that is due, runs one pass and carries out its decisions.
func (r *replay) step() {
	for j := r.agenda.takeDue(r.now); j != nil; j = r.agenda.takeDue(r.now) {
		r.release(j)
	}
	for ; len(r.arrivals) > 0 && r.arrivals[0].Submit <= r.now; r.arrivals = r.arrivals[1:] {
		r.submit(r.arrivals[0])
	}

	decisions := r.engine.Pass(r.clock())
	for _, start := range decisions.Starts {
		r.start(r.jobs[start.Group], start.Pods)
	}
	for _, claim := range decisions.Claims {
		for _, eviction := range claim.Evictions {
			r.evict(r.jobs[eviction.Group], claim.Rule)
		}
	}

	switch {
	case len(decisions.Starts) > 0 || len(decisions.Claims) > 0:
		r.wake = r.now // what was just confirmed may allow more
	case decisions.Wake.IsZero():
		r.wake = never
	default:
		r.wake = max(r.now, decisions.Wake.Sub(epoch))
	}
}

func (r *replay) anyWorking() bool {
	for _, j := range r.jobs {
		if j.state == working {
			return true
		}
	}
	return false
}

// result closes the open runs, and asks why the jobs that never had one wait.
func (r *replay) result(ending Ending) Result {
	for _, record := range r.records {
		switch j := r.jobs[engine.GroupID(record.Name)]; {
		case j == nil: // finished
		case j.state == working:
			j.stopWork(r.now)
			j.lastRun().End = r.now
		case j.state == leaving:
			j.lastRun().End = r.now
		case len(j.Runs) == 0:
			j.Reason, j.Message = r.why(j)
		}
	}
	return Result{End: r.now, Ending: ending, Jobs: r.records}
}

func (r *replay) why(j *job) (reason, message string) {
	verdict := r.engine.Verdict(j.id())
	if len(verdict.Reasons) == 0 {
		return "Waiting", "The replay ended before the job's turn came."
	}
	return explain.Code(verdict.Reasons[0]), explain.Message(verdict, verdict.Reasons[0])
}
