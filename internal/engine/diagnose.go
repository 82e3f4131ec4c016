package engine

import (
	"cmp"
	"maps"
	"slices"
)

// nearestMisses is how many nodes a verdict gives numbers for.
const nearestMisses = 3

// Verdict says why a group was waiting at the end of the last pass. It must be
// called before any further fact is reported.
func (e *Engine) Verdict(id GroupID) Verdict {
	g := e.groups[id]
	if g == nil {
		return Verdict{Group: id}
	}
	if g.size == 0 && g.History.Started.IsZero() {
		// This is never news, since most groups are made just before their pods.
		return Verdict{Group: id, Queue: g.Queue, Pool: g.Pool, Reasons: append(e.faults(g), g.notReady())}
	}
	if l := g.line; l != nil && l.diagnosis.version != e.version {
		e.review(l)
	}
	return e.verdictOf(g)
}

// verdictOf puts together the group's own reasons and those of its line, as last diagnosed.
func (e *Engine) verdictOf(g *group) Verdict {
	v := Verdict{Group: g.ID, Queue: g.Queue, Pool: g.Pool}
	if g.unplaced() == 0 {
		return v
	}
	if !g.known {
		v.Reasons = []Reason{{Code: NoGroup, Final: true}}
		return v
	}
	v.Reasons = e.faults(g)
	if g.counts[held] > 0 {
		v.Reasons = append(v.Reasons, Reason{Code: AwaitingRoom, Have: g.counts[held]})
	}
	switch b := g.backoff; {
	case g.line != nil:
		for _, r := range g.line.diagnosis.reasons {
			v.Reasons = append(v.Reasons, r.about(g, g.line.diagnosis.culprit))
		}
	case e.now.Before(b.until):
		r := Reason{Code: BindRefused, Text: b.cause, Until: b.until}
		if p := e.pods[b.pod]; p != nil {
			r.Pod = p.name()
		}
		v.Reasons = append(v.Reasons, r)
	case g.problem == "" && g.counts[waiting]+g.counts[gated] > 0 && len(g.nextStep(waitingPods).pods) == 0:
		v.Reasons = append(v.Reasons, g.notReady())
	}
	return v
}

func (p *pod) name() PodName { return PodName{p.ID, p.Namespace, p.Name} }

// about fits a reason that was found for the head of a line to one of its members.
func (r Reason) about(g *group, culprit *shape) Reason {
	i := slices.IndexFunc(g.step.pods, func(p *pod) bool { return p.shape == culprit })
	if r.Code != NoRoom && r.Code != TooLarge || i < 0 {
		return r
	}
	p := g.step.pods[i]
	r.Pod, r.Subgroup = p.name(), p.part.name
	if r.Code == NoRoom {
		// The counts so far are of the step; users think of the gang.
		switch have := g.root.total(active); {
		case r.Subgroup != "":
			r.Have, r.Need = r.Have+have, p.part.min
		case !g.root.satisfied(active):
			r.Have, r.Need = r.Have+have, r.Need+have
		}
	}
	return r
}

// faults lists what is wrong with the group, its queue or its pods as written.
func (e *Engine) faults(g *group) (reasons []Reason) {
	switch q := e.queues[g.Queue]; {
	case q == nil || q.Pool != g.Pool:
		reasons = append(reasons, Reason{Code: NoQueue, Queue: g.Queue, Elsewhere: q != nil})
	case q.fault != nil:
		reasons = append(reasons, *q.fault)
	case len(q.children) > 0:
		reasons = append(reasons, Reason{Code: NotALeaf, Queue: g.Queue})
	}
	if g.problem != "" {
		reasons = append(reasons, Reason{Code: InvalidGroup, Text: g.problem})
	} else if g.counts[refused] > 0 {
		var first *pod
		for p := range g.pods() {
			if p.state == refused && (first == nil || p.Compare(first) < 0) {
				first = p
			}
		}
		reasons = append(reasons, Reason{Code: InvalidPod, Pod: first.name(), Text: first.Problem, Subgroup: first.Subgroup})
	}
	for i := range reasons {
		reasons[i].Final = true
	}
	return reasons
}

