package engine

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// regime is what follows for a queue from the policies that cover it, or a queue above it.
type regime struct {
	policies []*model.Policy // outermost first

	defaultContract, defaultRunLimit *time.Duration
	defaultClass                     *model.Class
	// The least that any of the policies sets; nil if none does.
	longestContract, longestRun, longestGrace, longestPatience *time.Duration
	limitsUsers                                                bool
}

// SetPolicies replaces all policies. They must be sorted by name.
func (e *Engine) SetPolicies(policies []model.Policy) {
	if !reflect.DeepEqual(policies, e.policies) {
		e.policies, e.dirty.queues = policies, true
	}
}

// govern works out every queue's regime.
func (e *Engine) govern() {
	clear(e.allowances)
	if len(e.policies) == 0 {
		return
	}
	byQueue := map[string][]*model.Policy{}
	for i, p := range e.policies {
		for _, name := range p.Queues {
			byQueue[name] = append(byQueue[name], &e.policies[i])
		}
	}
	for _, p := range e.pools {
		governBelow(p.root, byQueue)
	}
}

func governBelow(parent *queue, byQueue map[string][]*model.Policy) {
	for _, q := range parent.children {
		q.regime = parent.regime
		for _, p := range byQueue[q.Name] {
			q.adopt(p)
		}
		governBelow(q, byQueue)
	}
}

func (r *regime) adopt(p *model.Policy) {
	if slices.Contains(r.policies, p) {
		return
	}
	r.policies = append(slices.Clip(r.policies), p)
	r.defaultContract = cmp.Or(p.DefaultContract, r.defaultContract)
	r.defaultRunLimit = cmp.Or(p.DefaultRunLimit, r.defaultRunLimit)
	r.defaultClass = cmp.Or(p.DefaultClass, r.defaultClass)
	r.longestContract = shorter(r.longestContract, p.MaxContract)
	r.longestRun = shorter(r.longestRun, p.MaxRunLimit)
	r.longestGrace = shorter(r.longestGrace, p.MaxGrace)
	r.longestPatience = shorter(r.longestPatience, p.Patience)
	r.limitsUsers = r.limitsUsers || limitsUsers(p)
}

func shorter(a, b *time.Duration) *time.Duration {
	if a == nil || (b != nil && *b < *a) {
		return b
	}
	return a
}

// breachOf returns why the regime refuses a group as it is written, or nil.
func (r *regime) breachOf(g *group) *model.Reason {
	listed := false
	for _, p := range r.policies {
		breach := model.Reason{Policy: p.Name, Queue: g.home.Queue}
		lists := slices.Contains(p.Classes, g.Class)
		switch {
		case g.Class != "" && len(p.Classes) > 0 && !lists:
			breach.Code, breach.Text, breach.Classes = model.ClassClosed, g.Class, p.Classes
		case p.MaxRunLimit != nil && g.RunLimit > *p.MaxRunLimit:
			breach.Code, breach.Delay, breach.Most = model.LongRun, g.RunLimit, *p.MaxRunLimit
		case p.MaxContract != nil && g.Contract > *p.MaxContract && g.queue.funded:
			breach.Code, breach.Delay, breach.Most = model.LongContract, g.Contract, *p.MaxContract
		default:
			listed = listed || lists
			continue
		}
		return new(breach)
	}
	switch q := g.queue; {
	case model.IsSystemClass(g.Class) && !listed:
		return &model.Reason{Code: model.ClassClosed, Queue: q.Name, Text: g.Class}
	case q.funded && g.Contract > q.maxContract:
		return &model.Reason{Code: model.LongContract, Queue: q.Name, Delay: g.Contract, Most: q.maxContract}
	}
	return nil
}

// maxGrace returns the longest that one of the group's pods is given to stop for an eviction.
func (g *group) maxGrace() time.Duration {
	if g.queue == nil || g.queue.longestGrace == nil {
		return model.DefaultMaxGrace
	}
	return *g.queue.longestGrace
}

// patience returns the longest that a guard delays the eviction of the group's pods.
func (g *group) patience() time.Duration {
	if g.queue == nil || g.queue.longestPatience == nil {
		return model.DefaultPatience
	}
	return *g.queue.longestPatience
}
