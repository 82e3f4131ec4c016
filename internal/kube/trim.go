package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
)

// Pods, groups and nodes are most of Allot's memory, so only what it reads is kept.
// An informer may trim an object twice.

func trimMeta[T Object](object T) {
	object.SetManagedFields(nil)
	object.SetLabels(texts.intern(object.GetLabels()))
	object.SetAnnotations(texts.intern(object.GetAnnotations()))
}

func trimPod(pod *corev1.Pod) {
	if _, found := pod.Annotations[corev1.LastAppliedConfigAnnotation]; found { //nolint:staticcheck // or else the map may be shared
		delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	spec, status := &pod.Spec, &pod.Status
	waiting := spec.NodeName == "" // its ConfigMaps, and the features that it needs of a node, matter until it is bound
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			internEach(&c.Resources.Requests, &c.Resources.Limits)
			containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
			if waiting {
				containers[i].EnvFrom, containers[i].VolumeMounts, containers[i].RestartPolicyRules = c.EnvFrom, c.VolumeMounts, c.RestartPolicyRules
				containers[i].Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom == nil || v.ValueFrom.ConfigMapKeyRef == nil })
			}
		}
	}
	spec.Volumes = slices.Clone(slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim == nil && v.Ephemeral == nil && (!waiting || v.ConfigMap == nil && v.Projected == nil)
	}))
	spec.EphemeralContainers, spec.SecurityContext, spec.ImagePullSecrets, spec.DNSConfig, spec.HostAliases = nil, nil, nil, nil, nil

	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i, s := range statuses {
			if internEach(&s.AllocatedResources); s.Resources != nil {
				internEach(&s.Resources.Requests, &s.Resources.Limits)
			}
			statuses[i] = corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources}
			if ended := s.State.Terminated; ended != nil && status.Phase == corev1.PodSucceeded {
				statuses[i].State.Terminated = &corev1.ContainerStateTerminated{FinishedAt: ended.FinishedAt}
			}
		}
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != corev1.PodScheduled && c.Type != corev1.PodReady && c.Type != corev1.PodResizePending
	})
	status.EphemeralContainerStatuses, status.PodIPs, status.HostIPs = nil, nil, nil
}

func trimNode(node *corev1.Node) {
	node.Status = corev1.NodeStatus{Allocatable: amounts.intern(node.Status.Allocatable), Conditions: node.Status.Conditions, DeclaredFeatures: node.Status.DeclaredFeatures}
}

func trimGroup(group *v2alpha2.PodGroup) {
	sums := &group.Status.ResourcesStatus
	internEach(&sums.Requested, &sums.Allocated, &sums.AllocatedNonPreemptible)
}

func trimToName(object *metav1.PartialObjectMetadata) {
	object.Labels, object.Annotations, object.OwnerReferences = nil, nil, nil
}
