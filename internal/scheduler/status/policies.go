package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/scheduler/chart"
	"allot.sh/allot/internal/scheduler/translate"
)

// allPolicies is the policy lane's only key: one's limits bear on the defaults of all below it.
const allPolicies = "policies"

// watchPolicies marks policies and budgets whenever what they cover may have changed.
func (r *Reporter) watchPolicies() {
	c := r.Cluster
	markPolicies := func() { r.policyLane.Mark(allPolicies) }
	markBudgets := func() { r.budgetLane.MarkAfter(allBudgets, r.policyLane.Delay) }
	markBoth := func() { markPolicies(); markBudgets() }
	chart.OnEdit(c.Follower, c.Queues, markBoth)
	chart.OnEdit(c.Follower, c.Projects, markBoth)
	chart.OnEdit(c.Follower, c.Departments, markBoth)
	chart.OnEdit(c.Follower, c.Budgets, markBudgets)
	c.Policies.OnChange(c, func(_, _ *allot.QueuePolicy) { markPolicies() })
	c.Classes.OnChange(c, func(_, _ *schedulingv1.PriorityClass) { markPolicies() })
}

func (r *Reporter) syncPolicies(ctx context.Context, _ string) error {
	policies := r.Cluster.Policies.List()
	if len(policies) == 0 {
		return nil
	}
	wanted := r.policyStatuses(policies)
	var errs []error
	for _, policy := range policies {
		patch, err := write.StatusDiff(policy.Status, wanted[policy.Name])
		if patch != nil {
			if err = r.policyLane.Pace.Wait(ctx); err == nil {
				_, err = r.Cluster.PolicyClient().Patch(ctx, policy.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			}
		}
		if write.IgnoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("policy %s: %w", policy.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (r *Reporter) policyStatuses(policies []*allot.QueuePolicy) map[string]allot.QueuePolicyStatus {
	queues, parents, classes := r.Cluster.Queues.List(), map[string]string{}, translate.Classes{}
	for _, queue := range queues {
		parents[queue.Name] = queue.Spec.ParentQueue
	}
	for _, class := range r.Cluster.Classes.List() {
		classes[class.Name] = class
	}
	holdings := chart.HoldingsIn(queues)
	beyond := translate.DefaultsBeyondLimits(holdings.Policies(policies, classes), parents)
	isMissing := func(queue string) bool { return r.Cluster.Queues.Get("", queue) == nil }

	statuses := map[string]allot.QueuePolicyStatus{}
	for _, policy := range policies {
		covered := slices.DeleteFunc(slices.Clone(holdings.Covered(policy.Name, policy.Spec.Scope)), isMissing)
		c := metav1.Condition{Type: allot.ConditionValid, Status: metav1.ConditionFalse, ObservedGeneration: policy.Generation}
		_, problem := translate.Policy(policy, classes)
		switch unknown := classes.Unknown(policy); {
		case len(covered) == 0:
			c.Reason, c.Message = r.whyNoQueue("QueuePolicy", policy.Name, policy.Spec.Scope)
		case problem != "":
			c.Reason, c.Message = allot.ReasonInvalidSpec, "A field has no effect: "+problem
		case unknown != "":
			c.Reason, c.Message = allot.ReasonClassDoesNotExist, unknown
		case beyond[policy.Name] != "":
			c.Reason, c.Message = allot.ReasonDefaultBeyondLimit, beyond[policy.Name]
		default:
			c.Status, c.Reason = metav1.ConditionTrue, allot.ReasonApplied
		}
		status := allot.QueuePolicyStatus{Queues: covered, Conditions: slices.Clone(policy.Status.Conditions)}
		meta.SetStatusCondition(&status.Conditions, c)
		statuses[policy.Name] = status
	}
	return statuses
}

// whyNoQueue is for a Budget or QueuePolicy that covers nothing.
func (r *Reporter) whyNoQueue(kind, name string, scope allot.Scope) (reason, message string) {
	noEffect := "The " + kind + " has no effect: "
	owner, named := chart.OwnerIn(scope)
	if !named {
		return allot.ReasonQueueDoesNotExist, noEffect + "there is no Queue called " + name
	}
	if r.Cluster.Projects.Get("", scope.Project) == nil && r.Cluster.Departments.Get("", scope.Department) == nil {
		return allot.ReasonOwnerDoesNotExist, noEffect + fmt.Sprintf("there is no %s called %s", owner.Kind, owner.Name)
	}
	return allot.ReasonQueueDoesNotExist, noEffect + fmt.Sprintf("%s %s has no queue", strings.ToLower(owner.Kind), owner.Name)
}
