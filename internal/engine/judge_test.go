package engine_test

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// outcome is the cluster as one pass would leave it. Its checks use only the
// facts and the decisions, and are made after every pass of every script.
type outcome struct {
	*world
	pods           map[model.PodID]*pod // the world's, and the vacancies
	starting, held map[*pod]string      // and on which node
	evicted        map[*pod]bool
	decided        model.Decisions
}

func (w *world) judge(d model.Decisions) {
	o := outcome{w, w.pods, map[*pod]string{}, map[*pod]string{}, map[*pod]bool{}, d}
	for _, p := range w.pods {
		if p.Nominated != "" && !slices.Contains(d.Released, p.ID) {
			o.held[p] = p.Nominated
		}
	}
	for _, c := range d.Claims {
		for _, hold := range c.Holds {
			o.held[w.pods[hold.Pod]] = hold.Node
		}
		for _, v := range c.Evictions {
			o.evicted[w.pods[v.Pod]] = true
		}
	}
	for _, s := range d.Starts {
		for _, to := range s.Pods {
			o.starting[w.pods[to.Pod]] = to.Node
		}
	}
	o.addVacancies()
	for p, node := range o.starting {
		if why := cmp.Or(o.misfit(p, node, o.presentNode), o.overdraft(p, o.unevictedNode), o.overdraft(p, o.laterNode)); why != "" {
			failf("%s starts on %s: %s", p.Name, node, why)
		}
		if !o.meetsMinimum(w.jobs[p.Group], "", o.staysOrFollows) {
			failf("only part of %s starts", p.Group)
		}
		o.judgePolicies(p, node)
	}
	o.judgeDevices(d)
	o.judgeTime(d)
	o.judgePlans()
	o.judgeReservations()
	o.judgeBounds()
	for _, s := range d.Starts {
		o.judgeLocality(o.jobs[s.Group])
		o.judgeVacancies(o.jobs[s.Group])
	}
	for _, c := range d.Claims {
		c.Holds = slices.Concat(c.Holds, o.newVacancies(c.Group))
		o.judgeClaim(c)
		o.judgeFairness(c)
		if len(d.Claims) == 1 && len(o.decided.Released) == 0 {
			o.judgeThrift(c)
		}
	}
}

func (o *outcome) stays(p *pod) bool { return p.running() && !o.evicted[p] || o.starting[p] != "" }

// presentNode says where the pod takes room now, and laterNode where it does once the leaving pods have gone.
func (o *outcome) presentNode(p *pod) string {
	if p.occupies() {
		return p.Node
	}
	return o.starting[p]
}

func (o *outcome) laterNode(p *pod) string {
	if o.stays(p) {
		return o.presentNode(p)
	}
	return o.held[p]
}

// unevictedNode says where the pod runs if the pass's evictions are all refused.
func (o *outcome) unevictedNode(p *pod) string {
	if p.running() {
		return p.Node
	}
	return o.starting[p]
}

func (o *outcome) misfit(p *pod, name string, where func(*pod) string) string {
	n, known := o.nodes[name]
	if !known || n.Unusable != "" || o.queueOn(o.jobs[p.Group], name) == "" || !p.Needs.Nodes.Admits(&n) {
		return "the node is not for it"
	}
	free, slots := counted(n.Size, n.OtherGPUs), n.Slots
	for _, other := range o.pods {
		at := where(other)
		if other != p && (o.repels(p, name, other, at) || o.repels(other, at, p, name)) {
			return "it is too near " + other.Name
		}
		if at != name || other.Reserves != "" {
			continue
		}
		if other != p && len(p.Needs.Ports) > 0 && slices.Equal(p.Needs.Ports, other.Needs.Ports) {
			return "its port is taken"
		}
		for i, amount := range counted(other.Needs.Size, other.Needs.OtherGPUs) {
			free[i] -= amount
		}
		slots--
	}
	for i, amount := range counted(p.Needs.Size, p.Needs.OtherGPUs) {
		if amount > 0 && free[i] < 0 || slots < 0 {
			return "the node is overfilled"
		}
	}
	return ""
}

// counted lists the amounts, the one named resource that scripts have, and the devices that are claimed.
func counted(s model.Size, devices int64) (all [5]int64) {
	copy(all[:], s.Amounts[:])
	for _, named := range s.Named {
		all[3] += named.Amount
	}
	all[4] = devices
	return all
}

func (o *outcome) repels(p *pod, at string, other *pod, otherAt string) bool {
	return slices.ContainsFunc(p.Needs.Pods, func(r model.PodRule) bool {
		here, there := o.nodes[at].Labels[r.Pods.TopologyKey], o.nodes[otherAt].Labels[r.Pods.TopologyKey]
		return r.Away && r.Weight == 0 && r.Pods.Labels[0].Values[0] == other.family && here != "" && here == there
	})
}

