package translate

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// confine makes the required anti-affinity of a pod that has its node repel only pods of its own namespace.
// The whole of it was kept when the pod was placed. From then on it could only keep other teams' work off nodes.
func confine(p *model.Pod) {
	if p.Node == "" {
		return
	}
	for i := range p.Needs.Pods {
		rule := &p.Needs.Pods[i]
		if required := rule.Weight == 0; !required || !rule.Away {
			continue
		}
		term := &rule.Pods
		coversOwn := slices.Contains(term.Namespaces, p.Namespace) || term.NamespaceLabels != nil && term.NamespaceLabels.Matches(p.NamespaceLabels)
		term.Namespaces, term.NamespaceLabels = nil, nil
		if coversOwn {
			term.Namespaces = []string{p.Namespace}
		}
	}
}
