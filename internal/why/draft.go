package why

import (
	"slices"
	"time"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/view"
)

// draft is a cluster and one group in it, as some changes would leave them. Drafts
// share their lists, so a change replaces any that it touches.
type draft struct {
	view     *view.View
	workload *view.Workload

	facts engine.Snapshot // without the group and its pods
	spec  *v2alpha2.PodGroup
	pods  []engine.Pod

	changes []Change
}

func newDraft(v *view.View, w *view.Workload) *draft {
	id := w.Fact.ID
	d := &draft{view: v, workload: w, facts: v.State.Facts, spec: v.State.Groups[id]}
	d.forget(id)
	for _, p := range w.Members {
		d.pods = append(d.pods, *p)
	}
	return d
}

// forget takes a group and its pods out of the facts.
func (d *draft) forget(id engine.GroupID) {
	d.facts.Groups = slices.DeleteFunc(slices.Clone(d.facts.Groups), func(g engine.Group) bool { return g.ID == id })
	d.facts.Pods = slices.DeleteFunc(slices.Clone(d.facts.Pods), func(p engine.Pod) bool { return p.Group == id })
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
	verdict engine.Verdict
	// starts says that the group's minimum was bound, or has room held for it.
	starts  bool
	wasHeld bool             // room was held for it already
	nodes   []string         // one for each pod that was given a place
	victims []engine.GroupID // one for each pod that was evicted for it
	// roomFree is when the last pod that it waits for should have gone; zero if it waits for none.
	roomFree time.Time
}

func (d *draft) try() *outcome {
	state, now := d.view.State, d.facts.Time
	group, e := state.Describe(d.spec), engine.Restore(&d.facts, state.Inventory)
	o := &outcome{engine: e}
	e.SetGroup(group)
	for _, p := range d.pods {
		e.SetPod(p)
	}
	decisions := e.Pass(now)
	o.verdict = e.Verdict(group.ID)

	held, evicted := map[string]bool{}, map[engine.PodID]bool{}
	for _, start := range decisions.Starts {
		for _, p := range start.Pods {
			if start.Group == group.ID {
				o.nodes = append(o.nodes, p.Node)
			}
		}
	}
	for _, c := range decisions.Claims {
		for _, victim := range c.Evictions {
			if evicted[victim.Pod] = true; c.Group == group.ID && victim.Group != group.ID {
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

func awaitsRoom(v engine.Verdict) bool {
	return slices.ContainsFunc(v.Reasons, func(r engine.Reason) bool { return r.Code == engine.AwaitingRoom })
}

// lastToLeave returns when the pods that are leaving some nodes should all have gone.
func (d *draft) lastToLeave(nodes map[string]bool, evicted map[engine.PodID]bool) (last time.Time) {
	if len(nodes) == 0 {
		return last
	}
	for i := range d.facts.Pods {
		p := &d.facts.Pods[i]
		gone := p.Deadline
		if evicted[p.ID] {
			gone = d.facts.Time.Add(p.Grace)
		}
		if nodes[p.Node] && gone.After(last) && gone.After(d.facts.Time) {
			last = gone
		}
	}
	return last
}
