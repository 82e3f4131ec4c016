// Package status writes what users read: verdicts, conditions, sums and events.
// It runs beside the scheduler with write budgets of its own, writes only what
// has changed, and gives way to binds.
package status

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// Options connect a Reporter to the scheduler.
type Options struct {
	Cluster *kube.Cluster
	// GroupOf returns the group of one of Allot's pods, and nothing for any other.
	GroupOf func(*corev1.Pod) model.GroupID
	// Busy reports whether binds or evictions are waiting for the API server.
	Busy func() bool
	// OwnsAllGroups is false while another scheduler writes Queues and PodGroups too.
	OwnsAllGroups bool
}

// Reporter keeps status current. Its methods only take note, and are safe for concurrent use.
type Reporter struct {
	Options
	podsOf func(group string) []*corev1.Pod

	verdictLane, recordLane, queueLane, budgetLane, nodeLane *lane
	refreshes                                                refreshes // belongs to the budget lane
	events                                                   chan *corev1.Event

	mu         sync.Mutex
	groups     map[model.GroupID]*groupState
	queueSums  map[string]*sums   // of each queue's own groups
	claimed    map[types.UID]part // by pod
	conditions map[string][]v2.QueueCondition
	standings  []model.Standing
	drains     map[string]corev1.NodeCondition // by node; nil until the engine has told
}

// groupState is what a group's status should say. It lasts while the PodGroup or any of its pods does.
type groupState struct {
	verdict *model.Verdict // nil until the engine has given one
	// announce says that the verdict is new in more than its counts, so the pods should hear of it.
	announce bool
	history  *model.History // nil until the engine has changed it
	core     []string

	sums
	queue     string
	protected bool // all of it is non-preemptible
	pods      int  // one with claims counts twice
	stored    bool
}

// New registers a Reporter with a cluster that is not yet running.
func New(o Options) *Reporter {
	r := &Reporter{
		Options: o, events: make(chan *corev1.Event, maxEvents),
		groups: map[model.GroupID]*groupState{}, queueSums: map[string]*sums{}, claimed: map[types.UID]part{},
	}
	r.verdictLane = newLane("verdict", 300*time.Millisecond, o.Busy, r.syncVerdict)
	r.recordLane = newLane("PodGroup status", time.Second, o.Busy, r.syncRecord)
	r.queueLane = newLane("Queue status", time.Second, o.Busy, r.syncQueues)
	r.budgetLane = newLane("Budget status", 0, o.Busy, r.syncBudgets)
	r.nodeLane = newLane("Node condition", 100*time.Millisecond, o.Busy, r.syncNode)
	r.refreshes = newRefreshes()
	o.Cluster.Nodes.OnChange(r.nodeChanged)
	r.podsOf = o.Cluster.Pods.Index("group", func(pod *corev1.Pod) []string {
		if id := o.GroupOf(pod); id != "" {
			return []string{string(id)}
		}
		return nil
	})
	o.Cluster.Pods.OnChange(r.podChanged)
	o.Cluster.Groups.OnChange(r.groupChanged)
	o.Cluster.Queues.OnChange(func(_, _ *v2.Queue) { r.queueLane.mark(allQueues) })
	return r
}

// Run writes until the context ends. The cluster must have synced.
func (r *Reporter) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, l := range []*lane{r.verdictLane, r.recordLane, r.queueLane, r.budgetLane, r.nodeLane} {
		running.Go(func() { l.run(ctx, r.Cluster.Log) })
	}
	r.sendEvents(ctx)
	running.Wait()
}

// change edits a group's state, keeping its queue's sums in step.
func (r *Reporter) change(id model.GroupID, edit func(*groupState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.groups[id]
	if g == nil {
		g = &groupState{}
		r.groups[id] = g
	}
	r.countInQueue(g, -1)
	edit(g)
	r.countInQueue(g, +1)
}

// state returns a copy of a group's state, and forgets it if nothing is left of the group.
func (r *Reporter) state(id model.GroupID) groupState {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.groups[id]
	if g == nil {
		return groupState{}
	}
	if g.pods == 0 && !g.stored {
		delete(r.groups, id)
	}
	state := *g
	state.sums = g.clone()
	return state
}

func (r *Reporter) groupChanged(before, after *v2alpha2.PodGroup) {
	if after == nil {
		id := translate.GroupID(before.Namespace, before.Name)
		r.change(id, func(g *groupState) { g.stored, g.queue, g.history = false, "", nil })
		r.recordLane.mark(string(id))
		r.queueLane.mark(allQueues)
		return
	}
	id, judged := translate.GroupID(after.Namespace, after.Name), false
	r.change(id, func(g *groupState) { g.stored, judged = true, g.verdict != nil })
	r.recordLane.mark(string(id))
	if judged {
		r.verdictLane.mark(string(id))
	}
}
