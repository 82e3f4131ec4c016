package engine_test

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"allot.sh/allot/internal/model"
)

// noteDeparture stores what a gang has just kept of a pod, as a scheduler does before its next pass.
func (w *world) noteDeparture(p *pod) {
	j := w.jobs[p.Group]
	if j == nil {
		return
	}
	if p.Phase == model.Succeeded {
		j.gone = append(j.gone, p.Subgroup)
	}
	if h := w.engine.History(j.ID); len(h.Vacancies) != len(j.History.Vacancies) || !slices.Equal(h.Finished, j.History.Finished) {
		w.store(j.ID)
	}
}

// goneFrom counts the places in a leaf's minimum that finished members keep without a pod.
func (o *outcome) goneFrom(j *job, leaf string, least int) (gone int) {
	for _, name := range j.gone {
		if name == leaf {
			gone++
		}
	}
	if gone == 0 {
		return 0
	}
	for _, p := range o.world.pods {
		if p.Group == j.ID && p.Subgroup == leaf && p.Deadline.IsZero() && !o.evicted[p] {
			least--
		}
	}
	return max(0, min(gone, least))
}

// addVacancies shows the judges each vacancy as a held pod. One that the pass has closed is released.
func (o *outcome) addVacancies() {
	add := func(j *job, v model.Vacancy) *pod {
		if len(o.pods) == len(o.world.pods) {
			o.pods = maps.Clone(o.pods)
		}
		p := &pod{vacant: true}
		p.ID, p.Name, p.Group, p.Subgroup = model.PodID(fmt.Sprint("vacancy-", len(o.pods))), "a vacancy of "+string(j.ID), j.ID, v.Subgroup
		p.Needs = model.Needs{Size: v.Size, OtherGPUs: v.OtherGPUs, Nodes: model.NodeRules{Tolerations: []model.Toleration{{AnyValue: true}}}}
		o.pods[p.ID] = p
		return p
	}
	for _, j := range inOrder(o.jobs) {
		before := slices.Clone(j.History.Vacancies)
		for _, v := range o.engine.History(j.ID).Vacancies {
			p := add(j, v)
			o.held[p] = v.Node
			if i := slices.IndexFunc(before, func(old model.Vacancy) bool { return reflect.DeepEqual(old, v) }); i >= 0 {
				p.Nominated, before = v.Node, slices.Delete(before, i, i+1)
			}
		}
		for _, v := range before {
			p := add(j, v)
			p.Nominated, o.decided.Released = v.Node, append(slices.Clip(o.decided.Released), p.ID)
		}
	}
}

// newVacancies returns those that the pass has opened for a job, as holds.
func (o *outcome) newVacancies(id model.GroupID) (holds []model.Placement) {
	for p, node := range o.held {
		if p.vacant && p.Group == id && p.Nominated == "" {
			holds = append(holds, model.Placement{Pod: p.ID, Node: node})
		}
	}
	return holds
}

// judgeVacancies fails if room that is not there is held for the followers of a job that starts.
func (o *outcome) judgeVacancies(j *job) {
	for _, hold := range o.newVacancies(j.ID) {
		p := o.pods[hold.Pod]
		if why := cmp.Or(o.misfit(p, hold.Node, o.laterNode), o.overdraft(p, o.laterNode)); why != "" {
			failf("%s is held on %s: %s", p.Name, hold.Node, why)
		}
	}
}

// staysOrFollows also counts the room that is held for followers, which cannot exist before their leader starts.
func (o *outcome) staysOrFollows(p *pod) bool {
	if !p.vacant || o.held[p] == "" {
		return o.stays(p)
	}
	j := o.jobs[p.Group]
	return slices.ContainsFunc(j.Followers, func(f model.Followers) bool {
		return slices.ContainsFunc(f.Subgroups, func(part string) bool { return j.under(p.Subgroup, part) })
	})
}

func (w *world) sayVacancies(id model.GroupID) {
	var nodes []string
	for _, v := range w.engine.History(id).Vacancies {
		nodes = append(nodes, v.Node)
	}
	w.say("%s holds %s", id, tally(nodes))
}
