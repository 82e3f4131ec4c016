package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// The cheapest consolidation moves a few large pods, so its search may use up its tries on work that fits nowhere.
// A second search moves only pods that would fit the gaps that there are. It comes after the sweep,
// since a gap that some waiting job can fill is no reason to evict anything.

// widenGaps serves at most one line in this way. The next round offers what is left to all the others.
func (e *Engine) widenGaps() {
	served := slices.ContainsFunc(e.besideGaps, func(l *line) bool {
		if l.members.Len() == 0 || l.queue.pausedIn == e.version {
			return false
		}
		g := l.head()
		return e.trySteps(g, func(next *step) (served bool, culprit *pod) { return e.widenGapsFor(g, next, l), next.pods[0] })
	})
	if served {
		e.catchUp()
	}
}

func (e *Engine) widenGapsFor(g *group, next *step, l *line) bool {
	in := g.queue.pool
	if next.gpus > in.wholeFreeGPUs() || slices.ContainsFunc(next.pods, func(p *pod) bool { return !e.couldFit(p, in) }) {
		return false
	}
	for _, priced := range e.allowedPrices(g, next) {
		if e.keptFromLane(g, &priced) {
			continue
		}
		s, ok := e.aroundPromises(g, priced, l, false)
		if !ok {
			continue
		}
		b := e.newBid(g, &s, model.RuleConsolidation, rightNow)
		if !b.worthASearch(l) {
			continue
		}
		s.within = intersect(s.within, in.nodesWithGaps())
		b.largestMove = in.largestGap()
		if b.search(l) {
			e.claim(g, &s, model.RuleConsolidation)
			return true
		}
	}
	return false
}
