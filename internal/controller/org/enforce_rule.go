package org

import (
	"context"
	"slices"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	mutating   = "MutatingAdmissionPolicy"
	validating = "ValidatingAdmissionPolicy"
)

// policyVersions are tried in order. Their fields are the same.
var policyVersions = map[string][]string{mutating: {"v1", "v1beta1"}, validating: {"v1"}}

// podRule is a pair of admission policies of one name, for the pods of some namespaces.
// One patches pods, where the cluster can mutate and Allot may have it do so. The other checks them.
type podRule struct {
	name      string
	requests  []admission.NamedRuleWithOperations
	condition admission.MatchCondition
	patches   []string // expressions
	check     admission.Validation
}

func requestsTo(operation admission.OperationType, resource string) admission.NamedRuleWithOperations {
	return admission.NamedRuleWithOperations{RuleWithOperations: admission.RuleWithOperations{
		Operations: []admission.OperationType{operation},
		Rule:       admission.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
	}}
}

// enforcement is how the last write of a rule's policies went.
type enforcement struct {
	namespaces []string // sorted
	mutates    bool
	err        error
}

// keep makes the rule hold in just these namespaces. It returns last, which may be nil, if that has done so already.
func (r podRule) keep(ctx context.Context, w writer, namespaces []string, last *enforcement) *enforcement {
	next := &enforcement{namespaces: slices.Sorted(slices.Values(namespaces))}
	switch {
	case last != nil && last.err == nil && slices.Equal(last.namespaces, next.namespaces):
		return last
	case len(namespaces) == 0:
		next.err = r.remove(ctx, w)
	default:
		next.mutates, next.err = r.apply(ctx, w, next.namespaces)
	}
	return next
}

func (r podRule) apply(ctx context.Context, w writer, namespaces []string) (mutates bool, err error) {
	meta := metav1.ObjectMeta{Name: r.name, Labels: map[string]string{"app.kubernetes.io/managed-by": "allot"}}
	requests, conditions := &admission.MatchResources{ResourceRules: r.requests}, []admission.MatchCondition{r.condition}
	// By name, since a team may be able to change its namespace's other labels.
	covered := &admission.MatchResources{NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces},
	}}}
	var mutations []admission.Mutation
	for _, patch := range r.patches {
		mutations = append(mutations, admission.Mutation{PatchType: admission.PatchTypeJSONPatch, JSONPatch: &admission.JSONPatch{Expression: patch}})
	}

	err = applyPolicy(ctx, w, mutating,
		&admission.MutatingAdmissionPolicy{ObjectMeta: meta, Spec: admission.MutatingAdmissionPolicySpec{
			MatchConstraints: requests, MatchConditions: conditions, Mutations: mutations, ReinvocationPolicy: admission.IfNeededReinvocationPolicy,
		}},
		&admission.MutatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admission.MutatingAdmissionPolicyBindingSpec{
			PolicyName: r.name, MatchResources: covered,
		}})
	if unavailable := apierrors.IsNotFound(err) || apierrors.IsForbidden(err); err != nil && !unavailable {
		return false, err
	}
	return err == nil, applyPolicy(ctx, w, validating,
		&admission.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicySpec{
			MatchConstraints: requests, MatchConditions: conditions, Validations: []admission.Validation{r.check},
		}},
		&admission.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: r.name, MatchResources: covered, ValidationActions: []admission.ValidationAction{admission.Deny},
		}})
}

// policyResources returns where a kind of policy and its bindings are kept.
func policyResources(kind, version string) (policies, bindings schema.GroupVersionResource) {
	in, stem := schema.GroupVersion{Group: admission.GroupName, Version: version}, strings.ToLower(kind)
	return in.WithResource(strings.TrimSuffix(stem, "y") + "ies"), in.WithResource(stem + "bindings")
}

// applyPolicy fails with NotFound if the cluster serves no version of the kind.
func applyPolicy(ctx context.Context, w writer, kind string, policy, binding metav1.Object) (err error) {
	for _, version := range policyVersions[kind] {
		policies, bindings := policyResources(kind, version)
		if err = w.apply(ctx, policies, kind, policy); err == nil {
			return w.apply(ctx, bindings, kind+"Binding", binding)
		}
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return err
}

// remove only reads if there are none. Those that Allot may not read, it cannot have made.
func (r podRule) remove(ctx context.Context, w writer) error {
	for _, kind := range []string{validating, mutating} {
		for _, version := range policyVersions[kind] {
			policies, bindings := policyResources(kind, version)
			for _, resource := range []schema.GroupVersionResource{bindings, policies} {
				found, err := w.client.Resource(resource).Get(ctx, r.name, metav1.GetOptions{})
				if err == nil {
					err = w.remove(ctx, resource, found)
				} else if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
					continue
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}
