package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/model"
)

// Holders lists, largest first, the work below a queue or, if none is named, on
// the nodes that a waiting group could use. Call it right after a pass.
func (e *Engine) Holders(id model.GroupID, below string) []model.Holder {
	g := e.groups[id]
	if g == nil || g.line == nil {
		return nil
	}
	scope, pods := e.queues[below], map[*group][]*pod{}
	for _, n := range g.queue.pool.nodes {
		if scope == nil && !e.couldUse(g, n) {
			continue
		}
		for _, p := range n.pods {
			competes := p.ID != "" && p.Reserves == "" && p.group != g && (p.charge[model.GPU] > 0 || g.step.amounts[model.GPU] == 0)
			if competes && p.state.allocated() && (scope == nil || p.group != nil && scope.contains(p.group.queue)) {
				pods[p.group] = append(pods[p.group], p)
			}
		}
	}
	holders := make([]model.Holder, 0, len(pods))
	for other, pods := range pods {
		h := model.Holder{Pods: len(pods), Shield: model.OtherScheduler}
		for _, p := range pods {
			h.Amounts = h.Amounts.Plus(p.charge)
		}
		if other != nil {
			h.Group, h.Queue = other.ID, other.home.Queue
			e.findShield(&h, g, other, pods)
		}
		holders = append(holders, h)
	}
	slices.SortFunc(holders, func(a, b model.Holder) int {
		return cmp.Or(cmp.Compare(b.Amounts[model.GPU], a.Amounts[model.GPU]), cmp.Compare(b.Amounts[model.CPU], a.Amounts[model.CPU]), cmp.Compare(a.Group, b.Group))
	})
	return holders
}

// couldUse reports whether the node, if it were empty, would take one of the pods in the group's step.
func (e *Engine) couldUse(g *group, n *node) bool {
	for run := range alike(g.step.pods) {
		if n.usable() && e.filterOf(run[0]).allowed.Has(n.index) && n.holds(run[0].shape) {
			return true
		}
	}
	return false
}

// findShield asks a search's questions about one group, without taking anything.
func (e *Engine) findShield(h *model.Holder, g, other *group, pods []*pod) {
	beyondCore := func(p *pod) bool { return !p.core }
	if other.queue == nil || other.Preemptibility == model.NonPreemptible || other.Preemptibility == model.SemiPreemptible && !slices.ContainsFunc(pods, beyondCore) {
		h.Shield = model.NotPreemptible
		return
	}
	applies := map[model.Rule]bool{model.RuleReclaim: e.hasClaim(g.queue, &g.step), model.RuleBudget: g.contract > 0 && !other.queue.guaranteed(), model.RulePreempt: !g.NeverPreempts}
	for _, rule := range [...]model.Rule{model.RuleReclaim, model.RuleBudget, model.RulePreempt} {
		s := e.newSearch(g, &g.step, g.line, rule, rightNow)
		if !applies[rule] || s.groundFor(other) == model.NoRule {
			continue
		}
		_, guard := e.spendGuards(pods)
		switch until := s.safeUntil(&piece{group: other, part: &other.root}); {
		case other.underContract:
			h.Shield, h.Until = model.UnderContract, other.contractEnd()
		case until.After(e.now):
			h.Shield, h.Until = model.WithinMinRuntime, until
		case guard != nil:
			h.Shield, h.Text = model.GuardedByBudget, guard.Namespace+"/"+guard.Name
		default:
			h.Shield = model.NoShield
		}
		return
	}
	h.Shield, h.Text = e.lackOfGround(g, other)
	if other.underContract {
		h.Shield, h.Until, h.Text = model.UnderContract, other.contractEnd(), ""
	}
}

// lackOfGround says why no rule lets one group evict another that is preemptible.
func (e *Engine) lackOfGround(g, other *group) (shield model.Shield, queue string) {
	if other.queue == g.queue {
		if g.NeverPreempts && other.Priority < g.Priority {
			return model.WaiterNeverPreempts, ""
		}
		return model.NotOutranked, ""
	}
	own, theirs := parting(g.queue, other.queue)
	switch {
	case theirs.overdrawn(own, own.guarantees(&g.step), &g.step):
		return model.WaiterOverShare, g.queue.Name
	case own.rivals(theirs) && !theirs.guaranteed():
		return model.WaiterStanding, own.Name
	}
	return model.WithinShare, theirs.Name
}
