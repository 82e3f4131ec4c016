package translate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/model"
)

// nothing is a selector that no labels match.
var nothing = model.Selector{{Operator: model.In}}

func equalities(labels map[string]string) (s model.Selector) {
	if len(labels) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		s = append(s, model.Requirement{Key: key, Operator: model.In, Values: []string{labels[key]}})
	}
	return s
}

// labelSelector keeps Kubernetes' rule that an absent selector matches nothing, and an empty one all.
func labelSelector(selector *metav1.LabelSelector) model.Selector {
	if selector == nil {
		return nothing
	}
	s := equalities(selector.MatchLabels)
	for _, e := range selector.MatchExpressions {
		s = append(s, model.Requirement{Key: e.Key, Operator: model.Operator(e.Operator), Values: e.Values})
	}
	return s
}

func nodeTerm(term corev1.NodeSelectorTerm, weight int32) model.NodeTerm {
	convert := func(from []corev1.NodeSelectorRequirement) (s model.Selector) {
		for _, r := range from {
			s = append(s, model.Requirement{Key: r.Key, Operator: model.Operator(r.Operator), Values: r.Values})
		}
		return s
	}
	return model.NodeTerm{Labels: convert(term.MatchExpressions), Name: convert(term.MatchFields), Weight: int(weight)}
}

func nodeRules(spec *corev1.PodSpec) model.NodeRules {
	rules := model.NodeRules{Selector: equalities(spec.NodeSelector)}
	for _, t := range spec.Tolerations {
		toleration := model.Toleration{Key: t.Key, Value: t.Value, AnyValue: t.Operator == corev1.TolerationOpExists, Effect: string(t.Effect)}
		if isEqual := t.Operator == corev1.TolerationOpEqual || t.Operator == ""; !isEqual && !toleration.AnyValue {
			toleration.Compare = model.Operator(t.Operator)
		}
		rules.Tolerations = append(rules.Tolerations, toleration)
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return rules
	}
	affinity := spec.Affinity.NodeAffinity
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for _, term := range required.NodeSelectorTerms {
			rules.Required = append(rules.Required, nodeTerm(term, 0))
		}
		if len(rules.Required) == 0 {
			rules.Required = []model.NodeTerm{{}}
		}
	}
	for _, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		rules.Preferred = append(rules.Preferred, nodeTerm(term.Preference, term.Weight))
	}
	return rules
}

// podRules reads inter-pod affinity. Of another scheduler's pod, only required
// anti-affinity concerns Allot's. The API server has already folded
// matchLabelKeys and mismatchLabelKeys into each selector.
func podRules(pod *corev1.Pod, ours bool) (rules []model.PodRule) {
	affinity := pod.Spec.Affinity
	if affinity == nil {
		return nil
	}
	add := func(away bool, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for _, term := range required {
			rules = append(rules, model.PodRule{Pods: podTerm(term, pod.Namespace), Away: away})
		}
		for _, term := range preferred {
			if ours && term.Weight > 0 {
				rules = append(rules, model.PodRule{Pods: podTerm(term.PodAffinityTerm, pod.Namespace), Away: away, Weight: int(term.Weight)})
			}
		}
	}
	if a := affinity.PodAffinity; a != nil && ours {
		add(false, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		add(true, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return rules
}

func podTerm(term corev1.PodAffinityTerm, namespace string) model.PodTerm {
	t := model.PodTerm{Labels: labelSelector(term.LabelSelector), TopologyKey: term.TopologyKey, Namespaces: term.Namespaces}
	if term.NamespaceSelector != nil {
		t.NamespaceLabels = new(labelSelector(term.NamespaceSelector))
	} else if len(term.Namespaces) == 0 {
		t.Namespaces = []string{namespace}
	}
	return t
}

// DisruptionBudget translates a PodDisruptionBudget. Like the Eviction API, it
// allows nothing while the budget's status lags its spec. A selector
// that is too long to match pod by pod is taken to select its whole namespace.
func DisruptionBudget(pdb *policyv1.PodDisruptionBudget) model.DisruptionBudget {
	b := model.DisruptionBudget{Namespace: pdb.Namespace, Name: pdb.Name, Pods: labelSelector(pdb.Spec.Selector)}
	if valuesIn(b.Pods) > maxPodValues {
		b.Pods = nil
	}
	status, policy := &pdb.Status, pdb.Spec.UnhealthyPodEvictionPolicy
	if status.ObservedGeneration >= pdb.Generation {
		b.Allowed = int(status.DisruptionsAllowed)
	}
	b.UnreadyAreFree = policy != nil && *policy == policyv1.AlwaysAllow ||
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	return b
}

// spreadWeight is how strongly a spread that is only preferred keeps pods apart.
const spreadWeight = 50

// addSpread reads topology spread constraints.
func addSpread(pod *corev1.Pod, needs *model.Needs) {
	for _, c := range pod.Spec.TopologySpreadConstraints {
		term := model.PodTerm{Labels: labelSelector(c.LabelSelector), TopologyKey: c.TopologyKey, Namespaces: []string{pod.Namespace}}
		term.Labels = slices.Clip(term.Labels)
		for _, key := range c.MatchLabelKeys {
			if value, ok := pod.Labels[key]; ok {
				term.Labels = append(term.Labels, model.Requirement{Key: key, Operator: model.In, Values: []string{value}})
			}
		}
		if c.WhenUnsatisfiable == corev1.ScheduleAnyway {
			needs.Pods = append(needs.Pods, model.PodRule{Pods: term, Away: true, Weight: spreadWeight})
			continue
		}
		rule := model.SpreadRule{
			Pods: term, MaxSkew: int(c.MaxSkew),
			IgnoreSelector: c.NodeAffinityPolicy != nil && *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore,
			HonourTaints:   c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
		}
		if c.MinDomains != nil {
			rule.MinDomains = int(*c.MinDomains)
		}
		needs.Spread = append(needs.Spread, rule)
	}
}

// Reach translates the node affinity of a volume or a claim. An absent one is reached from everywhere.
func Reach(selector *corev1.NodeSelector) (terms []model.NodeTerm, limited bool) {
	if selector == nil {
		return nil, false
	}
	for _, term := range selector.NodeSelectorTerms {
		terms = append(terms, nodeTerm(term, 0))
	}
	return terms, true
}
