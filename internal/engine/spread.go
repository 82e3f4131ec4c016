package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// spread is a SpreadRule whose term is shared. Pods that are leaving do not count.
type spread struct {
	model.SpreadRule
	term *term

	// The values of the topology key among the nodes of one pool, as of its version.
	pool        *pool
	poolVersion int
	values      []string
	// least is the fewest matching pods at any of them, as of the term's version.
	least, termVersion int
}

// spreadAmong returns the rules that admit the nodes which make up a spread's domains, or nil if all do.
func spreadAmong(r *model.SpreadRule, own *model.NodeRules) *model.NodeRules {
	among := anywhere
	if !r.IgnoreSelector {
		among.Selector, among.Required = own.Selector, own.Required
	}
	if r.HonourTaints {
		among.Tolerations = own.Tolerations
	} else if len(among.Selector)+len(among.Required) == 0 {
		return nil
	}
	return &among
}

// allows reports whether one more pod on the node keeps the skew within bounds.
func (s *spread) allows(p *pod, n *node) bool {
	near, keyed := s.term.around(n)
	count := near.matching[later]
	if slices.Contains(p.matches, s.term) {
		count++
	}
	return keyed && count-s.leastIn(n.pool) <= s.MaxSkew
}

func (s *spread) leastIn(in *pool) int {
	if s.pool != in || s.poolVersion != in.version {
		s.pool, s.poolVersion, s.values, s.termVersion = in, in.version, nil, -1
		for _, n := range in.nodes {
			if value, counted := s.term.domainOf(n); counted {
				s.values = append(s.values, value)
			}
		}
		slices.Sort(s.values)
		s.values = slices.Compact(s.values)
	}
	if s.termVersion != s.term.version {
		s.least, s.termVersion = 0, s.term.version
		if len(s.values) >= max(s.MinDomains, 1) && len(s.values) <= len(s.term.near) {
			s.least = plenty
			for _, value := range s.values {
				s.least = min(s.least, s.term.near[value].matching[later])
			}
		}
	}
	return s.least
}
