package org

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/scheduler/chart"
)

// The API server enforces spec.enforceKaiScheduler by itself, so Allot's outage
// refuses no pod. A mutating policy gives pods Allot's name, where the cluster
// serves those. A validating policy refuses any pod that still has another.
// Both exist only while some project asks for them.
const schedulerPolicy = "allot-enforce-scheduler"

func (o *Org) syncPolicies(ctx context.Context, w writer, _ everything) error {
	var all, enforcing []string
	var projects []chart.OwnerID
	for id, owner := range o.latest.Load().Owners {
		if owner.Namespace == "" || o.exempt(owner.Namespace) {
			continue
		}
		if all = append(all, owner.Namespace); owner.Project.Spec.EnforceKaiScheduler {
			enforcing, projects = append(enforcing, owner.Namespace), append(projects, id)
		}
	}
	last := o.enforcement.Load()
	next := o.schedulerRule().keep(ctx, w, enforcing, last)
	if next != last {
		o.enforcement.Store(next)
		for _, id := range projects {
			o.ownerLane.Mark(id)
		}
	}
	o.hiddenDevices = o.devicesRule().keep(ctx, w, all, o.hiddenDevices)
	return errors.Join(next.err, o.hiddenDevices.err)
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

func (o *Org) schedulerRule() podRule {
	var quoted []string
	for _, name := range o.Names {
		quoted = append(quoted, strconv.Quote(name))
	}
	namesAllot := "object.spec.schedulerName in [" + strings.Join(quoted, ", ") + "]"
	return podRule{
		name:      schedulerPolicy,
		requests:  []admission.NamedRuleWithOperations{requestsTo(admission.Create, "pods")},
		condition: admission.MatchCondition{Name: "another-scheduler", Expression: "!(" + namesAllot + ")"},
		patches:   []string{`[JSONPatch{op: "add", path: "/spec/schedulerName", value: ` + quoted[0] + `}]`},
		check: admission.Validation{
			Expression: namesAllot, Message: "this namespace's project enforces its scheduler: set spec.schedulerName to " + o.Names[0],
		},
	}
}
