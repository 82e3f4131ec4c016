package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/model"
)

// survey asks every node of the pool why it refuses one of a step's pods. It returns
// how many give each cause, and what the nodes that come nearest lack.
func (e *Engine) survey(in *pool, s *step, p *pod) ([]model.Cause, []model.Miss) {
	sv := surveyor{step: s, pod: p, filter: e.filterOf(p)}
	wantsOnlyRoom := !p.sociable() && len(p.shape.ports) == 0 && p.shape.fraction.Devices == 0
	namesOnlyGPUs := !slices.ContainsFunc(p.shape.Named, func(named model.NamedAmount) bool { return !named.IsGPU })
	summariesTell := wantsOnlyRoom && namesOnlyGPUs && !e.noShortCuts
	in.refreshLadders()
	for i := range in.members.All() {
		summary := &in.summaries[i]
		if summariesTell && summary.open && sv.filter.allowed.Has(i) && summary.lacksGPUsFor(p.shape) {
			sv.noteShortage(e.index[i], &summary.free)
		} else {
			sv.ask(e.index[i])
		}
	}
	var misses []model.Miss
	for _, near := range sv.nearest {
		misses = append(misses, near.node.misses(p.shape, &near.node.loads[later])...)
	}
	return sv.counts.inOrder(), misses
}

// nodeSummary has all that a survey needs of most nodes, in far less memory than a node takes to read.
type nodeSummary struct {
	free model.Amounts
	open bool // it is usable, and has a slot
}

func (n *nodeSummary) lacksGPUsFor(s *shape) bool {
	return s.Amounts[model.GPU] > max(0, n.free[model.GPU])
}

type surveyor struct {
	step   *step
	pod    *pod
	filter *filter

	counts  causeCounts
	nearest nearestNodes
	lacks   []lack
}

func (sv *surveyor) ask(n *node) {
	if cause := n.refusal(sv.pod, sv.filter); cause.Kind != model.NoCause {
		sv.counts.add(cause)
		return
	}
	sv.lacks = n.appendLacks(sv.lacks[:0], sv.pod.shape, &n.loads[later])
	gap := 0.0
	for i := range sv.lacks {
		l := &sv.lacks[i]
		sv.counts.add(l.cause(sv.pod.shape))
		gap += float64(l.used+l.requested-l.capacity) / float64(l.requested)
	}
	if len(sv.lacks) > 0 {
		sv.nearest.offer(n, gap)
	} else if cause := n.lastRefusal(sv.pod, sv.step); cause.Kind != model.NoCause {
		sv.counts.add(cause)
	}
}

// noteShortage is like ask, for a node that has nothing against the pod but what it has free.
func (sv *surveyor) noteShortage(n *node, free *model.Amounts) {
	gap := 0.0
	for _, r := range gpusFirst {
		if requested := sv.pod.shape.Amounts[r]; requested > max(0, free[r]) {
			sv.counts.lacking[r]++
			gap += float64(requested-free[r]) / float64(requested)
		}
	}
	sv.nearest.offer(n, gap)
}

// nearestNodes is the few that lack the smallest part of a request, in that order.
type nearestNodes []nearNode

type nearNode struct {
	node *node
	gap  float64
}

func (list *nearestNodes) offer(n *node, gap float64) {
	i := len(*list)
	for i > 0 && gap < (*list)[i-1].gap {
		i--
	}
	if i < nearestMisses {
		*list = slices.Insert((*list)[:min(len(*list), nearestMisses-1)], i, nearNode{n, gap})
	}
}

// causeCounts counts nodes by cause. There are few causes without a name, and no bound on those with one.
type causeCounts struct {
	lacking [len(model.Resources)]int
	unnamed []model.Cause
	named   map[model.Cause]int
}

func (c *causeCounts) add(cause model.Cause) {
	if cause.Kind == model.LacksResource {
		c.lacking[cause.Resource]++
		return
	}
	if cause.Name != "" {
		if c.named == nil {
			c.named = map[model.Cause]int{}
		}
		c.named[cause]++
		return
	}
	for i := range c.unnamed {
		if known := &c.unnamed[i]; known.Kind == cause.Kind {
			known.Nodes++
			return
		}
	}
	c.unnamed = append(c.unnamed, model.Cause{Kind: cause.Kind, Nodes: 1})
}

func (c *causeCounts) inOrder() []model.Cause {
	causes := c.unnamed
	for _, r := range model.Resources {
		if c.lacking[r] > 0 {
			causes = append(causes, model.Cause{Kind: model.LacksResource, Resource: r, Nodes: c.lacking[r]})
		}
	}
	for cause, nodes := range c.named {
		cause.Nodes = nodes
		causes = append(causes, cause)
	}
	slices.SortFunc(causes, func(a, b model.Cause) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	})
	return causes
}
