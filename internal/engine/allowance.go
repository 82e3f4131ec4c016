package engine

import "allot.sh/allot/internal/model"

// allowance is what one user has in all the queues under a policy that limits users.
type allowance struct {
	allowanceKey
	users int // that count towards it: one in each queue

	allocated, leaving int64 // GPUs
	jobs               int   // that have room
}

type allowanceKey struct {
	policy *model.Policy
	user   string
}

func limitsUsers(p *model.Policy) bool { return p.GPUsPerUser != nil || p.JobsPerUser != nil }

// joinAllowances is for a user who is not yet listed in their queue.
func (e *Engine) joinAllowances(u *user) {
	u.allowances = e.allowancesIn(u.queue, u.name)
	for _, a := range u.allowances {
		a.users++
		e.allowances[a.allowanceKey] = a
	}
}

func (e *Engine) leaveAllowances(u *user) {
	for _, a := range u.allowances {
		a.users--
		if a.users == 0 {
			delete(e.allowances, a.allowanceKey)
		}
	}
}

func (a *allowance) add(c *charge, sign int) {
	a.allocated += c.allocated[model.GPU] * int64(sign)
	a.leaving += c.leaving[model.GPU] * int64(sign)
	if c.hasRoom {
		a.jobs += sign
	}
}

// overGPUs reports whether so many GPUs more would pass the allowance.
func (a *allowance) overGPUs(more int64) bool {
	return a.policy.GPUsPerUser != nil && a.allocated+more > *a.policy.GPUsPerUser
}

// overJobs reports whether so many jobs more would pass the allowance.
func (a *allowance) overJobs(more int) bool {
	return a.policy.JobsPerUser != nil && a.jobs+more > *a.policy.JobsPerUser
}

// overPolicy reports whether the step would pass a limit on each job or each user. No eviction clears those.
func (e *Engine) overPolicy(g *group, s *step) bool {
	return len(g.queue.policies) > 0 && len(e.policyBlockers(g, g.queue, s)) > 0
}

// policyBlockers lists the limits on each job and each user that the step would pass in a leaf.
func (e *Engine) policyBlockers(g *group, leaf *queue, s *step) (reasons []model.Reason) {
	asked := s.amounts[model.GPU]
	refuse := func(code model.Code, p *model.Policy, held, most int64) {
		reasons = append(reasons, model.Reason{
			Code: code, Final: asked > most, Policy: p.Name, Queue: leaf.Name, Resource: model.GPU, Step: s.amounts,
			Share: model.Share{Allocated: model.Amounts{model.GPU: held}, Limit: model.Amounts{model.GPU: most}},
		})
	}
	for _, p := range leaf.policies {
		if held := g.allocated[model.GPU]; asked > 0 && p.GPUsPerJob != nil && held+asked > *p.GPUsPerJob {
			refuse(model.OverJobGPUs, p, held, *p.GPUsPerJob)
		}
	}
	for _, a := range e.allowancesIn(leaf, g.user) {
		if asked > 0 && a.overGPUs(asked) {
			refuse(model.OverUserGPUs, a.policy, a.allocated, *a.policy.GPUsPerUser)
		}
		if !g.charge.hasRoom && a.overJobs(1) {
			most := *a.policy.JobsPerUser
			reasons = append(reasons, model.Reason{Code: model.OverUserJobs, Final: most == 0, Policy: a.policy.Name, Queue: leaf.Name, Have: a.jobs, Need: most})
		}
	}
	return reasons
}

// allowancesIn returns those that a user's work counts towards in a leaf, or would.
func (e *Engine) allowancesIn(leaf *queue, user string) (allowances []*allowance) {
	if u := leaf.users[user]; u != nil {
		return u.allowances
	}
	for _, p := range leaf.policies {
		key := allowanceKey{p, user}
		if a := e.allowances[key]; a != nil {
			allowances = append(allowances, a)
		} else if limitsUsers(p) {
			allowances = append(allowances, &allowance{allowanceKey: key})
		}
	}
	return allowances
}

// pastAllowance reports whether the group's user has more than a policy allows, so that a pod which left could not come back.
func (g *group) pastAllowance() bool {
	for _, p := range g.queue.policies {
		if p.GPUsPerJob != nil && g.allocated[model.GPU] > *p.GPUsPerJob {
			return true
		}
	}
	for _, a := range g.charge.user.allowances {
		if a.overGPUs(0) || a.overJobs(0) {
			return true
		}
	}
	return false
}