// notReady describes the first leaf that has too few pods for a step.
func (g *group) notReady() Reason {
	ready := func(x *part) int { return active(x) + x.count(waiting) }
	x := &g.root
	for len(x.children) > 0 {
		i := slices.IndexFunc(x.children, func(child *part) bool { return !child.satisfied(ready) })
		if i < 0 {
			i = slices.IndexFunc(x.children, func(child *part) bool { return child.total(gatedPods) > 0 })
		}
		if i < 0 {
			break
		}
		x = x.children[i]
	}
	have, gated := x.total(ready), x.total(gatedPods)
	return Reason{Code: NotReady, Subgroup: x.name, Need: max(x.minPods(), have+1), Have: have + gated, Gated: gated}
}

func gatedPods(x *part) int { return x.count(gated) }

// diagnose lists every blocker of a line's step, and returns the shape of the pod that does not fit.
func (e *Engine) diagnose(l *line) (reasons []Reason, culprit *shape) {
	g := l.head()
	s, leaf := &g.step, g.queue
	refusal := func(code Code, q *queue, held, bound Amounts) {
		r, _ := held.plus(s.amounts).exceeds(bound, s.amounts)
		reasons = append(reasons, Reason{
			Code: code, Final: code != OverFairShare && !s.amounts.within(bound, s.amounts),
			Queue: q.Name, Resource: r, Step: s.amounts, Protected: s.protected, Share: q.share(),
		})
	}
	for q := leaf.overLimit(s); q != nil; q = q.parent.overLimit(s) {
		refusal(OverLimit, q, q.allocated, q.Limit)
	}
	for q := leaf.overQuota(s); q != nil; q = q.parent.overQuota(s) {
		refusal(OverQuota, q, q.protected, q.Quota)
	}
	withinLimits := len(reasons) == 0

	pl := placer{Engine: e, pool: leaf.pool, views: laterOnly}
	p := pl.place(s.pods, nil)
	e.trial.undo(mark{})
	if p != nil {
		r := e.whyNoRoom(&pl, s, p)
		reasons, culprit = append(reasons, r), p.shape
		root := leaf.pool.root
		othersCouldLose := !root.allocated.minus(root.protected).within(leaf.allocated.minus(leaf.protected), s.amounts)
		if withinLimits && !r.Final && othersCouldLose && !leaf.allocated.plus(s.amounts).within(leaf.fair, s.amounts) {
			refusal(OverFairShare, leaf, leaf.allocated, leaf.fair)
		}
	}

	o := l.obstacles
	if o.delayed {
		reasons = append(reasons, Reason{Code: Delayed, Delay: g.PreemptionDelay, Until: g.delayEnds()})
	}
	if !o.protectedUntil.IsZero() {
		reasons = append(reasons, Reason{Code: MinRuntime, Until: o.protectedUntil})
	}
	if o.budget != "" {
		reasons = append(reasons, Reason{Code: BudgetExceeded, Text: o.budget})
	}
	return reasons, culprit
}

// whyNoRoom asks every node why it refuses the culprit, with the pods before it seated.
func (e *Engine) whyNoRoom(pl *placer, s *step, culprit *pod) Reason {
	if misses := tooLarge(culprit.shape, pl.pool); len(misses) > 0 {
		return Reason{Code: TooLarge, Final: true, Size: culprit.shape.Size, Misses: misses}
	}
	defer e.trial.undo(mark{})
	for _, p := range slices.SortedStableFunc(slices.Values(s.pods), pl.hardestFirst) {
		n := pl.best(p, nil)
		if n == nil {
			break
		}
		e.trial.seat(seat{pod: p, node: n, views: laterOnly})
	}
	r := Reason{Code: NoRoom, Need: len(s.pods), Have: len(e.trial.seats), Final: !e.couldFitStep(s, pl.pool)}

	counts := map[Cause]int{}
	var nearest [][]Miss
	var misses []Miss
	for _, n := range pl.pool.nodes {
		if cause := n.refusal(culprit); cause.Kind != noCause {
			counts[cause]++
			continue
		}
		if misses = n.appendMisses(misses[:0], culprit.shape, &n.loads[later]); len(misses) == 0 {
			continue
		}
		for _, m := range misses {
			counts[m.Cause]++
		}
		if i, _ := slices.BinarySearchFunc(nearest, misses, compareMisses); i < nearestMisses {
			nearest = slices.Insert(nearest, i, slices.Clone(misses))
			nearest = nearest[:min(len(nearest), nearestMisses)]
		}
	}
	r.Misses = slices.Concat(nearest...)
	for _, c := range slices.SortedFunc(maps.Keys(counts), func(a, b Cause) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	}) {
		c.Nodes = counts[c]
		r.Causes = append(r.Causes, c)
	}
	return r
}

