package chart

import (
	"cmp"
	"slices"

	allot "allot.sh/allot/api/allot/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// Holdings has the names of each owner's queues, sorted. They say what a Budget or QueuePolicy covers.
type Holdings map[OwnerID][]string

// HoldingsIn returns who owns which of the queues.
func HoldingsIn(queues []*v2.Queue) Holdings {
	h := Holdings{}
	for _, queue := range queues {
		if id, owned := OwnerOf(queue); owned {
			h[id] = append(h[id], queue.Name)
		}
	}
	for _, names := range h {
		slices.Sort(names)
	}
	return h
}

// OwnerIn returns the project or department that a scope names, if it names one.
func OwnerIn(scope allot.Scope) (id OwnerID, named bool) {
	if scope.Project != "" {
		return OwnerID{Project, scope.Project}, true
	}
	return OwnerID{Department, scope.Department}, scope.Department != ""
}

// Covered returns the queues that an object of a name and scope is meant for.
func (h Holdings) Covered(name string, scope allot.Scope) []string {
	if id, named := OwnerIn(scope); named {
		return h[id]
	}
	return []string{name}
}

// Policies returns the facts of the policies, sorted by name.
func (h Holdings) Policies(policies []*allot.QueuePolicy, classes translate.Classes) (facts []model.Policy) {
	for _, policy := range policies {
		fact, _ := translate.Policy(policy, classes) // its status tells the problem
		fact.Queues = h.Covered(policy.Name, policy.Spec.Scope)
		facts = append(facts, fact)
	}
	slices.SortFunc(facts, func(a, b model.Policy) int { return cmp.Compare(a.Name, b.Name) })
	return facts
}

// Funders returns the one budget that funds each queue: that which is for the queue alone, or else the oldest that is for its owner.
func (h Holdings) Funders(budgets []*allot.Budget) map[string]*allot.Budget {
	funders := make(map[string]*allot.Budget, len(budgets))
	for _, budget := range budgets {
		for _, queue := range h.Covered(budget.Name, budget.Spec.Scope) {
			rival := funders[queue]
			if rival == nil || isForOneQueue(budget) || !isForOneQueue(rival) && olderFirst(budget, rival) < 0 {
				funders[queue] = budget
			}
		}
	}
	return funders
}

func isForOneQueue(budget *allot.Budget) bool { return budget.Spec.Scope == allot.Scope{} }

// Budgets returns the fact of each queue's budget.
func (h Holdings) Budgets(budgets []*allot.Budget) map[string]model.Budget {
	facts := map[string]model.Budget{}
	for queue, budget := range h.Funders(budgets) {
		fact := translate.Budget(budget)
		fact.Queue = queue
		facts[queue] = fact
	}
	return facts
}
