package engine_test

import (
	"cmp"
	"math"
	"slices"

	"allot.sh/allot/internal/model"
)

// queueOn returns the queue that the job has in the node's pool, if any.
func (w *world) queueOn(j *job, node string) string { return w.queueIn(j, w.nodes[node].Pool) }

func (w *world) queueIn(j *job, pool string) string {
	for _, home := range append([]model.Home{{Queue: j.Queue, Pool: j.Pool}}, j.Fallbacks...) {
		if home.Pool == pool {
			return home.Queue
		}
	}
	return ""
}

// runningIn returns the job's first home in whose pool most of its pods run.
func (w *world) runningIn(j *job) model.Home {
	pods := map[string]int{}
	for _, p := range w.pods {
		if p.Group == j.ID && p.running() {
			pods[w.nodes[p.Node].Pool]++
		}
	}
	best := model.Home{Queue: j.Queue, Pool: j.Pool}
	for _, home := range j.Fallbacks {
		if pods[home.Pool] > pods[best.Pool] {
			best = home
		}
	}
	return best
}

// partOfGPU returns how much of each of its devices a fraction takes on the node.
func (w *world) partOfGPU(p *pod, node string) float64 {
	f := p.Needs.Fraction
	return float64(f.Share)/model.OneGPU + float64(f.MiB)/float64(cmp.Or(w.nodes[node].GPUMiB, math.MaxInt32))
}

func (w *world) charge(p *pod, node string) model.Amounts {
	charge := p.Needs.Size.Amounts
	charge[model.GPU] /= max(1, w.nodes[node].Replicas)
	hundredths := int64(math.Ceil(100*w.partOfGPU(p, node) - 1e-9))
	charge[model.GPU] += p.Needs.OtherGPUs + hundredths*model.OneGPU/100*int64(p.Needs.Fraction.Devices)
	return charge
}

// judgeDevices fails if a start overfills a shared GPU or mixes modes on it, if it
// leaves a node with more GPUs in use than it has, or if a GPU in use is freed.
func (o *outcome) judgeDevices(d model.Decisions) {
	devices := o.devicesAfter(d)
	o.judgeModes(devices, d.Claims)
	used, going := map[string]float64{}, map[string]bool{}
	gpus, shared := map[string]int64{}, map[string]map[string]bool{}
	for p, ids := range devices {
		node := o.presentNode(p)
		for _, id := range ids {
			used[id] += o.partOfGPU(p, node)
		}
		if p.Reserves != "" {
			ids, going[p.Reserves] = []string{p.Reserves}, !p.running() || slices.Contains(d.Idle, p.ID)
		}
		if gpus[node] += p.Needs.Size.Amounts[model.GPU]; shared[node] == nil {
			shared[node] = map[string]bool{}
		}
		for _, id := range ids {
			shared[node][id] = true
		}
	}
	for _, id := range d.Idle {
		if used[o.pods[id].Reserves] > 0 {
			failf("a shared GPU is freed while it has users")
		}
	}
	for p, node := range o.starting {
		opens := p.Needs.Size.Amounts[model.GPU] > 0
		for _, id := range devices[p] {
			_, reserved := going[id]
			opens = opens || !reserved
			if used[id] > 1+1e-9 || going[id] || !o.nodes[node].Sharing {
				failf("%s starts on a GPU that is overfilled, or not to be shared", p.Name)
			}
		}
		if opens && gpus[node]+int64(len(shared[node]))*model.OneGPU > o.nodes[node].Size.Amounts[model.GPU] {
			failf("%s starts on %s, which has no GPU for it", p.Name, node)
		}
	}
}

// judgeLocality fails if a job that starts pods spans pools, or leaves a domain that it requires.
func (o *outcome) judgeLocality(j *job) {
	o.judgeDomain(j, "", j.Locality)
	for _, s := range j.Subgroups {
		o.judgeDomain(j, s.Name, s.Locality)
	}
}

func (o *outcome) judgeDomain(j *job, part string, l model.Locality) {
	starts, stays := map[string]bool{}, map[string]bool{}
	for _, p := range o.pods {
		if p.Group != j.ID || !o.stays(p) || !j.under(p.Subgroup, part) {
			continue
		}
		n := o.nodes[o.presentNode(p)]
		domain, required := "", l.Required != ""
		if part == "" { // the pool is the whole job's
			domain = n.Pool
		}
		for _, level := range o.topologies[l.Topology].Levels {
			if n.Labels[level.Label] == "" && o.starting[p] != "" {
				failf("%s starts on a node outside its topology", p.Name)
			}
			if required {
				domain, required = domain+"."+n.Labels[level.Label], level.Label != l.Required && level.Alias != l.Required
			}
		}
		if o.starting[p] != "" {
			starts[domain] = true
		} else if o.queueOn(j, n.Name) != "" { // a node may be moved or relabelled under its pods
			stays[domain] = true
		}
	}
	for domain := range starts {
		if len(starts) > 1 || len(stays) > 0 && !stays[domain] {
			failf("%s starts in %v, and runs in %v", j.ID, starts, stays)
		}
	}
}

func (j *job) under(leaf, part string) bool {
	i := slices.IndexFunc(j.Subgroups, func(s model.Subgroup) bool { return s.Name == leaf })
	return leaf == part || i >= 0 && j.under(j.Subgroups[i].Parent, part)
}

func (o *outcome) devicesAfter(d model.Decisions) map[*pod][]string {
	devices := map[*pod][]string{}
	for _, p := range o.pods {
		if p.occupies() {
			devices[p] = p.Devices
		}
	}
	for _, s := range d.Starts {
		for _, to := range s.Pods {
			p := o.pods[to.Pod]
			if devices[p] = to.Devices; len(slices.Compact(slices.Sorted(slices.Values(to.Devices)))) != p.Needs.Fraction.Devices {
				failf("%s starts on the devices %v", p.Name, to.Devices)
			}
		}
	}
	return devices
}

// judgeModes fails if a pod starts beside one in another mode, or is held beside one that stays.
func (o *outcome) judgeModes(devices map[*pod][]string, claims []model.Claim) {
	beside := func(p *pod, own []string, counts func(*pod) bool) {
		for other, ids := range devices {
			shares := slices.ContainsFunc(own, func(id string) bool { return slices.Contains(ids, id) })
			if shares && counts(other) && other.Needs.Fraction.Mode != p.Needs.Fraction.Mode {
				failf("%s and %s share a GPU in different modes", p.Name, other.Name)
			}
		}
	}
	for p := range o.starting {
		beside(p, devices[p], func(*pod) bool { return true })
	}
	for _, c := range claims {
		for _, hold := range c.Holds {
			beside(o.pods[hold.Pod], hold.Devices, func(other *pod) bool { return other.running() && !o.evicted[other] })
		}
	}
}
