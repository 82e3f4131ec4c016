package sim

import (
	"maps"
	"slices"

	"allot.sh/allot/internal/model"
)

// Capacity is the GPUs that a scenario's jobs can have, in millionths of a device.
type Capacity struct {
	Nodes             int
	GPUs, LargestNode int64
	byPool            map[string]int64
}

// Capacity leaves out what other schedulers' pods hold, and what is free on nodes that take nothing new.
func (s *Scenario) Capacity() Capacity {
	facts := s.facts()
	ours, others := map[string]int64{}, map[string]int64{}
	nodes := map[string]*model.Node{}
	for i := range facts.Nodes {
		nodes[facts.Nodes[i].Name] = &facts.Nodes[i]
	}
	for i := range facts.Pods {
		p := &facts.Pods[i]
		if nodes[p.Node] == nil {
			continue
		}
		held := nodes[p.Node].Cost(p.Needs.Size.Amounts[model.GPU]) + p.Needs.OtherGPUs
		switch {
		case p.Phase == model.Succeeded:
		case p.Group == "" && p.Reserves == "":
			others[p.Node] += held
		default:
			ours[p.Node] += held
		}
	}
	c := Capacity{Nodes: len(facts.Nodes), byPool: map[string]int64{}}
	for i := range facts.Nodes {
		n := &facts.Nodes[i]
		size := n.Capacity()[model.GPU]
		available := max(0, size-others[n.Name])
		if n.Closed() != "" || n.Drain != "" {
			available = ours[n.Name]
		}
		c.byPool[n.Pool] += available
		c.GPUs, c.LargestNode = c.GPUs+available, max(c.LargestNode, size)
	}
	return c
}

// family is the queues that share a parent or, at the top, a pool.
type family struct{ pool, parent string }

func familiesOf(queues []model.Queue) map[family][]*model.Queue {
	families := map[family][]*model.Queue{}
	for i := range queues {
		q := &queues[i]
		families[family{q.Pool, q.Parent}] = append(families[family{q.Pool, q.Parent}], q)
	}
	return families
}

// allocate divides each pool's GPUs down its tree. A queue with a budget gets its percent of
// its parent's. Its other siblings divide the rest by quota or, if those say nothing, by weight.
func (s *Scenario) allocate() map[string]float64 {
	percents := map[string]float64{}
	for _, b := range s.Budgets {
		if b.Problem == "" {
			percents[b.Queue] = b.Percent
		}
	}
	families, allocations := familiesOf(s.Queues), map[string]float64{}
	var divide func(among family, gpus float64)
	divide = func(among family, gpus float64) {
		budgeted := 0.0
		var rest []*model.Queue
		for _, q := range families[among] {
			if percent, has := percents[q.Name]; has {
				budgeted += percent
			} else {
				rest = append(rest, q)
			}
		}
		parts := partsOf(rest)
		for _, q := range families[among] {
			part := percents[q.Name]/max(100, budgeted) + parts[q.Name]*max(0, 1-budgeted/100)
			allocations[q.Name] = min(gpus*part, float64(q.Limit[model.GPU])/model.OneGPU)
			divide(family{q.Pool, q.Name}, allocations[q.Name])
		}
	}
	byPool := s.Capacity().byPool
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		divide(family{pool: pool}, float64(byPool[pool])/model.OneGPU)
	}
	return allocations
}

// partsOf returns fractions that add up to 1, by the first measure that tells the queues apart.
func partsOf(queues []*model.Queue) map[string]float64 {
	quota := func(q *model.Queue) float64 { return float64(q.Quota[model.GPU]) }
	weight := func(q *model.Queue) float64 { return q.Weight[model.GPU] }
	parts := map[string]float64{}
	for _, measure := range []func(*model.Queue) float64{quota, weight, func(*model.Queue) float64 { return 1 }} {
		sum := 0.0
		for _, q := range queues {
			sum += measure(q)
		}
		if sum > 0 && sum < model.Unlimited {
			for _, q := range queues {
				parts[q.Name] = measure(q) / sum
			}
			break
		}
	}
	return parts
}
