package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// affinity is a PodRule whose term is shared.
type affinity struct {
	term   *term
	away   bool
	weight int
}

func (r affinity) required() bool { return r.weight == 0 }

// term is one distinct PodTerm, with a count of the pods it concerns in each
// value of its topology key.
type term struct {
	model.PodTerm
	among    *model.NodeRules // admit the nodes whose pods count; nil for all
	key      string
	serial   int
	refs     int
	attracts int // how many of refs require a matching pod nearby

	members map[*pod]struct{} // every pod that matches, placed or not
	near    map[string]nearby
	version int                // rises when near changes
	placed  [len(allViews)]int // matching pods, on nodes that have the key
}

// nearby counts, by view, the pods that match a term and the pods that must be kept away from those.
type nearby struct{ matching, repelling [len(allViews)]int }

func (e *Engine) acquireAffinity(r model.PodRule, among *model.NodeRules) affinity {
	e.key = e.key[:0].podTerm(&r.Pods)
	if among != nil {
		e.key = e.key.nodeRules(among)
	}
	t := e.terms[string(e.key)]
	if t == nil {
		t = e.newTerm(r.Pods, among, string(e.key))
	}
	t.refs++
	if !r.Away && r.Weight == 0 {
		t.attracts++
	}
	return affinity{t, r.Away, r.Weight}
}

func (e *Engine) newTerm(spec model.PodTerm, among *model.NodeRules, key string) *term {
	e.serial++
	t := &term{PodTerm: spec, among: among, key: key, serial: e.serial, members: map[*pod]struct{}{}, near: map[string]nearby{}}
	e.terms[key] = t
	for _, p := range e.pods {
		if !t.Matches(&p.PodInfo) {
			continue
		}
		p.matches, t.members[p] = append(p.matches, t), struct{}{}
		for _, v := range p.state.views() {
			t.count(p.node, v, 1, 0)
		}
		if p.state == waiting {
			e.touch(p.group) // it may no longer be like the others in its line
		}
	}
	return t
}

func (e *Engine) releaseAffinity(r affinity) {
	t := r.term
	if !r.away && r.required() {
		t.attracts--
	}
	t.refs--
	if t.refs > 0 {
		return
	}
	delete(e.terms, t.key)
	for p := range t.members {
		p.matches = slices.DeleteFunc(p.matches, func(other *term) bool { return other == t })
		if p.state == waiting {
			e.touch(p.group) // it may now be like those in another line
		}
	}
}

// joinTerms finds the terms that an unplaced pod matches.
func (e *Engine) joinTerms(p *pod) {
	for _, t := range e.terms {
		if t.Matches(&p.PodInfo) {
			p.matches, t.members[p] = append(p.matches, t), struct{}{}
		}
	}
	slices.SortFunc(p.matches, func(a, b *term) int { return a.serial - b.serial })
}

func (p *pod) leaveTerms() {
	for _, t := range p.matches {
		delete(t.members, p)
	}
	p.matches = nil
}

// domainOf returns the node's value of the topology key, and whether its pods count.
func (t *term) domainOf(n *node) (value string, counted bool) {
	value, keyed := n.Labels[t.TopologyKey]
	return value, keyed && (t.among == nil || t.among.Admits(&n.Node))
}

func (t *term) count(n *node, v view, matching, repelling int) {
	value, counted := t.domainOf(n)
	if !counted {
		return
	}
	near := t.near[value]
	near.matching[v] += matching
	near.repelling[v] += repelling
	t.placed[v] += matching
	t.version++
	if t.near[value] = near; near == (nearby{}) {
		delete(t.near, value)
	}
}

// around returns the counts near a node, and whether the node has the topology key.
func (t *term) around(n *node) (nearby, bool) {
	if value, ok := n.Labels[t.TopologyKey]; ok {
		return t.near[value], true
	}
	return nearby{}, false
}

// sociable reports whether other pods can decide where this one goes, or it them.
func (p *pod) sociable() bool { return len(p.matches)+len(p.shape.affinities)+len(p.shape.spreads) > 0 }

// awaited reports whether placing the pod might let a waiting one start.
func (p *pod) awaited() bool {
	return slices.ContainsFunc(p.matches, func(t *term) bool { return t.attracts > 0 })
}

// attraction returns the first term that the pod must be near, or nil.
func (p *pod) attraction() *term {
	for _, r := range p.shape.affinities {
		if r.required() && !r.away {
			return r.term
		}
	}
	return nil
}

// repels reports whether p must be kept away from other, or spread out from it.
func (p *pod) repels(other *pod) bool {
	return slices.ContainsFunc(p.shape.affinities, func(r affinity) bool {
		return r.required() && r.away && slices.Contains(other.matches, r.term)
	}) || slices.ContainsFunc(p.shape.spreads, func(s *spread) bool { return slices.Contains(other.matches, s.term) })
}

func (n *node) countTerms(p *pod, v view, sign int) {
	for _, t := range p.matches {
		t.count(n, v, sign, 0)
	}
	for _, r := range p.shape.affinities {
		if r.required() && r.away {
			r.term.count(n, v, 0, sign)
		}
	}
}

// unwelcome returns why the pods near the node rule it out, if they do.
func (n *node) unwelcome(p *pod, v view) model.CauseKind {
	for _, r := range p.shape.affinities {
		near, keyed := r.term.around(n)
		switch {
		case !r.required():
		case r.away && near.matching[v] > 0:
			return model.PodAntiAffinity
		case !r.away && near.matching[v] == 0:
			// The first of several pods that must be near each other may go anywhere.
			if first := r.term.placed[v] == 0 && slices.Contains(p.matches, r.term); !first || !keyed {
				return model.PodAffinity
			}
		}
	}
	for _, t := range p.matches {
		if near, _ := t.around(n); near.repelling[v] > 0 {
			return model.OthersAntiAffinity
		}
	}
	if v == later && slices.ContainsFunc(p.shape.spreads, func(s *spread) bool { return !s.allows(p, n) }) {
		return model.Skewed
	}
	return model.NoCause
}

// company adds up the pod's preferences for and against the pods near the node.
func (n *node) company(p *pod) (score int) {
	for _, r := range p.shape.affinities {
		near, _ := r.term.around(n)
		if r.away {
			score -= r.weight * near.matching[later]
		} else {
			score += r.weight * near.matching[later]
		}
	}
	return score
}
