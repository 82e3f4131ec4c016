package org

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/scheduler/chart"
)

// queueLabels are the labels that Allot sets or removes on an owner's Queue.
var queueLabels = []string{api.ProjectLabel, api.ProjectIDLabel, api.DepartmentLabel, api.NodePoolLabel}

// queueOf returns the latest version of a Queue if it is the owner's, or else nil.
func (o *Org) queueOf(owner *chart.Owner, name string) *v2.Queue {
	if queue := o.Cluster.Queues.Get("", name); queue != nil {
		if id, _ := chart.OwnerOf(queue); id == owner.OwnerID {
			return queue
		}
	}
	return nil
}

func (o *Org) syncQueues(ctx context.Context, w writer, owner *chart.Owner) error {
	if overridden(owner) {
		return nil
	}
	var errs []error
	for _, q := range owner.Queues {
		switch found := o.queueOf(owner, q.Name); {
		case q.Want == nil:
		case found == nil && owner.GetDeletionTimestamp() == nil: // otherwise the garbage collector may be at work
			errs = append(errs, w.create(ctx, v2.Resource, "Queue", q.Want))
		case found != nil && !overridden(found):
			errs = append(errs, w.patch(ctx, v2.Resource, found, revise(found, q.Want)))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err // a renamed queue stays until its successor exists
	}
	for _, queue := range owner.Surplus {
		// One with children waits for them to move, which changes its status.
		if found := o.queueOf(owner, queue.Name); found != nil && len(found.Status.ChildQueues) == 0 {
			errs = append(errs, removeQueue(ctx, w, found, overridden(found)))
		}
	}
	return errors.Join(errs...)
}

// revise returns a Queue as it should be. What an entry has no words for is kept.
func revise(found, want *v2.Queue) *v2.Queue {
	next := found.DeepCopy()
	next.Spec = want.Spec
	next.Spec.DisplayName, next.Spec.ConsolidationMinRuntime = found.Spec.DisplayName, found.Spec.ConsolidationMinRuntime
	for _, key := range queueLabels {
		setLabel(&next.ObjectMeta, key, want.Labels[key])
	}
	// The owner has another UID after a restore from backup.
	next.OwnerReferences[slices.IndexFunc(next.OwnerReferences, chart.IsOwner)].UID = want.OwnerReferences[0].UID
	return next
}

// setLabel removes the label if the value is empty.
func setLabel(object *metav1.ObjectMeta, key, value string) {
	if delete(object.Labels, key); value != "" {
		metav1.SetMetaDataLabel(object, key, value)
	}
}

// removeQueues ends all of an owner's queues. One that others are to stay below is kept.
func (o *Org) removeQueues(ctx context.Context, w writer, owner *chart.Owner) error {
	var errs []error
	all := o.Cluster.Queues.List()
	for _, queue := range all {
		if id, _ := chart.OwnerOf(queue); id != owner.OwnerID {
			continue
		}
		staysBelow := func(child *v2.Queue) bool {
			_, owned := chart.OwnerOf(child) // if so it is about to move or go, unless the deletion is forced
			return child.Spec.ParentQueue == queue.Name && (!owned || forced(owner) || overridden(child))
		}
		keep := overridden(owner, queue) || slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
		errs = append(errs, removeQueue(ctx, w, queue, keep || slices.ContainsFunc(all, staysBelow)))
	}
	return errors.Join(errs...)
}

// removeQueue deletes an owner's Queue, or keeps it as a hand-made one.
func removeQueue(ctx context.Context, w writer, found *v2.Queue, keep bool) error {
	switch {
	case keep:
		next := found.DeepCopy()
		next.OwnerReferences = slices.DeleteFunc(next.OwnerReferences, chart.IsOwner)
		return w.patch(ctx, v2.Resource, found, next)
	case len(found.Status.ChildQueues) > 0:
		return write.ErrBehind // the API server refuses until the status has caught up
	}
	return w.remove(ctx, v2.Resource, found)
}
