package engine

import (
	"cmp"
	"slices"
	"time"
)

// Holder is work that has what a waiting group needs.
type Holder struct {
	// Group is empty for all other schedulers' pods together.
	Group   GroupID
	Queue   string
	Pods    int
	Amounts Amounts
	Shield  Shield
	Until   time.Time // of a shield that ends
	Text    string    // the queue or disruption budget that the shield is about
}

// Shield is why a holder is not evicted for a waiting group.
type Shield uint8

// The shields.
const (
	NoShield            Shield = iota // it could go, but that would not be enough
	OtherScheduler                    // Allot evicts only its own pods
	NotPreemptible                    // or only beyond its minimum, where it has nothing
	NotOutranked                      // it is in the same queue, at the same priority or above
	WaiterNeverPreempts               // the waiting group's priority class forbids it
	WithinShare                       // the queue in Text holds no more than it may keep
	WaiterOverShare                   // the waiting group's queue, in Text, would pass its fair share
	WaiterStanding                    // the waiting group has no contract, or the queue in Text does not stand well enough
	UnderContract                     // Until
	WithinMinRuntime                  // Until
	GuardedByBudget                   // the disruption budget in Text
)

// Holders lists, largest first, the work below a queue or, if none is named, on
// the nodes that a waiting group could use. Call it right after a pass.
func (e *Engine) Holders(id GroupID, below string) []Holder {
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
			competes := p.ID != "" && p.Reserves == "" && p.group != g && (p.charge[GPU] > 0 || g.step.amounts[GPU] == 0)
			if competes && p.state.allocated() && (scope == nil || p.group != nil && scope.contains(p.group.queue)) {
				pods[p.group] = append(pods[p.group], p)
			}
		}
	}
	holders := make([]Holder, 0, len(pods))
	for other, pods := range pods {
		h := Holder{Pods: len(pods), Shield: OtherScheduler}
		for _, p := range pods {
			h.Amounts = h.Amounts.plus(p.charge)
		}
		if other != nil {
			h.Group, h.Queue = other.ID, other.home.Queue
			e.findShield(&h, g, other, pods)
		}
		holders = append(holders, h)
	}
	slices.SortFunc(holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(b.Amounts[GPU], a.Amounts[GPU]), cmp.Compare(b.Amounts[CPU], a.Amounts[CPU]), cmp.Compare(a.Group, b.Group))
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
func (e *Engine) findShield(h *Holder, g, other *group, pods []*pod) {
	beyondCore := func(p *pod) bool { return !p.core }
	if other.queue == nil || other.Preemptibility == NonPreemptible || other.Preemptibility == SemiPreemptible && !slices.ContainsFunc(pods, beyondCore) {
		h.Shield = NotPreemptible
		return
	}
	applies := map[Rule]bool{Reclaim: e.hasClaim(g.queue, &g.step), Rotate: g.contract > 0 && !other.queue.guaranteed(), Preempt: !g.NeverPreempts}
	for _, rule := range [...]Rule{Reclaim, Rotate, Preempt} {
		s := e.newSearch(g, &g.step, g.line, rule, rightNow)
		if !applies[rule] || s.groundFor(other) == NoEviction {
			continue
		}
		_, guard := e.spendGuards(pods)
		switch until := s.safeUntil(&piece{group: other, part: &other.root}); {
		case other.underContract:
			h.Shield, h.Until = UnderContract, other.contractEnd()
		case until.After(e.now):
			h.Shield, h.Until = WithinMinRuntime, until
		case guard != nil:
			h.Shield, h.Text = GuardedByBudget, guard.Namespace+"/"+guard.Name
		default:
			h.Shield = NoShield
		}
		return
	}
	h.Shield, h.Text = e.lackOfGround(g, other)
	if other.underContract {
		h.Shield, h.Until, h.Text = UnderContract, other.contractEnd(), ""
	}
}

// lackOfGround says why no rule lets one group evict another that is preemptible.
func (e *Engine) lackOfGround(g, other *group) (shield Shield, queue string) {
	if other.queue == g.queue {
		if g.NeverPreempts && other.Priority < g.Priority {
			return WaiterNeverPreempts, ""
		}
		return NotOutranked, ""
	}
	own, theirs := parting(g.queue, other.queue)
	switch {
	case theirs.overdrawn(own, own.guarantees(&g.step), &g.step):
		return WaiterOverShare, g.queue.Name
	case own.rivals(theirs) && !theirs.guaranteed():
		return WaiterStanding, own.Name
	}
	return WithinShare, theirs.Name
}
