package engine

import (
	"cmp"
	"slices"

	"allot.sh/allot/internal/engine/fairshare"
	"allot.sh/allot/internal/model"
)

// shareUnits are the amounts that fair shares are rounded to.
var shareUnits = model.Amounts{model.CPU: 1, model.Memory: 1, model.GPU: model.OneGPU}

// division is how a queue's share was last cut among its children. It is kept, in their order,
// so that a change of demand need not visit the children whose shares it leaves as they are.
type division struct {
	siblings [len(model.Resources)][]fairshare.Sibling
	shares   []model.Amounts // nil once a child has come or gone
	changed  []*queue        // the children whose demand may have changed since
}

// noteDemand has the next division of its parent's share read the queue's demand again.
func (q *queue) noteDemand() {
	if q.parent != nil && !q.demandChanged {
		q.demandChanged = true
		q.parent.division.changed = append(q.parent.division.changed, q)
	}
}

func (q *queue) demand(r model.Resource) int64 { return min(q.allocated[r]+q.asked[r], q.Limit[r]) }

func (e *Engine) cutShares() {
	onlyDemands := !e.dirty.shares
	e.dirty.shares, e.dirty.demands = false, false
	e.lookAgain()
	for _, p := range e.pools {
		capacity := e.capacity(p)
		if capacity[model.GPU] > p.root.fair[model.GPU] {
			e.retryAll() // more may be under long contracts
		}
		afresh := !onlyDemands || capacity != p.root.fair
		p.root.fair = capacity
		e.divide(p.root, afresh)
		if len(e.budgeted) > 0 {
			p.root.allotment = gpus(p.root.fair[model.GPU])
			e.allot(p.root)
		}
	}
}

// divide cuts the queue's fair share among its children, and so on down. Unless it does so afresh, only demands have changed.
func (e *Engine) divide(parent *queue, afresh bool) {
	if len(parent.children) == 0 {
		return
	}
	d := &parent.division
	afresh = afresh || d.shares == nil
	changed := d.readChildren(parent, afresh)
	for _, r := range model.Resources {
		fairshare.Divide(d.siblings[r], parent.fair[r], shareUnits[r], e.settings.HistoryWeight)
	}
	for i, q := range parent.children {
		var share model.Amounts
		for _, r := range model.Resources {
			share[r] = d.siblings[r][i].Share
		}
		if afresh || share != d.shares[i] {
			d.shares[i] = share
			q.setShare(share)
			e.divide(q, afresh)
		}
	}
	for _, q := range changed {
		if len(q.division.changed) > 0 {
			e.divide(q, false)
		}
	}
}

// readChildren brings the siblings up to date, and returns the children whose demand had changed.
func (d *division) readChildren(parent *queue, afresh bool) (changed []*queue) {
	changed, d.changed = d.changed, nil
	for _, q := range changed {
		q.demandChanged = false
	}
	if afresh {
		d.listSiblings(parent)
		return nil
	}
	for _, q := range changed {
		for _, r := range model.Resources {
			d.siblings[r][q.places.division].Demand = q.demand(r)
		}
	}
	return changed
}

func (d *division) listSiblings(parent *queue) {
	pooled := pooledWeights(parent)
	d.shares = make([]model.Amounts, len(parent.children))
	for _, r := range model.Resources {
		d.siblings[r] = d.siblings[r][:0]
	}
	for i, q := range parent.children {
		q.places.division = i
		for _, r := range model.Resources {
			d.siblings[r] = append(d.siblings[r], fairshare.Sibling{
				Quota: q.Quota[r], Demand: q.demand(r), Weight: q.weight(r, pooled[r]), Priority: q.Priority,
				Usage: q.history[r] / float64(max(1, parent.pool.root.fair[r])),
			})
		}
	}
}

func (q *queue) setShare(fair model.Amounts) {
	q.fair = fair
	for _, r := range model.Resources {
		q.entitlement[r] = min(max(q.Quota[r], fair[r]), q.Limit[r])
	}
	q.noteExcess()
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
