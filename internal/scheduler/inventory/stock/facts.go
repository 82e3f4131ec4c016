package stock

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// Waits reports whether a pod is Allot's to place, and has no node yet.
func Waits(fact *model.Pod) bool { return fact.Group != "" && fact.Node == "" }

// Refuse gives a waiting pod a problem, unless it has one. The check is a name such as "VolumeBinding".
func Refuse(fact *model.Pod, check, format string, args ...any) {
	if Waits(fact) && fact.Problem == "" {
		fact.Problem = translate.Clip(check+": "+fmt.Sprintf(format, args...), translate.MaxProblem)
	}
}

// Confine keeps a pod to the nodes that a selector matches. A nil selector matches all.
func Confine(fact *model.Pod, selector *corev1.NodeSelector) {
	if terms, limited := translate.Reach(selector); limited && fact.Group != "" {
		fact.Needs.Nodes.Reach = append(fact.Needs.Nodes.Reach, terms)
	}
}

// KeepTogether makes the pods that use one thing share a node, before it is known
// which. It does so by pod affinity, to a label that is only in their facts.
func KeepTogether(fact *model.Pod, used Topic) {
	mark := "uses " + used.Kind + " " + used.Name
	labels := map[string]string{mark: ""}
	maps.Copy(labels, fact.Labels)
	fact.Labels = labels
	fact.Needs.Pods = append(fact.Needs.Pods, model.PodRule{Pods: model.PodTerm{
		Labels: model.Selector{{Key: mark, Operator: model.Exists}}, TopologyKey: corev1.LabelHostname, Namespaces: []string{fact.Namespace},
	}})
}

// Refused is the error for a node that was chosen, and then gave a refusal after all.
func Refused(check, node, refusal string) error {
	return fmt.Errorf("%s: node %s%s", check, node, strings.TrimPrefix(refusal, "node(s)"))
}
