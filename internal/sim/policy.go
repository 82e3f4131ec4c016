package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/internal/sim/trace"
)

// The policies that have names. The last three are derived from the first, and give each queue the same allocation.
const (
	Given     = "given" // the queues and budgets as they are
	Quota     = "quota"
	FairShare = "fair-share"
	Budgets   = "budgets"
)

// NamedPolicies lists the policies that need no file.
var NamedPolicies = []string{Given, Quota, FairShare, Budgets}

// DefaultContract is what the jobs of a trace that has no contracts get, where budgets are tried.
const DefaultContract = time.Hour

// derive makes the allocations quotas, weights or budgets.
func (s *Scenario) derive(policy string) {
	s.Queues, s.Budgets = slices.Clone(s.Queues), s.budgetsUnder(policy)
	needQuota := s.queuesWithProtectedWork()
	for _, siblings := range familiesOf(s.Queues) {
		stated := slices.ContainsFunc(siblings, func(q *model.Queue) bool { return q.Quota[model.GPU] > 0 })
		for _, q := range siblings {
			quota, allocation := &q.Quota[model.GPU], s.Allocations[q.Name]
			switch {
			case policy == Quota && !stated:
				*quota = wholeGPUs(allocation)
			case policy != Quota && *quota != model.Unlimited && !needQuota[q.Name]:
				*quota = 0
			}
			if q.Weight[model.GPU] = allocation; policy == Quota {
				q.Weight[model.GPU] = 0
			}
		}
	}
	if policy == FairShare {
		s.Settings.HistoryWeight = cmp.Or(s.Settings.HistoryWeight, 1)
	} else {
		s.Settings.HistoryWeight = 0
	}
}

// yieldToBudgets takes back the GPU quotas that were made up for the queues, since a quota outranks
// any budget. Work that can start only within quota gets its queue's allocation as one.
func (s *Scenario) yieldToBudgets() {
	allocations, needQuota := s.Allocations, s.queuesWithProtectedWork()
	for i := range s.Queues {
		q := &s.Queues[i]
		q.Quota[model.GPU], q.Weight[model.GPU] = 0, allocations[q.Name]
		if needQuota[q.Name] {
			q.Quota[model.GPU] = wholeGPUs(allocations[q.Name])
		}
	}
}

func wholeGPUs(allocation float64) int64 { return int64(math.Floor(allocation+1e-9)) * model.OneGPU }

// budgetsUnder keeps the budgets that there are, and gives every other queue its allocation as one.
func (s *Scenario) budgetsUnder(policy string) []model.Budget {
	if policy != Budgets {
		return nil
	}
	var derived []model.Budget
	byPool := s.Capacity().byPool
	for _, q := range s.Queues {
		whole := s.Allocations[q.Parent]
		if q.Parent == "" {
			whole = float64(byPool[q.Pool]) / model.OneGPU
		}
		if whole > 0 {
			derived = append(derived, model.Budget{Queue: q.Name, Percent: 100 * s.Allocations[q.Name] / whole})
		}
	}
	return overlay(derived, s.Budgets, budgetName)
}

// queuesWithProtectedWork returns the queues with work in or below them that can start only within quota.
func (s *Scenario) queuesWithProtectedWork() map[string]bool {
	parents, found, pools := map[string]string{}, map[string]bool{}, poolsOf(s.Queues)
	for _, q := range s.Queues {
		parents[q.Name] = q.Parent
	}
	note := func(queue string, preemptibility model.Preemptibility) {
		for ; preemptibility != model.Preemptible && queue != "" && !found[queue]; queue = parents[queue] {
			found[queue] = true
		}
	}
	defaults := map[string]*model.Class{}
	for _, p := range s.QueuePolicies {
		for _, queue := range p.Queues {
			defaults[queue] = cmp.Or(defaults[queue], p.DefaultClass)
		}
	}
	for i := range s.Jobs {
		queue, class := pools.resolve(s.Jobs[i].Queue), classOf(&s.Jobs[i], s.Classes)
		for at, depth := queue, 0; class.Name == "" && at != "" && depth < len(parents); at, depth = parents[at], depth+1 {
			class = *cmp.Or(defaults[at], &class)
		}
		note(queue, class.Preemptibility)
	}
	for _, g := range s.facts().Groups {
		note(g.Queue, g.Preemptibility)
	}
	return found
}

