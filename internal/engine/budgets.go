package engine

import (
	"cmp"
	"reflect"
	"slices"
)

type budget struct {
	DisruptionBudget
	spent int // by evictions that Allowed does not reflect yet
	taken int // by the current trial's victims
}

func (e *Engine) findBudget(namespace, name string) (int, bool) {
	return slices.BinarySearchFunc(e.budgets[namespace], name, func(b *budget, name string) int { return cmp.Compare(b.Name, name) })
}

// SetDisruptionBudget adds or changes a disruption budget.
func (e *Engine) SetDisruptionBudget(fact DisruptionBudget) {
	i, found := e.findBudget(fact.Namespace, fact.Name)
	if !found {
		e.budgets[fact.Namespace] = slices.Insert(e.budgets[fact.Namespace], i, &budget{DisruptionBudget: fact})
		e.budgetVersion++
		return
	}
	b := e.budgets[fact.Namespace][i]
	if !reflect.DeepEqual(b.Pods, fact.Pods) {
		e.budgetVersion++
		e.roomFreed = true
	}
	e.roomFreed = e.roomFreed || fact.Allowed > b.Allowed-b.spent || fact.UnreadyAreFree && !b.UnreadyAreFree
	b.DisruptionBudget, b.spent = fact, 0
}

// RemoveDisruptionBudget forgets a disruption budget.
func (e *Engine) RemoveDisruptionBudget(namespace, name string) {
	i, found := e.findBudget(namespace, name)
	if !found {
		return
	}
	if e.budgets[namespace] = slices.Delete(e.budgets[namespace], i, i+1); len(e.budgets[namespace]) == 0 {
		delete(e.budgets, namespace)
	}
	e.budgetVersion++
	e.roomFreed = true
}

// budgetsOf returns the budgets that evicting the pod would draw on, as the Eviction API sees it.
func (e *Engine) budgetsOf(p *pod) []*budget {
	if len(e.budgets) == 0 || p.Phase == Pending {
		return nil
	}
	if p.budgetVersion != e.budgetVersion {
		p.budgetVersion, p.budgets = e.budgetVersion, nil
		for _, b := range e.budgets[p.Namespace] {
			if b.Pods.matches(p.Labels) {
				p.budgets = append(p.budgets, b)
			}
		}
	}
	if len(p.budgets) == 1 && p.Phase == Unready && p.budgets[0].UnreadyAreFree {
		return nil
	}
	return p.budgets
}

// spendBudgets returns a budget for each pod that has one, or else the budget that forbids
// evicting them all. The Eviction API refuses any pod that has two.
func (e *Engine) spendBudgets(pods []*pod) (spent []*budget, refusal *budget) {
	for _, p := range pods {
		budgets := e.budgetsOf(p)
		if len(budgets) == 0 {
			continue
		}
		b := budgets[0]
		if len(budgets) > 1 || b.spent+b.taken >= b.Allowed {
			refusal = b
			break
		}
		b.taken, spent = b.taken+1, append(spent, b)
	}
	for _, b := range spent {
		b.taken--
	}
	return spent, refusal
}
