package engine_test

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// The world keeps its own account of when each job began and how long it has run.

func (w *world) runs(j *job) bool {
	for _, p := range w.pods {
		if p.Group == j.ID && p.running() {
			return true
		}
	}
	return false
}

func (w *world) passTime(to time.Time) {
	for _, j := range w.jobs {
		if j.RunLimit > 0 && w.runs(j) {
			j.ran += to.Sub(w.now)
		}
		if end := j.began.Add(w.contractIn(j, w.runningIn(j).Queue)); w.now.Before(end) && !to.Before(end) {
			w.turns++
		}
	}
	w.now = to
}

// contractOf returns the part of a job's contract that the budgets above it allow.
func (w *world) contractOf(j *job) time.Duration {
	if home := (model.Home{Queue: j.Queue, Pool: w.queues[j.Queue].Pool}); home.Pool != j.Pool && !slices.Contains(j.Fallbacks, home) {
		return 0
	}
	funded, most := false, model.DefaultMaxContract
	for _, name := range slices.Backward(w.path(j.Queue)) {
		if _, exists := w.queues[name]; !exists {
			return 0
		}
		if b, ok := w.budgets[name]; ok {
			if funded = true; b.MaxContract != nil {
				most = *b.MaxContract
			}
		}
	}
	if !funded {
		return 0
	}
	return min(j.Contract, most)
}

// contractIn is like contractOf, in any of the job's queues.
func (w *world) contractIn(j *job, queue string) time.Duration {
	there := *j
	there.Queue = queue
	return w.contractOf(&there)
}

func (w *world) underContract(j *job) bool { return w.now.Before(j.began.Add(w.contractOf(j))) }

func (w *world) earlyStop(j *job) string {
	reaches := func(limit time.Duration) bool { return limit > 0 && j.ran >= limit }
	if reaches(j.RunLimit) || (j.Began != nil && reaches(j.Began.RunLimit) && w.delaysReservation(j)) {
		return ""
	}
	return "it has time left"
}

// judgeRunLimits fails if a job has just run past its limit, though it could have been stopped.
// A start is stored rounded up, which adds less than a second to each run.
func (w *world) judgeRunLimits() {
	for _, j := range w.jobs {
		if j.RunLimit == 0 || j.ran <= j.RunLimit+time.Duration(j.starts)*time.Second || !w.runs(j) {
			continue
		}
		guarded := w.guards[j.family] != nil && j.ran <= j.RunLimit+w.patienceWith(j)+time.Duration(j.starts)*time.Second
		if !guarded && !j.excused {
			failf("%s has run for %s, and its limit is %s", j.ID, j.ran, j.RunLimit)
		}
	}
}

// judgeTime notes the runs that begin, and fails if one may not.
func (o *outcome) judgeTime(d model.Decisions) {
	losers := map[model.GroupID]bool{}
	for _, c := range d.Claims {
		if c.Rule == model.RuleRunLimit {
			o.turns++
			continue
		}
		for _, v := range c.Evictions {
			losers[v.Group] = true
		}
	}
	for id := range losers {
		j := o.jobs[id]
		contract := o.contractIn(j, o.runningIn(j).Queue)
		leftAlone := j.lostAt.Before(j.began) || o.now.Sub(j.lostAt) >= contract
		if contract > 0 && leftAlone {
			o.turns++
		}
		j.lostAt = o.now
		if !j.shrinking {
			j.losses++
		}
		j.shrinking = true
	}
	for _, s := range d.Starts {
		j := o.jobs[s.Group]
		j.shrinking = false
		if !o.runs(j) {
			j.began = o.now
			j.starts++
			if o.contractIn(j, o.queueOn(j, s.Pods[0].Node)) > 0 {
				o.turns++
			}
		}
		if n := o.nodes[s.Pods[0].Node]; n.Drain != "" {
			failf("%s starts on %s, which is draining", j.ID, n.Name)
		}
	}
}
