package view

import (
	"slices"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/model"
)

// Queue is a team's claim on a pool. Its amounts and counts include the queues below it.
type Queue struct {
	Name        string   `json:"name"`
	DisplayName string   `json:"displayName,omitempty"`
	Pool        string   `json:"pool"`
	Parent      string   `json:"parent,omitempty"`
	Children    []string `json:"children,omitempty"`
	// Depth is 0 at the top level, and for a queue that a Problem keeps out of the tree.
	Depth    int `json:"depth"`
	Priority int `json:"priority"`
	// Policies name the QueuePolicies that cover it or a queue above it, outermost first.
	Policies []string `json:"policies,omitempty"`

	Quota Resources `json:"quota"`
	Limit Resources `json:"limit"`
	// Weight is its over-quota weight for GPUs.
	Weight    float64   `json:"weight"`
	FairShare Resources `json:"fairShare"`
	// Requested is what is Allocated plus what waits.
	Requested Resources `json:"requested"`
	Allocated Resources `json:"allocated"`
	// NonPreemptible is the part of Allocated that may not be evicted.
	NonPreemptible Resources `json:"nonPreemptible"`
	Counts

	// Problem says why nothing can start in it.
	Problem string `json:"problem,omitempty"`
}

// Queue returns the queue with this name, or nil.
func (v *View) Queue(name string) *Queue {
	if i := slices.IndexFunc(v.Queues, func(q Queue) bool { return q.Name == name }); i >= 0 {
		return &v.Queues[i]
	}
	return nil
}

func (v *View) readQueues(e *engine.Engine) {
	var top, faulty []string
	queues := map[string]*Queue{}
	for i := range v.State.Facts.Queues {
		fact := &v.State.Facts.Queues[i]
		queues[fact.Name] = newQueue(e, fact)
	}
	for _, fact := range v.State.Facts.Queues {
		switch {
		case queues[fact.Name].Problem != "":
			faulty = append(faulty, fact.Name)
		case fact.Parent == "":
			top = append(top, fact.Name)
		default:
			queues[fact.Parent].Children = append(queues[fact.Parent].Children, fact.Name)
		}
	}
	for _, stored := range v.State.Queues {
		if q := queues[stored.Name]; q != nil {
			q.DisplayName = stored.Spec.DisplayName
		}
	}
	for i := range v.Workloads {
		for q := queues[v.Workloads[i].Queue]; q != nil; q = queues[q.Parent] {
			if q.count(&v.Workloads[i]); q.Problem != "" {
				break // its parents may form a cycle
			}
		}
	}

	policies := map[string][]string{}
	for _, policy := range v.State.Facts.Policies {
		for _, name := range policy.Queues {
			policies[name] = append(policies[name], policy.Name)
		}
	}

	v.Queues = make([]Queue, 0, len(queues))
	var descend func(names []string, depth int)
	descend = func(names []string, depth int) {
		for _, name := range names {
			q := queues[name]
			q.Depth, q.Policies = depth, policies[name]
			if depth > 0 {
				q.Policies = slices.Concat(queues[q.Parent].Policies, q.Policies)
			}
			v.Queues = append(v.Queues, *q)
			descend(q.Children, depth+1)
		}
	}
	descend(append(top, faulty...), 0)
}

func newQueue(e *engine.Engine, fact *model.Queue) *Queue {
	share := e.Share(fact.Name)
	q := &Queue{
		Name: fact.Name, Pool: message.PoolName(fact.Pool), Parent: fact.Parent, Priority: fact.Priority,
		Quota: resourcesOf(fact.Quota), Limit: resourcesOf(fact.Limit), Weight: fact.Weight[model.GPU], FairShare: resourcesOf(share.Fair),
		Requested: resourcesOf(share.Requested), Allocated: resourcesOf(share.Allocated), NonPreemptible: resourcesOf(share.Protected),
	}
	if fault, ok := e.QueueFault(fact.Name); ok {
		q.Problem = message.QueueFault(fact.Name, fact.Pool, fault)
	}
	return q
}
