package org

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/scheduler/chart"
)

// maxNames is how many names a message lists.
const maxNames = 10

func (o *Org) reportDepartment(ctx context.Context, w writer, owner *chart.Owner, found *resources.Department, out outcome) error {
	terms, _ := o.judgeTerms(owner)
	conditions := append([]resources.Condition{queuesReady(owner, out.queues)}, terms...)
	if out.blocked != nil {
		conditions = append(conditions, *out.blocked)
	}
	next := *found
	next.Status.Conditions = write.Stamp(conditions, found.Status.Conditions, conditionParts)
	return w.patch(ctx, resources.Departments, found, &next, "status")
}

func (o *Org) reportProject(ctx context.Context, w writer, owner *chart.Owner, found *resources.Project, out outcome) error {
	conditions := []resources.Condition{o.namespaceReady(owner, out.namespace), queuesReady(owner, out.queues)}
	if found.Spec.EnforceKaiScheduler && owner.Namespace != "" {
		enforced, known := o.schedulerEnforced(owner.Namespace)
		if !known {
			return nil // writing the policies marks it again
		}
		conditions = append(conditions, enforced)
	}
	var amiss []string
	for _, c := range conditions {
		if c.Status != corev1.ConditionTrue {
			amiss = append(amiss, c.Message)
		}
	}
	terms, usable := o.judgeTerms(owner)
	ready := len(amiss) == 0 && usable && out.blocked == nil
	for _, c := range terms {
		conditions, amiss = append(conditions, c), append(amiss, c.Message)
	}
	if out.blocked != nil {
		conditions, amiss = append(conditions, *out.blocked), append(amiss, out.blocked.Message)
	}

	next := *found
	next.Status = resources.ProjectStatus{
		Phase: resources.Ready, Message: strings.Join(amiss, "; "), Namespace: owner.Namespace,
		Conditions: write.Stamp(conditions, found.Status.Conditions, conditionParts),
	}
	if !ready {
		next.Status.Phase = resources.NotReady
	}
	sums := &next.Status.QuotaStatus
	for _, q := range owner.Queues {
		if queue := o.queueOf(owner, q.Name); queue != nil {
			next.Status.NodePoolsQuotaStatuses = append(next.Status.NodePoolsQuotaStatuses,
				resources.PoolQuotaStatus{NodePoolName: q.Pool, QueueStatus: queue.Status})
			add(&sums.Requested, queue.Status.Requested)
			add(&sums.Allocated, queue.Status.Allocated)
			add(&sums.AllocatedNonPreemptible, queue.Status.AllocatedNonPreemptible)
		}
	}
	return w.patch(ctx, resources.Projects, found, &next, "status")
}

func add(sum *corev1.ResourceList, more corev1.ResourceList) {
	for name, amount := range more {
		if *sum == nil {
			*sum = corev1.ResourceList{}
		}
		total := (*sum)[name]
		total.Add(amount)
		(*sum)[name] = total
	}
}

func queuesReady(owner *chart.Owner, failed error) resources.Condition {
	const ready = resources.ConditionQueuesReady
	switch {
	case len(owner.Faults) > 0:
		return fails(ready, "InvalidSpec", strings.Join(owner.Faults, "; "))
	case failed != nil:
		return fails(ready, "WriteFailed", failed.Error())
	case overridden(owner):
		return holds(ready, "ManualOverride", "its queues are left alone because of the label "+api.ManualOverrideLabel)
	}
	var queues []string
	for _, q := range owner.Queues {
		queues = append(queues, q.Name)
	}
	if len(queues) == 0 {
		return holds(ready, "NoQueues", "it has no queues")
	}
	return holds(ready, "Ready", "its queues are "+some(queues))
}

func (o *Org) namespaceReady(owner *chart.Owner, failed error) resources.Condition {
	const ready = resources.ConditionNamespaceReady
	switch found := o.Cluster.Namespaces.Get("", owner.Namespace); {
	case owner.NamespaceFault != "":
		return fails(ready, "InvalidSpec", owner.NamespaceFault)
	case failed != nil:
		return fails(ready, "WriteFailed", failed.Error())
	case found == nil && (owner.Project.Spec.Namespace != "" || overridden(owner) || owner.GetDeletionTimestamp() != nil):
		return fails(ready, "NotFound", fmt.Sprintf("namespace %q does not exist", owner.Namespace))
	case found != nil && found.DeletionTimestamp != nil:
		return fails(ready, "Terminating", fmt.Sprintf("namespace %q is being deleted", owner.Namespace))
	}
	return holds(ready, "Ready", "")
}

func holds(conditionType, reason, message string) resources.Condition {
	return resources.Condition{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, Message: message}
}

func fails(conditionType, reason, message string) resources.Condition {
	return resources.Condition{Type: conditionType, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

func conditionParts(c *resources.Condition) (write.State, *metav1.Time) {
	return write.State{Type: c.Type, Status: c.Status}, &c.LastTransitionTime
}

// some lists the first few names.
func some(names []string) string {
	if len(names) > maxNames {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), len(names)-maxNames)
	}
	return strings.Join(names, ", ")
}
