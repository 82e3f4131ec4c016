package org

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/scheduler/chart"
)

// ownerKinds uses the finalizers of KAI's resource manager, so that either can finish what the other began.
var ownerKinds = map[string]struct {
	resource  schema.GroupVersionResource
	finalizer string
}{
	chart.Project:    {resources.Projects, "kai.resources.finalizers.project"},
	chart.Department: {resources.Departments, "kai.resources.finalizers.department"},
}

// syncOwner gives a project or department its finalizer, then its queues, then
// its namespace, so that work never comes before what pays for it.
func (o *Org) syncOwner(ctx context.Context, w writer, id chart.OwnerID) error {
	owner, kind := o.latest.Load().Owners[id], ownerKinds[id.Kind]
	found := o.find(id)
	if owner == nil || found == nil || !chart.SameButStatus(found, owner) {
		return nil // the next chart marks it again
	}
	var out outcome
	switch held := slices.Contains(found.GetFinalizers(), kind.finalizer); {
	case found.GetDeletionTimestamp() == nil && !held:
		return w.setFinalizer(ctx, kind.resource, found, kind.finalizer, true)
	case !held:
		return nil
	case found.GetDeletionTimestamp() != nil:
		if out.blocked = o.deletionBlocked(owner); out.blocked == nil {
			if err := errors.Join(o.removeQueues(ctx, w, owner), o.leaveNamespaces(ctx, w, owner, found, "")); err != nil {
				return err
			}
			return w.setFinalizer(ctx, kind.resource, found, kind.finalizer, false)
		}
	}
	if out.queues = o.syncQueues(ctx, w, owner); write.Behind(out.queues) {
		return out.queues
	}
	if out.namespace = o.syncNamespace(ctx, w, owner, found); write.Behind(out.namespace) {
		return out.namespace
	}
	var err error
	switch found := found.(type) {
	case *resources.Project:
		err = o.reportProject(ctx, w, owner, found, out)
	case *resources.Department:
		err = o.reportDepartment(ctx, w, owner, found, out)
	}
	if failed := errors.Join(out.queues, out.namespace); failed != nil {
		return failed
	}
	return err
}

// outcome is how the writes for an owner went.
type outcome struct {
	queues, namespace error
	blocked           *resources.Condition // what its deletion waits for
}

// find returns an owner with its latest status, or nil.
func (o *Org) find(id chart.OwnerID) metav1.Object {
	if p := o.Cluster.Projects.Get("", id.Name); p != nil && id.Kind == chart.Project {
		return p
	}
	if d := o.Cluster.Departments.Get("", id.Name); d != nil && id.Kind == chart.Department {
		return d
	}
	return nil
}

// deletionBlocked says what an owner's deletion waits for, or returns nil.
func (o *Org) deletionBlocked(owner *chart.Owner) *resources.Condition {
	if forced(owner) {
		return nil
	}
	children := map[string][]string{}
	for _, child := range owner.Children {
		children[child.Kind] = append(children[child.Kind], child.Name)
	}
	switch projects, departments := children[chart.Project], children[chart.Department]; {
	case len(projects) > 0:
		return new(holds(resources.ConditionDepartmentDeletionBlocked, "ProjectsStillAssigned", "its deletion waits for the projects in it: "+some(projects)))
	case len(departments) > 0:
		return new(holds(resources.ConditionDepartmentDeletionBlocked, "ChildDepartmentsStillAssigned", "its deletion waits for the departments in it: "+some(departments)))
	case owner.Project == nil || owner.Project.Spec.DeletionType != resources.Blocking:
		return nil
	}
	for _, q := range owner.Queues {
		if queue := o.queueOf(owner, q.Name); queue != nil && len(queue.Status.Requested) > 0 {
			return new(holds(resources.ConditionProjectDeletionBlocked, "WorkRemains", fmt.Sprintf("its deletion waits for the work in queue %q", q.Name)))
		}
	}
	return nil
}

func forced(owner *chart.Owner) bool {
	return owner.GetAnnotations()[api.ForceDeleteAnnotation] == "true"
}

// overridden reports whether an administrator has taken any of the objects in hand.
func overridden(objects ...metav1.Object) bool {
	return slices.ContainsFunc(objects, func(object metav1.Object) bool { return object.GetLabels()[api.ManualOverrideLabel] == "true" })
}