// path returns the queue and those above it.
func (w *world) path(name string) (path []string) {
	for ; name != "" && !slices.Contains(path, name); name = w.queues[name].Parent {
		path = append(path, name)
	}
	return path
}

func (o *outcome) overdraft(p *pod, where func(*pod) string) string {
	mine := o.jobs[p.Group]
	if o.isBooked(p) {
		return ""
	}
	for _, name := range o.path(o.queueOn(mine, where(p))) {
		for r, asked := range o.charge(p, where(p)) {
			all, protected := o.holdings(name, r, p, where)
			if asked > 0 && all > o.queues[name].Limit[r] {
				return "it passes the limit of " + name
			}
			if asked > 0 && o.isProtected(mine) && protected > o.queues[name].Quota[r] {
				return "it passes the quota of " + name
			}
		}
	}
	return ""
}

// holdings returns what counts against a pod that is not booked. Booked work does, unless it may have come
// after that pod's start. A hold is proved again after whatever comes.
func (o *outcome) holdings(queue string, resource int, against *pod, where func(*pod) string) (all, protected int64) {
	for _, p := range o.pods {
		j, node := o.jobs[p.Group], where(p)
		if j == nil || node == "" || (o.starting[against] != "" && !o.cameBy(p, against) && o.isBooked(p)) {
			continue
		}
		if home := o.homeOf(p); home.Pool == o.queues[queue].Pool && slices.Contains(o.path(home.Queue), queue) {
			all += o.charge(p, node)[resource]
			if o.isProtected(j) {
				protected += o.charge(p, node)[resource]
			}
		}
	}
	return all, protected
}

// homeOf returns the home that a pod with room is charged to.
func (o *outcome) homeOf(p *pod) model.Home {
	if j := o.jobs[p.Group]; p.running() && len(j.Fallbacks) > 0 {
		return o.runningIn(j)
	}
	return o.engine.Home(p.Group)
}

func (o *outcome) meetsMinimum(j *job, part string, counts func(*pod) bool) bool {
	have, least := 0, j.Min
	for _, s := range j.Subgroups {
		if s.Name == part {
			least = s.Min
		}
		if s.Parent == part && o.meetsMinimum(j, s.Name, counts) {
			have++
		}
	}
	for _, p := range o.pods {
		if p.Group == j.ID && p.Subgroup == part && (counts(p) || p.Phase == model.Succeeded) {
			have++
		}
	}
	return have+o.goneFrom(j, part, least) >= least
}

func (o *outcome) judgeClaim(c model.Claim) {
	for _, hold := range c.Holds {
		if p := o.pods[hold.Pod]; o.starting[p] == "" {
			if why := cmp.Or(o.misfit(p, hold.Node, o.laterNode), o.overdraft(p, o.laterNode)); why != "" {
				failf("%s is held on %s: %s", p.Name, hold.Node, why)
			}
		}
	}
	for _, v := range c.Evictions {
		p, j := o.pods[v.Pod], o.jobs[v.Group]
		survives := slices.ContainsFunc(inOrder(o.pods), func(other *pod) bool { return other.Group == j.ID && other.running() && !o.evicted[other] })
		if survives && (v.Whole || o.meetsMinimum(j, "", (*pod).running) && !o.meetsMinimum(j, "", o.stays)) {
			failf("%s is maimed", j.ID)
		}
		if why := o.protection(c, p, v.Whole && !o.meetsMinimum(j, "", o.stays)); why != "" {
			failf("%s is evicted for %s: %s", p.Name, c.Group, why)
		}
	}
}

// hasOvertaken reports whether the job did so before this pass, or by a hold within it.
func (o *outcome) hasOvertaken(j *job) bool {
	return !j.History.Overtook.IsZero() || o.engine.History(j.ID).Overtook.Equal(o.now)
}

