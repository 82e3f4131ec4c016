package engine

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// A vacancy is room held for a member that has no pod yet: the replacement of one that
// was lost, or a follower (followers.go). A stand-in takes the room. It is a held pod of
// the group like any other, so it is charged, proved in each round and open to the law.
// But it is never bound, and the caller hears of it only through the History.

const (
	// vacancyHold is for how long a running group may have vacancies.
	vacancyHold = 10 * time.Minute
	// maxStandIns bounds those of one group.
	maxStandIns = 4096
	// standInID is that of them all. They are not among the engine's pods.
	standInID = "stand-in"
)

// anywhere are the rules of a stand-in that keeps its node.
var anywhere = model.NodeRules{Tolerations: []model.Toleration{{AnyValue: true}}}

// openVacancy holds the room of a bound pod that is about to be lost, if the rest of its gang runs and cannot do without it.
func (e *Engine) openVacancy(p *pod) {
	g := p.group
	if !g.valid() || p.part == g.strays || p.Owner == "" || !p.node.usable() || g.placed() == 1 {
		return
	}
	left := func(x *part) int {
		if x == p.part {
			return staying(x) - 1
		}
		return staying(x)
	}
	if p.part.satisfied(left) || g.root.satisfied(left) || len(g.History.Vacancies) >= maxStandIns {
		return
	}
	g.History.Vacancies = append(g.History.Vacancies, p.vacancy())
	g.recordIsAhead = true
	e.historyChanged(g)
}

// vacancy describes the room that the pod has. Which devices it has shared or claimed is left out.
func (p *pod) vacancy() model.Vacancy {
	v := model.Vacancy{Subgroup: p.part.name, Node: p.node.Name, Size: p.shape.Size}
	if !p.shape.stocked {
		v.OtherGPUs = p.shape.otherGPUs
	}
	return v
}

func compareVacancies(a, b model.Vacancy) int {
	return cmp.Or(cmp.Compare(a.Subgroup, b.Subgroup), slices.Compare(a.Size.Amounts[:], b.Size.Amounts[:]), cmp.Compare(a.Node, b.Node))
}

// reviewVacancies makes the group's stand-ins anew, and returns when those that are held lapse.
func (e *Engine) reviewVacancies(g *group) (wake time.Time) {
	open, old := slices.Clone(g.History.Vacancies), g.standIns
	if !g.recordIsAhead {
		open = g.heldVacancies()
	}
	g.recordIsAhead = false
	if len(open)+len(old)+len(g.Followers) == 0 && g.History.Vacant.IsZero() {
		return wake
	}

	// 1. Take the old ones away, so that only real pods are counted.
	for _, p := range old {
		e.unseat(p, absent)
		g.dismiss(p)
	}
	g.standIns = nil

	// 2. Keep the vacancies that are still needed, and give them to the pods that have come.
	leaders := g.waitingLeaders()
	kept := e.stillNeeded(g, open, leaders)
	e.fillVacancies(g, kept, leaders)

	// 3. Stand in for the rest, and for the followers of the leaders that wait.
	g.root.eachLeaf(func(x *part) { e.addStandIns(g, x, kept[x], leaders[x]) })
	for _, p := range old {
		e.releaseShape(p.shape) // only now, so that a shape which stays keeps its serial
	}
	if g.vacant < len(open) {
		e.retryAll()
	}
	return e.recordVacancies(g)
}

func (g *group) heldVacancies() (open []model.Vacancy) {
	for _, p := range g.standIns {
		if p.state == held {
			open = append(open, p.vacancy())
		}
	}
	return open
}

