package sim

import (
	"cmp"
	"time"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/trace"
)

// job is a submitted job that has not finished. It goes round three states:
//
//	waiting ──start──▶ working ──evict──▶ leaving
//	   ▲                  │                  │
//	   │           release: finished         ├─▶ release: expired
//	   └──────────── release: evicted ───────┘
type job struct {
	*Record
	state state
	pods  []model.Pod   // as last reported to the engine
	done  time.Duration // the work of its runs that have stopped

	due  time.Duration // when it releases its GPUs, if it is on the agenda
	slot int           // its index there
}

type state uint8

const (
	waiting state = iota
	working
	leaving
)

func (j *job) id() model.GroupID { return model.GroupID(j.Name) }

// takeTerms notes what the job's policies have given it. A contract that it states stays on record even where it does not count.
func (r *Record) takeTerms(t model.Terms) {
	r.Contract, r.RunLimit = cmp.Or(r.Contract, t.Contract), cmp.Or(t.RunLimit, r.RunLimit)
}

func (j *job) lastRun() *Run { return &j.Runs[len(j.Runs)-1] }

func (j *job) stopWork(now time.Duration) {
	run := j.lastRun()
	run.Work = now - run.Start
	j.done += run.Work
}

// countWorking notes that a job starts or stops work. Only one that will end some day makes progress.
func (r *replay) countWorking(j *job, change int) {
	r.working += change
	if j.Duration != trace.Endless || j.RunLimit > 0 {
		r.ending, r.progressed = r.ending+change, r.now
	}
}

func (r *replay) submit(submitted trace.Job) {
	submitted.Queue = r.queues.resolve(submitted.Queue)
	j := &job{Record: &Record{Job: submitted}, slot: offAgenda}
	r.records = append(r.records, j.Record)
	r.jobs[j.id()] = j
	r.engine.SetGroup(groupFact(j, classOf(&j.Job, r.classes), r.queues[j.Queue], r.clock()))
	r.progressed = r.now
	r.wait(j)
}

// wait gives a job new pods, as its controller would.
func (r *replay) wait(j *job) {
	j.state, j.pods = waiting, podFacts(j, r.clock(), r.grace)
	for _, pod := range j.pods {
		r.engine.SetPod(pod)
	}
}

func (r *replay) start(j *job, start *model.Start) {
	j.takeTerms(start.Terms)
	placements := start.Pods
	placeOf := make(map[model.PodID]model.Placement, len(placements))
	for _, placement := range placements {
		placeOf[placement.Pod] = placement
	}
	run := Run{Start: r.now, GPUs: j.GPUs(), Outcome: Running, Places: make([]string, len(j.pods))}
	for i := range j.pods {
		pod := &j.pods[i]
		pod.Node, pod.Devices = placeOf[pod.ID].Node, placeOf[pod.ID].Devices
		pod.Phase, pod.Bound = model.Running, r.clock()
		r.engine.SetPod(*pod)
		run.Places[i] = r.shared.enter(pod)
	}
	if len(j.Runs) == 0 {
		r.progressed = r.now
	}
	j.state, j.Runs = working, append(j.Runs, run)
	r.countWorking(j, +1)
	if j.Duration != trace.Endless {
		r.agenda.set(j, r.now+j.Duration-j.done)
	}
}

// evict tells a whole job to leave, since no gang works on without one of its pods.
func (r *replay) evict(j *job, rule model.Rule, longestGrace time.Duration) {
	if j.state != working {
		return
	}
	j.stopWork(r.now)
	r.countWorking(j, -1)
	j.state, j.lastRun().Rule = leaving, rule
	grace := min(r.grace, longestGrace)
	for i := range j.pods {
		j.pods[i].Deadline = r.clock().Add(grace)
		r.engine.SetPod(j.pods[i])
	}
	r.agenda.set(j, r.now+grace)
}

// release frees the GPUs of a job whose work is done or whose grace is over.
func (r *replay) release(j *job) {
	for i := range j.pods {
		r.engine.RemovePod(j.pods[i].ID)
		r.shared.leave(&j.pods[i])
	}
	run := j.lastRun()
	run.End = r.now
	switch {
	case j.state == working:
		j.stopWork(r.now)
		r.countWorking(j, -1)
		run.Outcome = Finished
	case run.Rule == model.RuleRunLimit:
		run.Outcome = Expired
	default:
		run.Outcome = Evicted
		r.wait(j)
		return
	}
	r.progressed, r.ended = r.now, r.ended+1
	r.engine.RemoveGroup(j.id())
	delete(r.jobs, j.id())
}
