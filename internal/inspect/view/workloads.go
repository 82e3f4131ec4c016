package view

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// State is how far a workload has come.
type State string

// The states. A workload that has its minimum is not pending, even if further pods of it wait.
const (
	Pending   State = "Pending"   // it waits for nodes
	Starting  State = "Starting"  // it has nodes, and too few of its pods have started on them
	Running   State = "Running"   // enough have
	Completed State = "Completed" // all its pods have succeeded
	NoPods    State = "NoPods"    // it has none that have not failed
)

// Workload is one PodGroup. Some kinds of workload, such as a LeaderWorkerSet, have several.
type Workload struct {
	Namespace string `json:"namespace"`
	// Kind and Name are those of the object that its user wrote.
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Group string `json:"podGroup"`
	User  string `json:"user,omitempty"`

	Queue          string                  `json:"queue"`
	Pool           string                  `json:"pool"`
	PriorityClass  string                  `json:"priorityClass,omitempty"`
	Priority       int                     `json:"priority"`
	Preemptibility v2alpha2.Preemptibility `json:"preemptibility"`

	State State     `json:"state"`
	Pods  PodCounts `json:"pods"`
	// Requested is what is Allocated plus what waits.
	Requested Resources `json:"requested"`
	Allocated Resources `json:"allocated"`
	Nodes     []string  `json:"nodes,omitempty"`

	// Place counts from 1 among the InLine workloads that wait in its queue. It is 0 for one that is in no line.
	Place  int `json:"place,omitempty"`
	InLine int `json:"inLine,omitempty"`
	// Reason and Message are the first of those in the scheduler's verdict.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	Created time.Time `json:"created"`
	Started time.Time `json:"started,omitzero"`
	Evicted time.Time `json:"evicted,omitzero"`
	// LatestStart is set while the scheduler promises one.
	LatestStart time.Time `json:"latestStart,omitzero"`
	// MinRuntime is its contract, and MaxRuntime the running time after which it is stopped.
	MinRuntime string `json:"minRuntime,omitempty"`
	MaxRuntime string `json:"maxRuntime,omitempty"`

	// Members are the facts of its pods, by name.
	Members []*model.Pod `json:"-"`
	// Fact is the fact of its group.
	Fact *model.Group `json:"-"`
	// Sources names the policies from which it has the terms that it does not state.
	Sources model.Sources `json:"-"`

	waiting model.Amounts
}

// PodCounts counts a workload's pods. Those that have failed or are terminating are left out.
type PodCounts struct {
	Total int `json:"total"`
	// Min is how many must start together.
	Min     int `json:"min"`
	Waiting int `json:"waiting"`
	// Placed pods have a node and have not finished. Ready is a part of them.
	Placed    int `json:"placed"`
	Ready     int `json:"ready"`
	Succeeded int `json:"succeeded"`
}

var preemptibilities = [...]v2alpha2.Preemptibility{
	model.Preemptible: v2alpha2.Preemptible, model.SemiPreemptible: v2alpha2.SemiPreemptible, model.NonPreemptible: v2alpha2.NonPreemptible,
}

// Workload returns the workload with this PodGroup, or nil.
func (v *View) Workload(namespace, group string) *Workload {
	return v.workloads[translate.GroupID(namespace, group)]
}

// WorkloadOf is like Workload, by the group's ID.
func (v *View) WorkloadOf(id model.GroupID) *Workload { return v.workloads[id] }

