package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/engine/fairshare"
	"allot.sh/allot/internal/model"
)

// shareUnits are the amounts that fair shares are rounded to.
var shareUnits = model.Amounts{model.CPU: 1, model.Memory: 1, model.GPU: model.OneGPU}

func (e *Engine) cutShares() {
	e.dirty.shares = false
	e.lookAgain()
	for _, p := range e.pools {
		capacity := e.capacity(p)
		if capacity[model.GPU] > p.root.fair[model.GPU] {
			e.retryAll() // more may be under long contracts
		}
		p.root.fair = capacity
		e.divide(p.root)
		if len(e.budgeted) > 0 {
			p.root.allotment = gpus(p.root.fair[model.GPU])
			e.allot(p.root)
		}
	}
}

// divide cuts the queue's fair share among its children, and so on down.
func (e *Engine) divide(parent *queue) {
	siblings, pooled := &e.siblings, pooledWeights(parent)
	for _, r := range model.Resources {
		siblings[r] = slices.Grow(siblings[r][:0], len(parent.children))[:len(parent.children)]
	}
	for i, q := range parent.children {
		for _, r := range model.Resources {
			siblings[r][i] = fairshare.Sibling{
				Quota: q.Quota[r], Demand: min(q.allocated[r]+q.asked[r], q.Limit[r]), Weight: q.weight(r, pooled[r]), Priority: q.Priority,
				Usage: q.history[r] / float64(max(1, parent.pool.root.fair[r])),
			}
		}
	}
	for _, r := range model.Resources {
		fairshare.Divide(siblings[r], parent.fair[r], shareUnits[r], e.settings.HistoryWeight)
	}
	var parents []*queue
	for i, q := range parent.children {
		before := q.entitlement
		for _, r := range model.Resources {
			q.fair[r] = siblings[r][i].Share
			q.entitlement[r] = min(max(q.Quota[r], q.fair[r]), q.Limit[r])
		}
		if q.entitlement != before {
			q.noteExcess()
		}
		if len(q.children) > 0 {
			parents = append(parents, q)
		}
	}
	for _, q := range parents {
		e.divide(q)
	}
}

// Shares returns where each valid queue stood at the end of the last pass, sorted by name.
func (e *Engine) Shares() []model.Share {
	var shares []model.Share
	for _, q := range e.queues {
		if q.parent != nil {
			shares = append(shares, q.share())
		}
	}
	slices.SortFunc(shares, func(a, b model.Share) int { return cmp.Compare(a.Queue, b.Queue) })
	return shares
}

func (q *queue) share() model.Share {
	return model.Share{
		Queue: q.Name, Quota: q.Quota, Limit: q.Limit, Fair: q.fair,
		Requested: q.allocated.Plus(q.asked), Allocated: q.allocated, Protected: q.protected,
	}
}