// protection returns what should have kept the pod from being evicted.
func (o *outcome) protection(c model.Claim, p *pod, stops bool) string {
	victim, claimant := new(*o.jobs[p.Group]), new(*o.jobs[c.Group])
	victim.Queue, claimant.Queue = o.runningIn(victim).Queue, o.engine.Home(c.Group).Queue
	victim.gone = nil // TestOperators judges what those are worth to a broken gang
	draining, forced, urgent := o.drainOf(c)
	switch {
	case !p.running():
		return "it does not run"
	case c.Rule == model.RuleBrokenGang && o.meetsMinimum(victim, "", (*pod).running):
		return "its gang is not broken"
	case c.Rule == model.RuleBrokenGang:
	case c.Rule == model.RuleRunLimit:
		return o.earlyStop(victim)
	case c.Rule != model.RuleDrain && claimant.Background:
		return "background work evicts nothing"
	case c.Rule != model.RuleDrain && c.Rule != model.RuleConsolidation && victim.Background:
	case c.Rule == model.RuleBackground:
		return "it is not background work"
	case o.underContract(victim) && !urgent:
		return "its contract has not ended"
	case o.shelters(c, victim):
		return "it runs in its reservation"
	case c.Rule == model.RuleDrain && !draining:
		return "no node is draining"
	case c.Rule == model.RuleDrain && forced:
	case victim.Preemptibility == model.NonPreemptible || victim.Preemptibility == model.SemiPreemptible && stops && !o.mayBeOverpledged(victim.Queue):
		return "it is not preemptible"
	case c.Rule == model.RuleDrain:
	case c.Rule == model.RuleReservation:
		return o.againstReservation(c, claimant, victim)
	case claimant.NeverPreempts && victim.Queue == claimant.Queue:
		return "the claimant never preempts"
	case c.Rule == model.RuleBudget && o.contractOf(claimant) == 0:
		return "the claimant has no contract"
	case c.Rule == model.RuleSeniority && victim.Queue == claimant.Queue && o.contractOf(claimant) == 0 && victim.Priority >= claimant.Priority &&
		(!o.hasOvertaken(victim) || victim.Priority > claimant.Priority):
		return "it did not overtake"
	case c.Rule == model.RulePreempt && (victim.Queue != claimant.Queue || victim.Priority >= claimant.Priority):
		return "it is not outranked"
	case c.Rule == model.RuleReclaim && victim.Queue == claimant.Queue && o.inTree(o.runningIn(o.jobs[p.Group])):
		return "it is in the same queue"
	case c.Rule == model.RuleConsolidation && (victim.Mobility == model.MoveNever || p.Owner == ""):
		return "it may not be moved"
	case o.now.Before(claimant.Created.Add(claimant.PreemptionDelay)):
		return "the preemption delay has not passed"
	case stops && o.now.Before(victim.began.Add(o.minRuntime(c.Rule, victim, claimant))):
		return "its minimum runtime has not passed"
	}
	return ""
}

func (o *outcome) minRuntime(rule model.Rule, victim, claimant *job) time.Duration {
	path, theirs := o.path(victim.Queue), o.path(claimant.Queue)
	for i, name := range path {
		q := o.queues[name]
		parted := i == len(path)-1 || slices.Contains(theirs, path[i+1])
		switch {
		case rule != model.RuleConsolidation && victim.Queue == claimant.Queue && q.PreemptMinRuntime != nil:
			return *q.PreemptMinRuntime
		case rule != model.RuleConsolidation && victim.Queue != claimant.Queue && q.ReclaimMinRuntime != nil && parted:
			return *q.ReclaimMinRuntime
		case rule == model.RuleConsolidation && q.MoveMinRuntime != nil:
			return *q.MoveMinRuntime
		}
	}
	return 0
}

// judgeThrift fails if the claim's holds would be as good with one of its gangs or surplus pods spared.
func (o *outcome) judgeThrift(c model.Claim) {
	if c.Rule != model.RuleReclaim && c.Rule != model.RulePreempt {
		return
	}
	for _, p := range o.pods {
		// The outcome knows nothing of room that is held for a move or that a stuck pod keeps, nor of what holds take of devices.
		if j := o.jobs[p.Group]; j != nil && len(j.History.Moves) > 0 || p.stop > p.Grace || p.Needs.Fraction.Devices > 0 || len(p.Needs.Spread) > 0 {
			return
		}
	}
	for _, v := range c.Evictions {
		spared := []*pod{o.pods[v.Pod]}
		for _, other := range c.Evictions {
			if other.Group == v.Group && (v.Whole || len(o.jobs[v.Group].Subgroups) > 0) {
				spared = append(spared, o.pods[other.Pod])
			}
		}
		for _, p := range spared {
			o.evicted[p] = false
		}
		if !slices.ContainsFunc(c.Holds, func(hold model.Placement) bool {
			return cmp.Or(o.misfit(o.pods[hold.Pod], hold.Node, o.laterNode), o.overdraft(o.pods[hold.Pod], o.laterNode)) != ""
		}) {
			failf("%s could have been spared", spared[0].Name)
		}
		for _, p := range spared {
			o.evicted[p] = true
		}
	}
}
