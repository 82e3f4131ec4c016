package org

import (
	"context"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/scheduler/chart"
)

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

// syncNamespace creates or labels a project's namespace, and lets go of any that it had before.
func (o *Org) syncNamespace(ctx context.Context, w writer, owner *chart.Owner, latest metav1.Object) error {
	if err := o.leaveNamespaces(ctx, w, owner, latest, owner.Namespace); err != nil || owner.Namespace == "" || overridden(owner) {
		return err
	}
	found, next := o.Cluster.Namespaces.Get("", owner.Namespace), &corev1.Namespace{}
	if next.Name = owner.Namespace; found != nil {
		next = found.DeepCopy()
	}
	setLabel(&next.ObjectMeta, api.NamespaceProjectLabel, owner.Name)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, api.EnforceSchedulerAnnotation, strconv.FormatBool(owner.Project.Spec.EnforceKaiScheduler))
	switch {
	case found != nil && !overridden(found):
		return w.patch(ctx, namespaces, found, next)
	case found == nil && owner.Project.Spec.Namespace == "" && owner.GetDeletionTimestamp() == nil:
		return w.create(ctx, namespaces, "Namespace", next)
	}
	return nil
}

// leaveNamespaces takes a project's marks off the namespaces that it has had,
// except one. None is ever deleted: that would take its volumes and secrets with it.
func (o *Org) leaveNamespaces(ctx context.Context, w writer, owner *chart.Owner, latest metav1.Object, except string) error {
	project, _ := latest.(*resources.Project)
	if project == nil || overridden(owner) {
		return nil
	}
	var errs []error
	for _, name := range slices.Compact([]string{project.Status.Namespace, owner.Namespace}) {
		found := o.Cluster.Namespaces.Get("", name)
		if name == except || found == nil || found.Labels[api.NamespaceProjectLabel] != owner.Name || overridden(found) {
			continue
		}
		next := found.DeepCopy()
		delete(next.Labels, api.NamespaceProjectLabel)
		delete(next.Annotations, api.EnforceSchedulerAnnotation)
		next.OwnerReferences = slices.DeleteFunc(next.OwnerReferences, chart.IsOwner)
		errs = append(errs, w.patch(ctx, namespaces, found, next))
	}
	return errors.Join(errs...)
}
