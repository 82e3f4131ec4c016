package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
)

// dropUnaskedLabels keeps of each pod's labels, and its namespace's, those that a rule could match.
func dropUnaskedLabels(s *engine.Snapshot) {
	asked := map[string]bool{}
	ask := func(selector model.Selector) {
		for _, r := range selector {
			asked[r.Key] = true
		}
	}
	askTerm := func(term *model.PodTerm) {
		if ask(term.Labels); term.NamespaceLabels != nil {
			ask(*term.NamespaceLabels)
		}
	}
	for _, b := range s.DisruptionBudgets {
		ask(b.Pods)
	}
	for i := range s.Pods {
		for _, rule := range s.Pods[i].Needs.Pods {
			askTerm(&rule.Pods)
		}
		for _, rule := range s.Pods[i].Needs.Spread {
			askTerm(&rule.Pods)
		}
	}
	trim := func(labels map[string]string) map[string]string {
		kept := maps.Clone(labels)
		if maps.DeleteFunc(kept, func(key, _ string) bool { return !asked[key] }); len(kept) == 0 {
			return nil
		}
		return kept
	}
	s.Pods = slices.Clone(s.Pods)
	for i := range s.Pods {
		p := &s.Pods[i]
		p.Labels, p.NamespaceLabels = trim(p.Labels), trim(p.NamespaceLabels)
	}
}

// hide replaces each name by its place among all names. Equal names stay equal
// and the rest keep their order, so that ties fall as before. Unlike a hash, a
// place cannot be tested against a guess.
func hide(s *engine.Snapshot) {
	kept, places := comparedNumbers(s), map[string]string{}
	kept[""], kept[model.CordonTaint] = true, true
	for i := range s.Groups {
		if class := s.Groups[i].Class; model.IsSystemClass(class) { // the engine knows these by name
			kept[class] = true
		}
	}
	form(s).rename(func(name string) string {
		if !kept[name] {
			places[name] = ""
		}
		return name
	})
	digits := len(strconv.Itoa(len(places)))
	for i, name := range slices.Sorted(maps.Keys(places)) {
		places[name] = fmt.Sprintf("n%0*d", digits, i+1)
	}
	form(s).rename(func(name string) string {
		if kept[name] {
			return name
		}
		return places[name]
	})
}

// comparedNumbers returns the label and taint values that node rules compare by size, which must stay numbers.
func comparedNumbers(s *engine.Snapshot) map[string]bool {
	keys, numbers := map[string]bool{}, map[string]bool{}
	keep := func(text string) {
		if _, err := strconv.ParseInt(text, 10, 64); err == nil {
			numbers[text] = true
		}
	}
	for i := range s.Pods {
		rules := &s.Pods[i].Needs.Nodes
		for _, t := range rules.Tolerations {
			if t.Compare != "" {
				keys[t.Key] = true
				keep(t.Value)
			}
		}
		for _, term := range slices.Concat(rules.Required, rules.Preferred, slices.Concat(rules.Reach...), []model.NodeTerm{{Labels: rules.Selector}}) {
			for _, r := range term.Labels {
				if (r.Operator == model.GreaterThan || r.Operator == model.LessThan) && len(r.Values) > 0 {
					keys[r.Key] = true
					keep(r.Values[0])
				}
			}
		}
	}
	for key := range keys {
		for i := range s.Nodes {
			keep(s.Nodes[i].Labels[key])
			for _, taint := range s.Nodes[i].Taints {
				if taint.Key == key {
					keep(taint.Value)
				}
			}
		}
	}
	return numbers
}
