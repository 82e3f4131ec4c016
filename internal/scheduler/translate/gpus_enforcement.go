package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

var enforcements = []api.GPUEnforcement{api.EnforcedByNone, api.EnforcedByMPS, api.EnforcedByDriver}

// Enforces reports whether one level is at least as strong as another.
func Enforces(have, want api.GPUEnforcement) bool {
	return slices.Index(enforcements, have) >= slices.Index(enforcements, want)
}

// enforcement returns the weakest level that the pod accepts.
func (r *requestReader) enforcement() api.GPUEnforcement {
	level := api.GPUEnforcement(r.pod.Annotations[api.GPUEnforcementKey])
	if slices.Contains(enforcements, level) {
		return level
	}
	if r.has(api.GPUEnforcementKey) {
		r.malformed(api.GPUEnforcementKey, "driver, mps or none")
	}
	return api.EnforcedByNone
}

// addEnforcement keeps a waiting fraction off the nodes whose agents would refuse it.
func addEnforcement(pod *corev1.Pod, needs *model.Needs) (problem string) {
	if needs.Fraction.Devices == 0 || pod.Spec.NodeName != "" {
		return ""
	}
	r := requestReader{pod: pod}
	rule := model.Requirement{Key: api.GPUEnforcementKey, Operator: model.In}
	switch want := r.enforcement(); {
	case want != api.EnforcedByNone:
		for _, level := range enforcements[slices.Index(enforcements, want):] {
			rule.Values = append(rule.Values, string(level))
		}
	case needs.Fraction.Mode == smSharing: // it takes MPS, which another agent's node may have without the label
		rule.Operator, rule.Values = model.NotIn, []string{string(api.EnforcedByNone)}
	default:
		return r.problem
	}
	needs.Nodes.Selector = append(needs.Nodes.Selector, rule)
	return r.problem
}
