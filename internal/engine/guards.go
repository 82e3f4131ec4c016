package engine

import (
	"cmp"
	"reflect"
	"slices"

	"allot.sh/allot/internal/model"
)

// guard is a disruption budget, so called to keep it apart from budgets of time.
type guard struct {
	model.DisruptionBudget
	spent int // by evictions that Allowed does not reflect yet
	taken int // by the current trial's victims
}

func (b *guard) id() string { return b.Namespace + "/" + b.Name }

func (e *Engine) findGuard(namespace, name string) (int, bool) {
	return slices.BinarySearchFunc(e.guards[namespace], name, func(b *guard, name string) int { return cmp.Compare(b.Name, name) })
}

// SetDisruptionBudget adds or changes a disruption budget.
func (e *Engine) SetDisruptionBudget(fact model.DisruptionBudget) {
	i, found := e.findGuard(fact.Namespace, fact.Name)
	if !found {
		e.guards[fact.Namespace] = slices.Insert(e.guards[fact.Namespace], i, &guard{DisruptionBudget: fact})
		e.guardVersion++
		e.lookAgain() // a plan may have counted on its pods
		return
	}
	b := e.guards[fact.Namespace][i]
	reselects := !reflect.DeepEqual(b.Pods, fact.Pods)
	if reselects {
		e.guardVersion++
	}
	allowsMore := fact.Allowed > b.Allowed-b.spent || (fact.UnreadyAreFree && !b.UnreadyAreFree)
	if reselects || allowsMore {
		e.retryAll()
	}
	if fact.Allowed < b.Allowed-b.spent || fact.UnreadyAreFree != b.UnreadyAreFree {
		e.lookAgain()
	}
	b.DisruptionBudget, b.spent = fact, 0
}

// RemoveDisruptionBudget forgets a disruption budget.
func (e *Engine) RemoveDisruptionBudget(namespace, name string) {
	i, found := e.findGuard(namespace, name)
	if !found {
		return
	}
	e.guards[namespace] = slices.Delete(e.guards[namespace], i, i+1)
	if len(e.guards[namespace]) == 0 {
		delete(e.guards, namespace)
	}
	e.guardVersion++
	e.retryAll()
}

// guardsOf returns the guards that evicting the pod would draw on, as the Eviction API sees it.
func (e *Engine) guardsOf(p *pod) []*guard {
	if len(e.guards) == 0 || p.Phase == model.Pending {
		return nil
	}
	if p.guardVersion != e.guardVersion {
		p.guardVersion, p.guards = e.guardVersion, nil
		for _, b := range e.guards[p.Namespace] {
			if b.Pods.Matches(p.Labels) {
				p.guards = append(p.guards, b)
			}
		}
	}
	if len(p.guards) == 1 && p.Phase == model.Unready && p.guards[0].UnreadyAreFree {
		return nil
	}
	return p.guards
}

// spendGuards returns a guard for each pod that has one, or else the guard that forbids
// evicting them all. The Eviction API refuses any pod that has two.
func (e *Engine) spendGuards(pods []*pod) (spent []*guard, refusal *guard) {
	for _, p := range pods {
		guards := e.guardsOf(p)
		if len(guards) == 0 {
			continue
		}
		b := guards[0]
		if len(guards) > 1 || b.spent+b.taken >= b.Allowed {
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