// couldFitStep reports whether the pool's nodes, all empty, have room for each run of equal pods.
func (e *Engine) couldFitStep(s *step, in *pool) bool {
	for run := range alike(s.pods) {
		allowed, room := e.filterOf(run[0]).allowed, 0
		for _, n := range in.nodes {
			if room < len(run) && allowed.Has(n.index) && n.holds(run[0].shape) {
				room += min(n.Slots, roomFor(run[0].shape, n.Size.Amounts))
			}
		}
		if room < len(run) {
			return false
		}
	}
	return true
}

// refusal returns why the node is wrong for the pod, unless that is only for want of resources.
func (n *node) refusal(p *pod) Cause {
	f := p.shape.filter
	switch taint := f.barredBy(n.Taints); {
	case n.Unusable != "":
		return Cause{Kind: Unusable, Name: n.Unusable}
	case taint != nil:
		return Cause{Kind: Tainted, Name: taint.Key + ": " + taint.Value}
	case !f.selects(&n.Node):
		return Cause{Kind: NotSelected}
	case portsClash(p.shape.ports, n.loads[later].ports):
		return Cause{Kind: PortTaken}
	}
	return Cause{Kind: n.unwelcome(p, later)}
}

// appendMisses lists the resources of which the node has too little for the shape, under the load.
func (n *node) appendMisses(to []Miss, s *shape, l *load) []Miss {
	first := len(to)
	check := func(c Cause, requested, used, capacity int64) {
		if requested > 0 && used+requested > capacity {
			to = append(to, Miss{n.Name, c, requested, used, capacity})
		}
	}
	for _, r := range [...]Resource{GPU, CPU, Memory} {
		check(Cause{Kind: LacksResource, Resource: r}, s.Amounts[r], l.amounts[r], n.Size.Amounts[r])
	}
	lacksGPUs := len(to) > first && to[first].Cause.Resource == GPU
	for _, named := range s.Named {
		if !named.IsGPU || !lacksGPUs {
			check(Cause{Kind: LacksNamed, Name: named.Name}, named.Amount, amountOf(l.named, named.Name), amountOf(n.Size.Named, named.Name))
		}
	}
	check(Cause{Kind: LacksSlot}, 1, int64(l.slots), int64(n.Slots))
	return to
}

// compareMisses puts first the node that lacks the smallest part of the request.
func compareMisses(a, b []Miss) int {
	gap := func(misses []Miss) (sum float64) {
		for _, m := range misses {
			sum += float64(m.Used+m.Requested-m.Capacity) / float64(m.Requested)
		}
		return sum
	}
	return cmp.Or(cmp.Compare(gap(a), gap(b)), cmp.Compare(a[0].Node, b[0].Node))
}

// tooLarge lists the resources of which even the pool's largest node has too little.
func tooLarge(s *shape, in *pool) []Miss {
	largest := node{Node: Node{Slots: 1, Size: Size{Named: slices.Clone(s.Named)}}}
	for i := range largest.Size.Named {
		largest.Size.Named[i].Amount = 0
	}
	for _, n := range in.nodes {
		for _, r := range resources {
			largest.Size.Amounts[r] = max(largest.Size.Amounts[r], n.Size.Amounts[r])
		}
		for i, named := range largest.Size.Named {
			largest.Size.Named[i].Amount = max(named.Amount, amountOf(n.Size.Named, named.Name))
		}
	}
	return largest.appendMisses(nil, s, &load{})
}
