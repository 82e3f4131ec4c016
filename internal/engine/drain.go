package engine

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// drainNodes evicts from each draining node whatever may go by now.
func (e *Engine) drainNodes() {
	if len(e.draining) == 0 {
		return
	}
	for _, n := range e.draining {
		for _, p := range slices.SortedFunc(slices.Values(n.pods), lastToStartFirst) {
			e.drainPod(p, n)
		}
	}
	e.catchUp()
}

func (e *Engine) drainPod(p *pod, n *node) {
	g := p.group
	if p.state != bound || !e.drains(p) || g.underContract || g.counts[binding] > 0 {
		return
	}
	pc := pieceOf(p)
	victims := slices.Clone(pc.members(nil))
	var guardsYield time.Time
	if n.Forced {
		guardsYield = e.now
	}
	if e.staysPut(&pc) || e.now.Before(g.History.Respite) || !e.mayStop(g, victims, guardsYield) {
		return
	}
	e.noteLoss(g, nil)
	g.History.Evicted = e.stamp()
	e.addClaim(model.Claim{Group: g.ID, Rule: model.RuleDrain, Node: n.Name, Evictions: e.evict(nil, victims, guardsYield)})
}

func lastToStartFirst(a, b *pod) int { return cmp.Or(cmp.Compare(a.Group, b.Group), b.Compare(a)) }

// drains reports whether the pod is one that Allot may evict for its node's sake.
func (e *Engine) drains(p *pod) bool {
	return p.group != nil && p.group.known && (p.node.Forced || p.group.preemptibility != model.NonPreemptible)
}

func (e *Engine) staysPut(pc *piece) bool { return !pc.seed[0].node.Forced && pc.breaksCore() }

// Drains returns how far each drain had come at the end of the last pass, sorted by node.
func (e *Engine) Drains() (drains []model.Draining) {
	for _, n := range e.draining {
		d := model.Draining{Node: n.Name}
		for _, p := range slices.SortedFunc(slices.Values(n.pods), lastToStartFirst) {
			bystander := p.group == nil && p.charge[model.GPU] == 0
			if p.Reserves != "" || p.state == held || bystander {
				continue
			}
			d.Pods++
			if gone := e.drainedBy(p); gone.IsZero() {
				d.Blockers = append(d.Blockers, p.name())
			} else {
				d.Empty = latest(d.Empty, gone)
			}
		}
		if len(d.Blockers) > 0 {
			d.Empty = time.Time{}
		}
		drains = append(drains, d)
	}
	return drains
}

// drainedBy returns when the pod will have left its draining node; zero if nothing says.
func (e *Engine) drainedBy(p *pod) (gone time.Time) {
	g := p.group
	switch {
	case p.state == leaving && (p.node.Forced || p.Deadline.IsZero()):
		return p.goneBy(e.now)
	case p.state == leaving:
		return p.Deadline
	case g == nil || p.state == stuck:
		return gone
	}
	_, refusal := e.spendGuards([]*pod{p})
	switch {
	case g.runLimit > 0 && refusal != nil:
		gone = latest(e.now, e.stopIsForced(g)).Add(p.grace())
	case g.runLimit > 0:
		gone = e.now.Add(e.timeLeft(g) + p.grace())
	}
	pc := pieceOf(p)
	if kept := refusal != nil && !p.node.Forced; !kept && e.drains(p) && !e.staysPut(&pc) {
		gone = model.Sooner(gone, latest(e.now, g.contractEnd()).Add(p.grace()))
	}
	return gone
}

// indexDrainsAndPlans follows a change of the nodes.
func (e *Engine) indexDrainsAndPlans() {
	e.draining = nil
	for _, n := range e.index {
		n.plan = nil
		if n.Drain != "" {
			e.draining = append(e.draining, n)
		}
	}
	for _, p := range e.plans {
		e.markNodes(p)
	}
}