// stillNeeded sorts the vacancies by leaf, without those that have lapsed or that the leaf can do without.
func (e *Engine) stillNeeded(g *group, open []model.Vacancy, leaders map[*part]*pod) map[*part][]model.Vacancy {
	since := g.History.Vacant
	if lapsed := !since.IsZero() && e.hasCome(since.Add(vacancyHold)); lapsed || !g.valid() {
		return nil
	}
	kept := map[*part][]model.Vacancy{}
	slices.SortStableFunc(open, compareVacancies)
	for _, v := range open {
		x := g.leafFor(v.Subgroup)
		hasGang, lacking := g.placed() > 0, x.strength()-active(x)
		if g.awaitsLeader(x) {
			hasGang, lacking = leaders[x] != nil && leaders[x].state == held, x.unmadeFollowers()
		}
		if hasGang && len(kept[x]) < lacking {
			kept[x] = append(kept[x], v)
		}
	}
	return kept
}

// fillVacancies gives the group's waiting pods the room held for them, once there are enough of them to take a step.
func (e *Engine) fillVacancies(g *group, open map[*part][]model.Vacancy, leaders map[*part]*pod) {
	heirs := source{active, func(to []*pod, leaf *part, n int) []*pod {
		if n > len(open[leaf]) || leaders[leaf] != nil {
			return to
		}
		return waitingPods.draw(to, leaf, n)
	}}
	for s := g.nextStep(heirs); len(s.pods) > 0; s = g.nextStep(heirs) {
		for _, p := range s.pods {
			places := open[p.part]
			i := max(0, slices.IndexFunc(places, func(v model.Vacancy) bool { return v.Size.Amounts == p.shape.Amounts }))
			e.setState(p, held, e.nodeNamed(places[i].Node))
			p.untold = true
			places[i], open[p.part] = places[0], places[1:]
		}
	}
}

// addStandIns holds a leaf's vacancies. Given its waiting leader, it stands in for all its followers that have no pod.
func (e *Engine) addStandIns(g *group, x *part, open []model.Vacancy, leader *pod) {
	slices.SortStableFunc(open, compareVacancies)
	if leader == nil {
		for _, v := range open {
			p := e.newStandIn(g, x, &model.Needs{Size: v.Size, OtherGPUs: v.OtherGPUs, Nodes: anywhere})
			e.setState(p, held, e.nodeNamed(v.Node))
		}
		return
	}
	needs := x.followerNeeds(leader)
	for i := range x.unmadeFollowers() {
		p := e.newStandIn(g, x, &needs)
		p.leader, p.Created, p.Grace = leader, leader.Created, leader.Grace
		if i < len(open) {
			e.setState(p, held, e.nodeNamed(open[i].Node))
		} else {
			e.setState(p, waiting, nil)
		}
	}
}

func (e *Engine) newStandIn(g *group, x *part, needs *model.Needs) *pod {
	p := &pod{standIn: true, group: g, shape: e.acquireShape(needs)}
	p.ID, p.Group, p.Subgroup, p.Index = standInID, g.ID, x.name, len(g.standIns)
	g.standIns = append(g.standIns, p)
	g.admit(p)
	return p
}

// recordVacancies keeps the History in step with the stand-ins that are held, and returns when they lapse.
func (e *Engine) recordVacancies(g *group) (lapse time.Time) {
	h, open := &g.History, g.heldVacancies()
	var since time.Time
	if len(open) > 0 && g.placed() > 0 {
		since = model.Sooner(h.Vacant, e.stamp())
		lapse = since.Add(vacancyHold)
	}
	if !since.Equal(h.Vacant) || !reflect.DeepEqual(open, h.Vacancies) {
		h.Vacant, h.Vacancies = since, open
		e.historyChanged(g)
	}
	return lapse
}

func isReal(p *pod) bool { return !p.standIn }

// awaitsPods reports whether the step must stay held until more of its pods exist. Only leaders start ahead of the rest.
func (s *step) awaitsPods() bool {
	keepsPlace := func(p *pod) bool { return p.standIn && p.leader == nil }
	return slices.ContainsFunc(s.pods, keepsPlace) || !slices.ContainsFunc(s.pods, isReal)
}