func (v *View) readWorkloads(e *engine.Engine) {
	s := v.State
	members, others := map[model.GroupID][]*model.Pod{}, map[model.GroupID]bool{}
	for i := range s.Facts.Pods {
		if p := &s.Facts.Pods[i]; p.Group != "" {
			members[p.Group] = append(members[p.Group], p)
		}
	}
	for _, pod := range s.Pods {
		if group := pod.Annotations[api.PodGroupAnnotation]; group != "" && !slices.Contains(s.Names, pod.Spec.SchedulerName) {
			others[translate.GroupID(pod.Namespace, group)] = true
		}
	}
	all := make([]*Workload, 0, len(s.Facts.Groups))
	for i := range s.Facts.Groups {
		if g := &s.Facts.Groups[i]; len(members[g.ID]) > 0 || !others[g.ID] {
			all = append(all, newWorkload(e, s.Groups[g.ID], g, members[g.ID]))
		}
	}
	slices.SortStableFunc(all, func(a, b *Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	v.Workloads, v.workloads = make([]Workload, len(all)), make(map[model.GroupID]*Workload, len(all))
	for i, w := range all {
		v.Workloads[i] = *w
		v.workloads[w.Fact.ID] = &v.Workloads[i]
	}
	if s.Partial() {
		return // the line has others in it
	}
	for _, line := range e.Waiting() {
		for i, id := range line {
			v.workloads[id].Place, v.workloads[id].InLine = i+1, len(line)
		}
	}
}

func newWorkload(e *engine.Engine, group *v2alpha2.PodGroup, fact *model.Group, members []*model.Pod) *Workload {
	terms, sources := e.Terms(fact.ID), e.Sources(fact.ID)
	slices.SortFunc(members, func(a, b *model.Pod) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	w := &Workload{
		Namespace: group.Namespace, Group: group.Name, User: terms.User, Queue: terms.Home.Queue, Pool: message.PoolName(terms.Home.Pool),
		PriorityClass: cmp.Or(sources.ClassName, group.Spec.PriorityClassName), Priority: terms.Priority, Preemptibility: preemptibilities[terms.Preemptibility],
		Created: fact.Created, Started: fact.History.Started, Evicted: fact.History.Evicted, Members: members, Fact: fact, Sources: sources,
	}
	w.Kind, w.Name = topOwner(group)
	w.LatestStart, w.MinRuntime, w.MaxRuntime = fact.History.Plan.Start, length(cmp.Or(terms.Contract, fact.Contract)), length(terms.RunLimit)
	_, w.Pods.Min = e.Gang(fact.ID)
	w.countPods(e)
	if reasons := Recorded(group); w.Pods.Waiting > 0 && len(reasons) > 0 {
		w.Reason, w.Message = reasons[0].Reason, reasons[0].Message
	}
	return w
}

// length writes a duration, or nothing for zero.
func length(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return message.Duration(d)
}

// Recorded returns the reasons in the scheduler's latest verdict on a group.
func Recorded(group *v2alpha2.PodGroup) []v2alpha2.Reason {
	if conditions := group.Status.SchedulingConditions; len(conditions) > 0 {
		return conditions[len(conditions)-1].Reasons
	}
	return nil
}

func (w *Workload) countPods(e *engine.Engine) {
	var allocated model.Amounts
	n, started := &w.Pods, 0
	for _, p := range w.Members {
		switch {
		case p.Phase == model.Succeeded:
			n.Succeeded++
		case !p.Deadline.IsZero():
		case p.Node == "":
			n.Waiting++
			add(&w.waiting, e.Charge(p.ID))
		default:
			n.Placed, w.Nodes = n.Placed+1, append(w.Nodes, p.Node)
			if add(&allocated, e.Charge(p.ID)); p.Phase != model.Pending {
				started++
			}
			if p.Phase == model.Running {
				n.Ready++
			}
		}
	}
	n.Total = n.Waiting + n.Placed + n.Succeeded
	slices.Sort(w.Nodes)
	w.Nodes, w.Allocated = slices.Compact(w.Nodes), resourcesOf(allocated)
	add(&allocated, w.waiting)
	w.Requested = resourcesOf(allocated)

	switch {
	case n.Total == 0:
		w.State = NoPods
	case n.Total == n.Succeeded:
		w.State = Completed
	case n.Placed == 0 || n.Waiting > 0 && n.Placed+n.Succeeded < n.Min:
		w.State = Pending
	case started < min(n.Placed, max(n.Min, 1)):
		w.State = Starting
	default:
		w.State = Running
	}
}

// topOwner returns the object that a group was made for, or else the group itself.
func topOwner(group *v2alpha2.PodGroup) (kind, name string) {
	// The annotation is flat YAML, and a parser would cost more than all the rest of a view.
	for line := range strings.Lines(group.Annotations[api.TopOwnerAnnotation]) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if unquoted, err := strconv.Unquote(value); err == nil {
			value = unquoted
		}
		switch key {
		case "kind":
			kind = value
		case "name":
			name = value
		}
	}
	switch {
	case kind != "" && name != "":
		return kind, name
	case len(group.OwnerReferences) > 0:
		return group.OwnerReferences[0].Kind, group.OwnerReferences[0].Name
	}
	return "PodGroup", group.Name
}
