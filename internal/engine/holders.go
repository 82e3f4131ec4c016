package engine

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// Holders lists, largest first, the work below a queue or, if none is named, on
// the nodes that a waiting group could use. Call it right after a pass.
func (e *Engine) Holders(id model.GroupID, below string) []model.Holder {
	g := e.groups[id]
	if g == nil || g.line == nil {
		return nil
	}
	byGroup := e.competitors(g, e.queues[below])
	holders := make([]model.Holder, 0, len(byGroup))
	for other, pods := range byGroup {
		h := model.Holder{Shield: model.OtherScheduler}
		if other != nil {
			h = e.holder(g, other, pods)
		}
		h.Pods, h.Amounts = len(pods), totalCharge(pods)
		holders = append(holders, h)
	}
	slices.SortFunc(holders, func(a, b model.Holder) int {
		return cmp.Or(cmp.Compare(b.Amounts[model.GPU], a.Amounts[model.GPU]), cmp.Compare(b.Amounts[model.CPU], a.Amounts[model.CPU]), cmp.Compare(a.Group, b.Group))
	})
	return holders
}

// competitors returns, by group, the pods that have what the group needs: below a queue, or given nil on its nodes.
func (e *Engine) competitors(g *group, scope *queue) map[*group][]*pod {
	pods := map[*group][]*pod{}
	for _, n := range g.queue.pool.nodes {
		if scope == nil && !e.couldUse(&g.step, n) {
			continue
		}
		for _, p := range n.pods {
			isWork := p.ID != "" && p.Reserves == "" && p.state.allocated()
			competes := p.group != g && (p.charge[model.GPU] > 0 || g.step.amounts[model.GPU] == 0)
			inScope := scope == nil || (p.group != nil && scope.contains(p.group.queue))
			if isWork && competes && inScope {
				pods[p.group] = append(pods[p.group], p)
			}
		}
	}
	return pods
}

// couldUse reports whether the node, if it were empty, would take one of the step's pods.
func (e *Engine) couldUse(s *step, n *node) bool {
	for run := range alike(s.pods) {
		if n.usable() && e.filterOf(run[0]).allowed.Has(n.index) && n.largeEnough(run[0].shape) {
			return true
		}
	}
	return false
}

// holder asks the law about another group's pods under each rule, and gives the ruling that came nearest to a yes.
func (e *Engine) holder(g, other *group, pods []*pod) model.Holder {
	rules := []model.Rule{model.RuleReclaim, model.RuleBudget, model.RulePreempt}
	if g.queue.senior == g {
		rules = append(rules, model.RuleSeniority)
	}
	slices.SortFunc(pods, lastToStartFirst)
	var nearest ruling
	for _, rule := range rules {
		b := e.newBid(g, &g.step, rule, rightNow)
		r := b.rulingOn(pods)
		if b.inReach(r) {
			nearest = ruling{}
			break
		}
		if r.shield > nearest.shield {
			nearest = r
		}
	}

	h := model.Holder{Group: other.ID, Queue: other.home.Queue, Shield: nearest.shield, Until: nearest.from}
	shelter := e.reservationAround(pods[0])
	switch {
	case shelter != nil && h.Shield > model.QueueApart && !shelter.serves(g):
		h.Shield, h.Until, h.Text = model.InReservation, shelter.End, shelter.Name
	case other.underContract && h.Shield > model.QueueApart:
		h.Shield, h.Until = model.UnderContract, other.contractEnd() // whatever else is so, nothing takes it before then
	case other.ID == g.line.obstacles.wouldTakeBack: // which only a search over all the victims can tell
		h.Shield, h.Until, h.Text = model.WouldTakeBack, time.Time{}, h.Queue
	case nearest.shield == model.GuardedByBudget:
		h.Text = nearest.guard.id()
	case nearest.shield == model.InReservation:
		h.Text = nearest.shelter.Name
	case nearest.queue != nil:
		h.Text = nearest.queue.Name
	}
	return h
}

// rulingOn tries taking one group's pods in turn, and returns the ruling that matters most for them all.
// Where a rule gives out after some of them, that is the last yes: what could go is not enough.
func (b *bid) rulingOn(pods []*pod) (last ruling) {
	defer b.trial.undo(mark{})
	for i, p := range pods {
		if p.state == binding {
			return ruling{from: b.now} // it is judged once it is bound
		}
		if p.doomed() {
			continue
		}
		pc := pieceOf(p)
		pc.ruling = b.mayTake(&pc)
		if pc.rule == model.NoRule && i > 0 {
			break
		}
		if !b.inReach(pc.ruling) {
			return pc.ruling
		}
		last = pc.ruling
		b.trial.take(pc, nil)
	}
	return last
}
