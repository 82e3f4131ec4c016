package model

import (
	"slices"
	"strconv"
)

// Selector matches labels that meet all of its requirements. An empty one matches all.
type Selector []Requirement

// Requirement is one condition on a label.
type Requirement struct {
	Key      string
	Operator Operator
	Values   []string
}

// Operator is the test that a Requirement makes. An unknown one matches nothing.
type Operator string

// The operators, spelt as in Kubernetes.
const (
	In           Operator = "In"
	NotIn        Operator = "NotIn"
	Exists       Operator = "Exists"
	DoesNotExist Operator = "DoesNotExist"
	GreaterThan  Operator = "Gt"
	LessThan     Operator = "Lt"
)

// Matches reports whether the labels meet every requirement.
func (s Selector) Matches(labels map[string]string) bool {
	for _, r := range s {
		value, present := labels[r.Key]
		if !r.accepts(value, present) {
			return false
		}
	}
	return true
}

func (r Requirement) accepts(value string, present bool) bool {
	switch r.Operator {
	case In, NotIn:
		return (present && slices.Contains(r.Values, value)) == (r.Operator == In)
	case Exists, DoesNotExist:
		return present == (r.Operator == Exists)
	case GreaterThan, LessThan:
		if len(r.Values) != 1 {
			return false
		}
		have, badLabel := strconv.ParseInt(value, 10, 64)
		bound, badBound := strconv.ParseInt(r.Values[0], 10, 64)
		return badLabel == nil && badBound == nil && have != bound && (have > bound) == (r.Operator == GreaterThan)
	}
	return false
}

// Matches reports whether the term takes the node.
func (t NodeTerm) Matches(n *Node) bool {
	for _, r := range t.Name {
		if !r.accepts(n.Name, true) {
			return false
		}
	}
	return len(t.Labels)+len(t.Name) > 0 && t.Labels.Matches(n.Labels)
}

// Matches reports whether the term selects the pod, by its labels and its namespace.
func (t *PodTerm) Matches(p *PodInfo) bool {
	inScope := slices.Contains(t.Namespaces, p.Namespace) ||
		t.NamespaceLabels != nil && t.NamespaceLabels.Matches(p.NamespaceLabels)
	return inScope && t.Labels.Matches(p.Labels)
}

func (r *NodeRules) tolerates(taint Taint) bool {
	return slices.ContainsFunc(r.Tolerations, func(t Toleration) bool {
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && t.accepts(taint.Value)
	})
}

func (t *Toleration) accepts(value string) bool {
	if t.Compare != "" {
		return Requirement{Operator: t.Compare, Values: []string{t.Value}}.accepts(value, true)
	}
	return t.AnyValue || t.Value == value
}

// BarredBy returns the first taint that keeps the pod off, or nil.
func (r *NodeRules) BarredBy(taints []Taint) *Taint {
	for i, taint := range taints {
		if !taint.Soft && !r.tolerates(taint) {
			return &taints[i]
		}
	}
	return nil
}

// Selects reports whether the node meets the selector and the required affinity.
func (r *NodeRules) Selects(n *Node) bool {
	return r.Selector.Matches(n.Labels) &&
		(len(r.Required) == 0 || slices.ContainsFunc(r.Required, func(t NodeTerm) bool { return t.Matches(n) }))
}

// Reaches reports whether the pod's volumes and claims can all be reached from the node.
func (r *NodeRules) Reaches(n *Node) bool {
	return !slices.ContainsFunc(r.Reach, func(terms []NodeTerm) bool {
		return !slices.ContainsFunc(terms, func(t NodeTerm) bool { return t.Matches(n) })
	})
}

// Admits reports whether the rules allow the node.
func (r *NodeRules) Admits(n *Node) bool {
	return r.BarredBy(n.Taints) == nil && r.Selects(n) && r.Reaches(n)
}

// softTaintWeight makes a soft taint count as much as the strongest preference.
const softTaintWeight = 100

// Liking adds up the pod's preferences for and against the node.
func (r *NodeRules) Liking(n *Node) (score int) {
	for _, t := range r.Preferred {
		if t.Matches(n) {
			score += t.Weight
		}
	}
	for _, taint := range n.Taints {
		if taint.Soft && !r.tolerates(taint) {
			score -= softTaintWeight
		}
	}
	return score
}
