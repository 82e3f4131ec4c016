package engine_test

import (
	"cmp"
	"math"
	"slices"

	"allot.sh/allot/internal/model"
)

// judgeFairness fails if a claim takes from another queue what that queue may keep.
// Holdings come from the world's own pods. Fair shares and standings come from a new engine.
func (o *outcome) judgeFairness(c model.Claim) {
	if !slices.Contains([]model.Rule{model.RuleReclaim, model.RuleBudget, model.RuleSeniority}, c.Rule) {
		return
	}
	claimant := new(*o.jobs[c.Group])
	claimant.Queue = o.engine.Home(c.Group).Queue
	for _, v := range c.Evictions {
		victim := new(*o.jobs[v.Group])
		victim.Queue = o.runningIn(victim).Queue
		if why := o.unfairness(c, claimant, victim); why != "" {
			failf("%s is evicted for %s: %s", v.Group, c.Group, why)
		}
	}
}

func (o *outcome) unfairness(c model.Claim, claimant, victim *job) string {
	if victim.Background || !o.inTree(o.runningIn(victim)) {
		return "" // it is owed nothing, nor is a queue that has gone
	}
	own, other := o.sides(claimant.Queue, victim.Queue)
	if own == "" {
		if c.Rule == model.RuleBudget && o.contractOf(victim) > 0 && !o.couldBeDebugJob(claimant) {
			return "its contract gives way to one of its own queue"
		}
		return ""
	}
	asked := o.askedBy(claimant)
	if !o.everHeldMore(other, o.guaranteeOf(other), asked) {
		return other + " is within its guarantee"
	}
	// Only the first claim of a pass is sure to have met the world as it stood before, and only if no hold lapsed.
	wasHeld := slices.ContainsFunc(c.Holds, func(hold model.Placement) bool { return o.pods[hold.Pod].Nominated != "" })
	if !slices.Equal(o.decided.Claims[0].Evictions, c.Evictions) || len(o.decided.Released) > 0 || wasHeld {
		return ""
	}
	_, ownBudget := o.budgets[own]
	_, otherBudget := o.budgets[other]
	withinQuota := o.couldFitQuota(own, c)
	switch rivals := ownBudget && otherBudget; {
	case withinQuota && c.Rule != model.RuleBudget:
		return ""
	case rivals && c.Rule == model.RuleReclaim:
		return "between budgets only a quota is reclaimed"
	case rivals:
		return o.againstStandings(c.Rule, claimant, victim, own, other)
	case c.Rule == model.RuleBudget:
		return "the two queues do not both have budgets"
	}
	return o.againstShares(claimant, other, asked)
}

func (o *outcome) againstStandings(rule model.Rule, claimant, victim *job, own, other string) string {
	if o.contractOf(claimant) == 0 {
		return "the claimant has no contract"
	}
	if o.contractOf(victim) == 0 || o.couldBeDebugJob(claimant) {
		return ""
	}
	if plan := claimant.History.Plan; rule == model.RuleSeniority && len(plan.Nodes) > 0 && !o.now.Before(plan.Due) {
		return "" // it was promised its start: see judgePlans
	}
	ours, theirs := o.engine.Standing(own).Ratio, o.engine.Standing(other).Ratio
	byMargin := (ours < 1 && theirs > 1) || 1.5*ours < theirs
	if byMargin || (rule == model.RuleSeniority && ours < theirs) {
		return ""
	}
	return "its queue stands well enough"
}

func (o *outcome) againstShares(claimant *job, other string, asked model.Amounts) string {
	if len(claimant.Fallbacks) > 0 {
		return "" // the shares are cut anew for each home that it tries
	}
	before := o.fresh()
	before.Begin(o.now)
	mayKeep := o.guaranteeOf(other)
	for r, fair := range before.Share(other).Fair {
		mayKeep[r] = max(mayKeep[r], min(fair, o.queues[other].Limit[r]))
	}
	if !o.everHeldMore(other, mayKeep, asked) {
		return other + " is within its fair share"
	}
	return ""
}

