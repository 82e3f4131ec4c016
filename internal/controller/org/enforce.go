package org

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/scheduler/chart"
)

// The API server enforces spec.enforceKaiScheduler by itself, so Allot's outage
// refuses no pod. A mutating policy gives pods Allot's name, where the cluster
// serves those. A validating policy refuses any pod that still has another.
// Both exist only while some project asks for them.
const (
	policyName = "allot-enforce-scheduler"
	mutating   = "MutatingAdmissionPolicy"
	validating = "ValidatingAdmissionPolicy"
)

// policyVersions are tried in order. Their fields are the same.
var policyVersions = map[string][]string{mutating: {"v1", "v1beta1"}, validating: {"v1"}}

// enforcement is how the last write of the policies went.
type enforcement struct {
	namespaces []string // sorted
	mutates    bool
	err        error
}

func (o *Org) syncPolicies(ctx context.Context, w writer, _ everything) error {
	var next enforcement
	var projects []chart.OwnerID
	for id, owner := range o.latest.Load().Owners {
		if owner.Namespace != "" && owner.Project.Spec.EnforceKaiScheduler && !o.exempt(owner.Namespace) {
			next.namespaces, projects = append(next.namespaces, owner.Namespace), append(projects, id)
		}
	}
	slices.Sort(next.namespaces)
	if last := o.enforcement.Load(); last != nil && last.err == nil && slices.Equal(last.namespaces, next.namespaces) {
		return nil
	}
	if len(next.namespaces) == 0 {
		next.err = removePolicies(ctx, w)
	} else {
		next.mutates, next.err = o.applyPolicies(ctx, w, next.namespaces)
	}
	o.enforcement.Store(&next)
	for _, id := range projects {
		o.ownerLane.Mark(id)
	}
	return next.err
}

// exempt reports whether a namespace has pods that must start without Allot.
func (o *Org) exempt(namespace string) bool {
	return namespace == o.Namespace || namespace == metav1.NamespaceSystem
}

// schedulerEnforced returns the condition of a project that asks for enforcement, once that has been tried.
func (o *Org) schedulerEnforced(namespace string) (_ resources.Condition, known bool) {
	const enforced = resources.ConditionSchedulerEnforced
	switch last := o.enforcement.Load(); {
	case o.exempt(namespace):
		return fails(enforced, "Exempt", fmt.Sprintf("spec.enforceKaiScheduler is not applied to namespace %q, whose pods must start without Allot", namespace)), true
	case last == nil || !slices.Contains(last.namespaces, namespace):
		return resources.Condition{}, false
	case last.err != nil:
		return fails(enforced, "WriteFailed", "spec.enforceKaiScheduler may not be in force: "+last.err.Error()), true
	case last.mutates:
		return holds(enforced, "PodsRewritten", "new pods that name another scheduler are given "+o.Names[0]), true
	}
	return holds(enforced, "PodsRefused", "new pods that name another scheduler are refused: this cluster does not serve "+mutating+", so they cannot be rewritten"), true
}

func (o *Org) applyPolicies(ctx context.Context, w writer, namespaces []string) (mutates bool, err error) {
	meta := metav1.ObjectMeta{Name: policyName, Labels: map[string]string{"app.kubernetes.io/managed-by": "allot"}}
	newPods := &admission.MatchResources{ResourceRules: []admission.NamedRuleWithOperations{{
		RuleWithOperations: admission.RuleWithOperations{
			Operations: []admission.OperationType{admission.Create},
			Rule:       admission.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		},
	}}}
	// By name, since a team may be able to change its namespace's other labels.
	enforced := &admission.MatchResources{NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces},
	}}}
	var quoted []string
	for _, name := range o.Names {
		quoted = append(quoted, strconv.Quote(name))
	}
	namesAllot := "object.spec.schedulerName in [" + strings.Join(quoted, ", ") + "]"

	err = applyPolicy(ctx, w, mutating,
		&admission.MutatingAdmissionPolicy{ObjectMeta: meta, Spec: admission.MutatingAdmissionPolicySpec{
			MatchConstraints: newPods, ReinvocationPolicy: admission.IfNeededReinvocationPolicy,
			MatchConditions: []admission.MatchCondition{{Name: "another-scheduler", Expression: "!(" + namesAllot + ")"}},
			Mutations: []admission.Mutation{{PatchType: admission.PatchTypeJSONPatch, JSONPatch: &admission.JSONPatch{
				Expression: `[JSONPatch{op: "add", path: "/spec/schedulerName", value: ` + quoted[0] + `}]`,
			}}},
		}},
		&admission.MutatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admission.MutatingAdmissionPolicyBindingSpec{
			PolicyName: policyName, MatchResources: enforced,
		}})
	if mutates = err == nil; write.IgnoreNotFound(err) != nil {
		return false, err
	}
	return mutates, applyPolicy(ctx, w, validating,
		&admission.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicySpec{
			MatchConstraints: newPods,
			Validations: []admission.Validation{{
				Expression: namesAllot, Message: "this namespace's project enforces its scheduler: set spec.schedulerName to " + o.Names[0],
			}},
		}},
		&admission.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policyName, MatchResources: enforced, ValidationActions: []admission.ValidationAction{admission.Deny},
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

// removePolicies only reads if there are none. Those that Allot may not read, it cannot have made.
func removePolicies(ctx context.Context, w writer) error {
	for _, kind := range []string{validating, mutating} {
		for _, version := range policyVersions[kind] {
			policies, bindings := policyResources(kind, version)
			for _, resource := range []schema.GroupVersionResource{bindings, policies} {
				found, err := w.client.Resource(resource).Get(ctx, policyName, metav1.GetOptions{})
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
