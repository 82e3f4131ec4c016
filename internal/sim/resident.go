package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/trace"
)

// residents are the pods of the cluster that a replay starts from. Nothing says when they would
// finish, so they never do. Their groups may be elastic, so they come and go one by one.
type residents struct {
	pods     map[model.PodID]*resident
	leaving  []*resident // soonest first
	replaced int
	// runs are those that began before the replay, for as long as one of their pods is on a node.
	runs map[model.GroupID]*inheritedRun
}

type inheritedRun struct {
	group model.Group
	pods  int
}

type resident struct {
	model.Pod
	record    *Record // nil if the pod is not Allot's, or was on its way out already
	run       int     // its index in the record's Runs, once it has a node
	due       time.Duration
	inherited bool // it was on its node at the start
}

// settleIn makes a record of each group that has a pod to run.
func (r *replay) settleIn(facts *engine.Snapshot) {
	r.residents.pods, r.residents.runs = map[model.PodID]*resident{}, map[model.GroupID]*inheritedRun{}
	records := map[model.GroupID]*Record{}
	for i := range facts.Groups {
		g := &facts.Groups[i]
		records[g.ID] = &Record{Resident: true, Job: trace.Job{
			Name: string(g.ID), Queue: cmp.Or(r.engine.Home(g.ID).Queue, g.Queue), User: g.User,
			Duration: trace.Endless, Contract: g.Contract, RunLimit: g.RunLimit, Priority: g.Priority,
		}}
		if records[g.ID].takeTerms(r.engine.Terms(g.ID)); g.Began != nil {
			r.residents.runs[g.ID] = &inheritedRun{group: *g}
		}
	}
	for i := range facts.Pods {
		p := &resident{Pod: facts.Pods[i]}
		if run := r.residents.runs[p.Group]; run != nil && p.Node != "" && p.Phase != model.Succeeded {
			run.pods, p.inherited = run.pods+1, true
		}
		switch record := records[p.Group]; {
		case p.Phase == model.Gated || p.Phase == model.Succeeded:
		case !p.Deadline.IsZero():
			r.expectGone(p)
		case record != nil:
			if record.Pods == 0 {
				record.Pods, r.records = 1, append(r.records, record)
			}
			p.record, r.residents.pods[p.ID] = record, p
			if record.Size[model.GPU] += r.engine.Charge(p.ID)[model.GPU]; p.Node != "" {
				r.openRun(p, true)
			}
		}
	}
	slices.SortFunc(r.records, func(a, b *Record) int { return cmp.Compare(a.Name, b.Name) })
}

func (r *replay) openRun(p *resident, inherited bool) {
	p.run = len(p.record.Runs)
	p.record.Runs = append(p.record.Runs, Run{
		Start: r.now, GPUs: r.engine.Charge(p.ID)[model.GPU], Inherited: inherited, Outcome: Running, Places: []string{r.shared.enter(&p.Pod)},
	})
}

func (r *replay) startResidents(placements []model.Placement) {
	for _, placement := range placements {
		p := r.residents.pods[placement.Pod]
		p.Node, p.Devices, p.Nominated, p.Phase, p.Bound = placement.Node, placement.Devices, "", model.Running, r.clock()
		r.engine.SetPod(p.Pod)
		if len(p.record.Runs) == 0 {
			r.progressed = r.now
		}
		r.openRun(p, false)
	}
}

func (r *replay) evictResident(eviction model.Eviction, rule model.Rule) {
	p := r.residents.pods[eviction.Pod]
	if p == nil || !p.Deadline.IsZero() {
		return
	}
	run := &p.record.Runs[p.run]
	run.Work, run.Rule = r.now-run.Start, rule
	p.Deadline = r.clock().Add(min(p.Grace, eviction.Grace))
	r.engine.SetPod(p.Pod)
	r.expectGone(p)
}

// hurryResident is for a pod that was given too long before the replay began.
func (r *replay) hurryResident(hurry model.Hurry) {
	all, deadline := &r.residents, r.clock().Add(hurry.Grace)
	i := slices.IndexFunc(all.leaving, func(p *resident) bool { return p.ID == hurry.Pod && p.Deadline.After(deadline) })
	if i < 0 {
		return
	}
	p := all.leaving[i]
	p.Deadline, all.leaving = deadline, slices.Delete(all.leaving, i, i+1)
	r.engine.SetPod(p.Pod)
	r.expectGone(p)
}

// leaveRun frees a group of what its run began with, once that run's last pod has gone.
func (r *replay) leaveRun(p *resident) {
	if !p.inherited {
		return
	}
	run := r.residents.runs[p.Group]
	if p.inherited, run.pods = false, run.pods-1; run.pods == 0 {
		run.group.Began = nil
		r.engine.SetGroup(run.group)
	}
}

func (r *replay) expectGone(p *resident) {
	p.due = max(r.now, p.Deadline.Sub(r.epoch))
	leaving := r.residents.leaving
	at, _ := slices.BinarySearchFunc(leaving, p.due+1, func(other *resident, due time.Duration) int { return cmp.Compare(other.due, due) })
	r.residents.leaving = slices.Insert(leaving, at, p)
}

// releaseResidents removes the pods whose grace is over, and replaces those that an owner would.
func (r *replay) releaseResidents() {
	for all := &r.residents; len(all.leaving) > 0 && all.leaving[0].due <= r.now; all.leaving = all.leaving[1:] {
		p := all.leaving[0]
		r.engine.RemovePod(p.ID)
		r.leaveRun(p)
		if r.changed = r.now; p.record == nil {
			continue
		}
		r.shared.leave(&p.Pod)
		delete(all.pods, p.ID)
		run := &p.record.Runs[p.run]
		if run.End, run.Outcome = r.now, Evicted; run.Rule == model.RuleRunLimit {
			run.Outcome = Expired
		} else if p.Owner != "" {
			all.replaced++
			p.ID, p.Created = model.PodID(fmt.Sprint("replacement/", all.replaced)), r.clock()
			p.Phase, p.Node, p.Nominated, p.Devices, p.Bound, p.Deadline = model.Pending, "", "", nil, time.Time{}, time.Time{}
			all.pods[p.ID] = p
			r.engine.SetPod(p.Pod)
		}
	}
}

// closeResidents ends the open runs, and joins those of a group's pods that came and went together.
func (r *replay) closeResidents() {
	type course struct {
		start, end time.Duration
		inherited  bool
		outcome    Outcome
		rule       model.Rule
	}
	for _, record := range r.records {
		if !record.Resident {
			return
		}
		var joined []Run
		places := map[course]int{}
		for _, run := range record.Runs {
			if run.Outcome == Running {
				if run.End = r.now; run.Rule == model.NoRule {
					run.Work = r.now - run.Start
				}
			}
			key := course{run.Start, run.End, run.Inherited, run.Outcome, run.Rule}
			if i, found := places[key]; found {
				joined[i].GPUs, joined[i].Places = joined[i].GPUs+run.GPUs, append(joined[i].Places, run.Places...)
			} else {
				places[key], joined = len(joined), append(joined, run)
			}
		}
		record.Runs = joined
	}
}