// judgePlans fails if a job is promised the room of another team's contract without standing better than that team.
func (o *outcome) judgePlans() {
	for _, id := range o.decided.Changed {
		j, plan := o.jobs[id], o.engine.History(id).Plan
		if j == nil || len(plan.Nodes) != 1 || plan.Start.Equal(j.History.Plan.Start) || len(j.Fallbacks) > 0 {
			continue
		}
		left, asked := o.nodes[plan.Nodes[0]].Size.Amounts[model.GPU], int64(math.MaxInt64)
		for _, p := range o.pods {
			if p.Group == id && p.Node == "" {
				asked = min(asked, p.Needs.Size.Amounts[model.GPU])
			}
			if p.Node == plan.Nodes[0] && o.stays(p) && o.standsAgainst(o.jobs[p.Group], j) {
				left -= p.Needs.Size.Amounts[model.GPU]
			}
		}
		if asked > max(left, 0) {
			failf("%s is promised the room of a team that stands as well", id)
		}
	}
}

// standsAgainst reports whether a running job has a contract, no end, and a team whose standing keeps it from another job.
func (o *outcome) standsAgainst(running, other *job) bool {
	if running == nil || running.RunLimit > 0 || len(running.Fallbacks) > 0 || o.contractOf(running) == 0 {
		return false
	}
	own, theirs := o.sides(other.Queue, running.Queue)
	ours, their := o.engine.Standing(own), o.engine.Standing(theirs)
	noQuota := o.queues[own].Quota[model.GPU] == 0
	return ours.Queue != "" && their.Queue != "" && noQuota && their.Ratio <= ours.Ratio
}

// inTree reports whether a home's queue and all above it exist, and are valid and in its pool.
func (w *world) inTree(home model.Home) bool {
	return home.Queue != "" && !slices.ContainsFunc(w.path(home.Queue), func(name string) bool {
		q, exists := w.queues[name]
		return !exists || q.Problem != "" || q.Pool != home.Pool
	})
}

// sides returns the siblings above two queues, or nothing if they are the same.
func (o *outcome) sides(a, b string) (aside, bside string) {
	these, those := o.path(a), o.path(b)
	for _, aside := range these {
		for _, bside := range those {
			if aside != bside && o.queues[aside].Parent == o.queues[bside].Parent {
				return aside, bside
			}
		}
	}
	return "", ""
}

func (o *outcome) guaranteeOf(queue string) (guarantee model.Amounts) {
	for r := range guarantee {
		guarantee[r] = min(o.queues[queue].Quota[r], o.queues[queue].Limit[r])
	}
	return guarantee
}

// askedBy returns what the job's pods that have no node ask for.
func (o *outcome) askedBy(j *job) (asked model.Amounts) {
	for _, p := range o.pods {
		if p.Group == j.ID && p.Node == "" {
			asked = asked.Plus(o.charge(p, ""))
		}
	}
	return asked
}

// couldFitQuota reports whether the queue's quota covers its running pods and some pod that the claim holds room for.
func (o *outcome) couldFitQuota(queue string, c model.Claim) bool {
	held := o.heldBy(queue, (*pod).running)
	return len(c.Holds) == 0 || slices.ContainsFunc(c.Holds, func(hold model.Placement) bool {
		charge := o.charge(o.pods[hold.Pod], hold.Node)
		return held.Plus(charge).Within(o.queues[queue].Quota, charge)
	})
}

// everHeldMore reports whether the queue may have held more than a bound, in something that is asked for, at any moment of the pass.
func (o *outcome) everHeldMore(queue string, bound, asked model.Amounts) bool {
	return !o.heldBy(queue, o.hadRoom).Within(bound, asked)
}

func (o *outcome) hadRoom(p *pod) bool {
	return p.running() || p.Nominated != "" || o.starting[p] != "" || o.held[p] != "" || slices.Contains(o.decided.Released, p.ID)
}

func (o *outcome) heldBy(queue string, counts func(*pod) bool) (held model.Amounts) {
	for _, p := range o.pods {
		j := o.jobs[p.Group]
		if j == nil || !counts(p) {
			continue
		}
		homes := []model.Home{o.engine.Home(j.ID)}
		switch {
		case p.running():
			homes[0] = o.runningIn(j)
		case slices.Contains(o.decided.Released, p.ID): // it no longer shows where it was held
			homes = append(homes, j.Fallbacks...)
		}
		below := func(h model.Home) bool {
			return h.Pool == o.queues[queue].Pool && slices.Contains(o.path(h.Queue), queue)
		}
		if slices.ContainsFunc(homes, below) {
			held = held.Plus(o.charge(p, cmp.Or(p.Node, o.starting[p], o.held[p], p.Nominated)))
		}
	}
	return held
}

func (o *outcome) couldBeDebugJob(j *job) bool {
	return o.contractOf(j) <= model.DebugContract && j.History.Started.IsZero()
}
