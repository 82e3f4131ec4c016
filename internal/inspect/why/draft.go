package why

import (
	"slices"
	"time"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/inspect/view"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// draft is a cluster and one group in it, as some changes would leave them. Drafts
// share their lists, so a change replaces any that it touches.
type draft struct {
	view     *view.View
	workload *view.Workload

	facts engine.Snapshot // of which only the time, nodes and queues are changed
	spec  *v2alpha2.PodGroup
	pods  []model.Pod
	// stopped is other work that has gone.
	stopped []*view.Workload

	changes []Change
}

func newDraft(v *view.View, w *view.Workload) *draft {
	d := &draft{view: v, workload: w, facts: v.State.Facts, spec: v.State.Groups[w.Fact.ID]}
	for _, p := range w.Members {
		d.pods = append(d.pods, *p)
	}
	return d
}

// with returns the draft after further changes. One replaces an earlier one of the same thing.
func (d *draft) with(changes ...Change) *draft {
	next := *d
	next.spec, next.pods, next.changes = d.spec.DeepCopy(), slices.Clone(d.pods), slices.Clone(d.changes)
	for _, c := range changes {
		c.apply(&next)
		next.changes = append(slices.DeleteFunc(next.changes, c.sets), c)
		if !c.Resubmit {
			continue
		}
		next.spec.CreationTimestamp.Time, next.spec.Status = d.facts.Time, v2alpha2.PodGroupStatus{}
		for key := range translate.HistoryAnnotations(model.History{}) {
			delete(next.spec.Annotations, key)
		}
		for i := range next.pods {
			next.pods[i].Created = d.facts.Time
		}
	}
	return &next
}

// sets reports whether two changes set the same thing.
func (c Change) sets(other Change) bool {
	return c.Action == other.Action && c.Resource == other.Resource && (c.Target == other.Target || c.Action == UseQueue) &&
		(c.Action != Tolerate || c.Value == other.Value)
}

// outcome is what a new engine makes of a draft.
type outcome struct {
	engine  *engine.Engine
	verdict model.Verdict
	minimum int // of the group's pods
	// starts says that the group's minimum was bound, or has room held for it.
	starts  bool
	wasHeld bool            // room was held for it already
	nodes   []string        // one for each pod that was given a place
	victims []model.GroupID // one for each pod that was evicted for it
	// roomFree is when the last pod that it waits for should have gone; zero if it waits for none.
	roomFree time.Time
}

// engine returns a new engine that has been told of the changes, and has yet to act on them.
func (d *draft) engine() *engine.Engine {
	state := d.view.State
	before := state.Facts
	before.Time = d.facts.Time
	e := engine.Restore(&before, state.Inventory)
	if len(d.changes) == 0 {
		return e
	}
	remove := func(w *view.Workload) {
		for _, p := range w.Members {
			e.RemovePod(p.ID)
		}
		e.RemoveGroup(w.Fact.ID)
	}
	anew := d.spec.UID == supposedUID || slices.ContainsFunc(d.changes, func(c Change) bool { return c.Resubmit })
	if anew {
		remove(d.workload)
	}
	// The scheduler has already tried what waits, and that has a bearing on whose turn comes next.
	e.WholePass(before.Time)
	for _, w := range d.stopped {
		remove(w)
	}
	for _, n := range d.facts.Nodes {
		e.SetNode(n)
	}
	for _, q := range d.facts.Queues {
		e.SetQueue(q)
	}
	if e.SetGroup(state.Describe(d.spec)); anew {
		for _, p := range d.pods {
			e.SetPod(p)
		}
	}
	return e
}

func (d *draft) try() *outcome {
	e, group := d.engine(), d.workload.Fact
	decisions := e.WholePass(d.facts.Time)
	o := &outcome{engine: e, verdict: e.Verdict(group.ID)}
	_, o.minimum = e.Gang(group.ID)

	held, evicted := map[string]bool{}, map[model.PodID]time.Duration{}
	for _, start := range decisions.Starts {
		for _, p := range start.Pods {
			if start.Group == group.ID {
				o.nodes = append(o.nodes, p.Node)
			}
		}
	}
	for _, c := range decisions.Claims {
		for _, victim := range c.Evictions {
			if evicted[victim.Pod] = victim.Grace; c.Group == group.ID && victim.Group != group.ID {
				o.victims = append(o.victims, victim.Group)
			}
		}
		for _, hold := range c.Holds {
			if c.Group == group.ID {
				o.nodes, held[hold.Node] = append(o.nodes, hold.Node), true
			}
		}
	}
	awaits := awaitsRoom(o.verdict)
	for _, p := range d.pods {
		if awaits && p.Node == "" && p.Nominated != "" {
			o.wasHeld, held[p.Nominated] = true, true
		}
	}
	o.starts = len(o.nodes) > 0 || awaits
	o.roomFree = d.lastToLeave(held, evicted)
	return o
}

// short returns how many more pods the nodes would have to take. A reason about a
// subgroup needs only that one's pods, and has those of the whole gang.
func (o *outcome) short(r model.Reason) int {
	if r.Subgroup != "" {
		r.Need = o.minimum
	}
	return max(r.Need-r.Have, 1)
}

func awaitsRoom(v model.Verdict) bool {
	return slices.ContainsFunc(v.Reasons, func(r model.Reason) bool { return r.Code == model.AwaitingRoom })
}

// lastToLeave returns when the pods that are leaving some nodes should all have gone.
func (d *draft) lastToLeave(nodes map[string]bool, evicted map[model.PodID]time.Duration) (last time.Time) {
	if len(nodes) == 0 {
		return last
	}
	for i := range d.facts.Pods {
		p := &d.facts.Pods[i]
		gone := p.Deadline
		if grace, isVictim := evicted[p.ID]; isVictim {
			gone = d.facts.Time.Add(grace)
		}
		if nodes[p.Node] && gone.After(last) && gone.After(d.facts.Time) {
			last = gone
		}
	}
	return last
}