// giveContracts gives one to each job that has none, no longer than its run limit. Its duration is not for anyone to know.
func giveContracts(jobs []trace.Job, length time.Duration) {
	for i := range jobs {
		if j := &jobs[i]; j.Contract == 0 {
			j.Contract = min(length, cmp.Or(j.RunLimit, length))
		}
	}
}

func (s *Scenario) givesContracts() bool {
	return slices.ContainsFunc(s.QueuePolicies, func(p model.Policy) bool { return p.DefaultContract != nil })
}

func hasContract(j trace.Job) bool { return j.Contract > 0 }

func queueName(q *model.Queue) (string, *time.Time)   { return q.Name, &q.Created }
func budgetName(b *model.Budget) (string, *time.Time) { return b.Queue, &b.Created }
func policyName(p *model.Policy) (string, *time.Time) { return p.Name, new(time.Time) }

// overlay applies changes as a cluster would: each replaces the object of its name, which keeps its age, or is added.
func overlay[T any](base, changes []T, identify func(*T) (name string, created *time.Time)) []T {
	all, places := slices.Clone(base), map[string]int{}
	for i := range all {
		name, _ := identify(&all[i])
		places[name] = i
	}
	for _, change := range changes {
		name, created := identify(&change)
		if i, found := places[name]; found {
			_, age := identify(&all[i])
			*created = cmp.Or(*age, *created)
			all[i] = change
		} else {
			all = append(all, change)
		}
	}
	return all
}

// warnOfFaults tells what a cluster would put in the status of its queues and budgets, and what would sit idle.
func (s *Scenario) warnOfFaults(warn trace.Warn) {
	known := s.facts()
	known.Groups, known.Pods, known.Usage = nil, nil, engine.Usage{}
	e, pools, parents := engine.Restore(known, nil), s.Capacity().byPool, map[string]string{}
	served := map[string]bool{}
	for _, q := range s.Queues {
		parents[q.Name], served[q.Pool] = q.Parent, true
		if fault, faulty := e.QueueFault(q.Name); faulty {
			warn(fmt.Sprintf("nothing can start in queue %q: %s", q.Name, message.QueueFault(q.Name, q.Pool, fault)))
		} else if _, has := pools[q.Pool]; !has {
			warn(fmt.Sprintf("the node pool %q has queues and no nodes", message.PoolName(q.Pool)))
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(pools)) {
		if !served[pool] && pools[pool] > 0 {
			warn(fmt.Sprintf("the node pool %q has no queue, so its GPUs stay idle", message.PoolName(pool)))
		}
	}
	for _, standing := range e.Standings() {
		switch where := parents[standing.Queue]; {
		case standing.Problem != "":
			warn(fmt.Sprintf("the budget %q has no effect: %s", standing.Queue, standing.Problem))
		case standing.NoQueue:
			warn(fmt.Sprintf("the budget %q has no effect: there is no valid queue of that name", standing.Queue))
		case standing.Siblings > 100+1e-6 && where == "":
			warn(fmt.Sprintf("the budgets of the top-level queues add up to %.6g%%, so all are scaled down alike", standing.Siblings))
		case standing.Siblings > 100+1e-6:
			warn(fmt.Sprintf("the budgets under queue %q add up to %.6g%%, so all are scaled down alike", where, standing.Siblings))
		}
	}
	s.warnOfPolicies(parents, warn)
	if len(s.Budgets) > 0 && len(s.Jobs) > 0 && !slices.ContainsFunc(s.Jobs, hasContract) && !s.givesContracts() {
		warn("no job of the trace has a minimum runtime, so none is charged to a budget; --min-runtime gives them one")
	}
}

func (s *Scenario) warnOfPolicies(parents map[string]string, warn trace.Warn) {
	beyond := translate.DefaultsBeyondLimits(s.QueuePolicies, parents)
	for _, p := range s.QueuePolicies {
		for _, queue := range p.Queues {
			if _, exists := parents[queue]; !exists {
				warn(fmt.Sprintf("the queue policy %q has no effect: there is no queue %q", p.Name, queue))
			}
		}
		if fault := beyond[p.Name]; fault != "" {
			warn(fmt.Sprintf("in the queue policy %q, %s", p.Name, fault))
		}
	}
	for i := range s.Jobs {
		if class := s.Jobs[i].Class; class != "" && s.Classes[class] == nil {
			warn(fmt.Sprintf("there is no PriorityClass %q, so its jobs have the priority %d; add its manifest", class, trace.DefaultPriority))
		}
	}
}
