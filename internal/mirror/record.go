package mirror

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/engine"
)

// record keeps facts as they are reported, and derives nothing from them. An
// engine would not do: it trusts its own decisions over what the cluster says.
type record struct {
	pools             []engine.Pool
	topologies        map[string]*engine.Topology
	nodes             map[string]*engine.Node
	queues            map[string]*engine.Queue
	groups            map[engine.GroupID]*engine.Group
	pods              map[engine.PodID]*engine.Pod
	disruptionBudgets map[string]*engine.DisruptionBudget
	budgets           map[string]*engine.Budget
}

func newRecord() *record {
	return &record{
		topologies: map[string]*engine.Topology{}, nodes: map[string]*engine.Node{}, queues: map[string]*engine.Queue{},
		groups: map[engine.GroupID]*engine.Group{}, pods: map[engine.PodID]*engine.Pod{}, disruptionBudgets: map[string]*engine.DisruptionBudget{},
		budgets: map[string]*engine.Budget{},
	}
}

func (r *record) SetPools(pools []engine.Pool)     { r.pools = pools }
func (r *record) SetTopology(fact engine.Topology) { r.topologies[fact.Name] = &fact }
func (r *record) RemoveTopology(name string)       { delete(r.topologies, name) }
func (r *record) SetNode(fact engine.Node)         { r.nodes[fact.Name] = &fact }
func (r *record) RemoveNode(name string)           { delete(r.nodes, name) }
func (r *record) SetQueue(fact engine.Queue)       { r.queues[fact.Name] = &fact }
func (r *record) RemoveQueue(name string)          { delete(r.queues, name) }
func (r *record) SetGroup(fact engine.Group)       { r.groups[fact.ID] = &fact }
func (r *record) RemoveGroup(id engine.GroupID)    { delete(r.groups, id) }
func (r *record) SetPod(fact engine.Pod)           { r.pods[fact.ID] = &fact }
func (r *record) RemovePod(id engine.PodID)        { delete(r.pods, id) }
func (r *record) SetBudget(fact engine.Budget)     { r.budgets[fact.Queue] = &fact }
func (r *record) RemoveBudget(queue string)        { delete(r.budgets, queue) }
func (r *record) Retry()                           {}

func (r *record) SetDisruptionBudget(fact engine.DisruptionBudget) {
	r.disruptionBudgets[fact.Namespace+"/"+fact.Name] = &fact
}

func (r *record) RemoveDisruptionBudget(namespace, name string) {
	delete(r.disruptionBudgets, namespace+"/"+name)
}

// Home returns the group's first choice, which is where it waits.
func (r *record) Home(id engine.GroupID) engine.Home {
	if g := r.groups[id]; g != nil {
		return engine.Home{Queue: g.Queue, Pool: g.Pool}
	}
	return engine.Home{}
}

func (r *record) snapshot() engine.Snapshot {
	return engine.Snapshot{
		Pools: r.pools, Topologies: byKey(r.topologies), Nodes: byKey(r.nodes), Queues: byKey(r.queues),
		Groups: byKey(r.groups), Pods: byKey(r.pods), DisruptionBudgets: byKey(r.disruptionBudgets), Budgets: byKey(r.budgets),
	}
}

func byKey[K cmp.Ordered, V any](facts map[K]*V) []V {
	list := make([]V, len(facts))
	for i, key := range slices.Sorted(maps.Keys(facts)) {
		list[i] = *facts[key]
	}
	return list
}

// deaf is the Listener of a mirror that writes no status.
type deaf struct{}

func (deaf) GroupSet(*engine.Group)           {}
func (deaf) GroupRemoved(engine.GroupID)      {}
func (deaf) MembersChanged(engine.GroupID)    {}
func (deaf) Warn(*corev1.Pod, string, string) {}
