package engine

import (
	"encoding/binary"

	"allot.sh/allot/internal/model"
)

// key spells out a value, so that equal values can be found in a map and
// shared. Every list and string carries its length, so no two values spell alike.
type key []byte

func (k key) number(n int64) key { return binary.AppendVarint(k, n) }
func (k key) count(n int) key    { return k.number(int64(n)) }
func (k key) text(s string) key  { return append(k.count(len(s)), s...) }

func (k key) flag(b bool) key {
	if b {
		return append(k, 1)
	}
	return append(k, 0)
}

func (k key) texts(list []string) key {
	k = k.count(len(list))
	for _, s := range list {
		k = k.text(s)
	}
	return k
}

func (k key) selector(s model.Selector) key {
	k = k.count(len(s))
	for _, r := range s {
		k = k.text(r.Key).text(string(r.Operator)).texts(r.Values)
	}
	return k
}

func (k key) nodeTerms(terms []model.NodeTerm) key {
	k = k.count(len(terms))
	for _, t := range terms {
		k = k.selector(t.Labels).selector(t.Name).count(t.Weight)
	}
	return k
}

func (k key) nodeRules(r *model.NodeRules) key {
	k = k.selector(r.Selector).nodeTerms(r.Required).nodeTerms(r.Preferred).count(len(r.Tolerations))
	for _, t := range r.Tolerations {
		k = k.text(t.Key).text(t.Value).flag(t.AnyValue).text(string(t.Compare)).text(t.Effect)
	}
	k = k.count(len(r.Reach))
	for _, terms := range r.Reach {
		k = k.nodeTerms(terms)
	}
	return k
}

func (k key) podTerm(t *model.PodTerm) key {
	k = k.selector(t.Labels).text(t.TopologyKey).texts(t.Namespaces).flag(t.NamespaceLabels != nil)
	if t.NamespaceLabels != nil {
		k = k.selector(*t.NamespaceLabels)
	}
	return k
}

func (k key) needs(n *model.Needs) key {
	for _, amount := range n.Size.Amounts {
		k = k.number(amount)
	}
	k = k.count(len(n.Size.Named))
	for _, named := range n.Size.Named {
		k = k.text(named.Name).number(named.Amount)
	}
	k = k.count(len(n.Ports))
	for _, p := range n.Ports {
		k = k.text(p.IP).text(p.Protocol).number(int64(p.Number))
	}
	k = k.nodeRules(&n.Nodes).count(len(n.Pods))
	for i, rule := range n.Pods {
		k = k.podTerm(&n.Pods[i].Pods).flag(rule.Away).count(rule.Weight)
	}
	k = k.count(len(n.Spread))
	for i, rule := range n.Spread {
		k = k.podTerm(&n.Spread[i].Pods).count(rule.MaxSkew).count(rule.MinDomains).flag(rule.IgnoreSelector).flag(rule.HonourTaints)
	}
	f := &n.Fraction
	return k.count(f.Devices).number(f.Share).number(f.MiB).text(f.Mode).number(n.OtherGPUs).flag(n.Stocked)
}

func (k key) hardTaints(taints []model.Taint) key {
	for _, t := range taints {
		if !t.Soft {
			k = k.text(t.Key).text(t.Value).text(t.Effect)
		}
	}
	return k
}
