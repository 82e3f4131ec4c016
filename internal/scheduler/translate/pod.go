package translate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

// Membership is what the pod itself cannot say about where it belongs.
type Membership struct {
	// Group is the name of its PodGroup; empty for another scheduler's pod.
	Group string
	// Lone says that the group was made for this pod, which has no owner.
	Lone            bool
	NamespaceLabels map[string]string
}

// Requests returns the pod's size as the kubelet computes it: containers and
// sidecars, or the peak of an init container, or the pod's own figures; plus overhead.
// The list may be the pod's own, and must not be changed.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	if plain(pod) { // most are, and the general case makes a dozen maps
		return pod.Spec.Containers[0].Resources.Requests
	}
	if isSlowToSize(pod) {
		flat := corev1.Pod{Spec: pod.Spec, Status: pod.Status}
		flat.Spec.Containers, flat.Spec.InitContainers = slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), nil
		pod = &flat // as if all ran at once, which is never less
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true,
	})
}

// plain reports whether the pod's size is just what its one container asks for.
func plain(pod *corev1.Pod) bool {
	spec, status := &pod.Spec, &pod.Status
	if len(spec.Containers) != 1 || len(spec.InitContainers) > 0 || spec.Overhead != nil || spec.Resources != nil || resourcehelper.IsPodResizeInfeasible(pod) {
		return false
	}
	agrees := func(allocated corev1.ResourceList, actual *corev1.ResourceRequirements) bool {
		asked := spec.Containers[0].Resources.Requests
		return (allocated == nil || maps.Equal(allocated, asked)) && (actual == nil || maps.Equal(actual.Requests, asked))
	}
	return agrees(status.AllocatedResources, status.Resources) &&
		!slices.ContainsFunc(status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return !agrees(s.AllocatedResources, s.Resources) })
}

// Pod translates a pod that has not failed.
func Pod(pod *corev1.Pod, m Membership) model.Pod {
	p := model.Pod{
		PodInfo: model.PodInfo{
			ID: model.PodID(pod.UID), Namespace: pod.Namespace, Name: pod.Name, Created: pod.CreationTimestamp.Time,
			Labels: pod.Labels, NamespaceLabels: m.NamespaceLabels, Phase: phase(pod), Node: pod.Spec.NodeName,
		},
		Needs: model.Needs{Ports: ports(&pod.Spec), Pods: podRules(pod, m.Group != "")},
	}
	var problem string
	p.Needs.Size, problem = size(Requests(pod))
	if pod.DeletionTimestamp != nil {
		p.Deadline = pod.DeletionTimestamp.Time
	}
	problem = cmp.Or(problem, describeGPUs(pod, &p))
	if m.Group == "" {
		bound(pod, &p.Needs)
		p.Needs.Nodes = model.NodeRules{}
		return p
	}

	p.Group, p.Subgroup = GroupID(pod.Namespace, m.Group), SubgroupOf(pod)
	p.Needs.Nodes, p.Nominated = nodeRules(&pod.Spec), pod.Status.NominatedNodeName
	confine(&p)
	addSpread(pod, &p.Needs)
	p.Problem = Clip(cmp.Or(bound(pod, &p.Needs), problem, addEnforcement(pod, &p.Needs)), MaxProblem)
	p.Leader, p.Rank = leads(pod.Labels), rank(pod.Labels)
	if p.Index, problem = index(pod.Labels); p.Problem == "" {
		p.Problem = problem
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.Owner = string(owner.UID)
	} else if !m.Lone {
		p.Owner = string(p.Group) // whoever wrote the PodGroup
	}
	if seconds := pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
		p.Grace = time.Duration(min(*seconds, 24*3600)) * time.Second
	}
	if c := Condition(pod, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionTrue {
		p.Bound = c.LastTransitionTime.Time
	}
	return p
}

// Condition returns the pod's condition of a type, or nil.
func Condition(pod *corev1.Pod, of corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == of {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func phase(pod *corev1.Pod) model.Phase {
	switch ready := Condition(pod, corev1.PodReady); {
	case pod.Status.Phase == corev1.PodSucceeded:
		return model.Succeeded
	case len(pod.Spec.SchedulingGates) > 0:
		return model.Gated
	case pod.Status.Phase == corev1.PodPending || pod.Status.Phase == "":
		return model.Pending
	case ready != nil && ready.Status == corev1.ConditionTrue:
		return model.Running
	}
	return model.Unready
}

// IsBackground reports whether a pod asks to make way for any other work. The pod may be nil.
func IsBackground(pod *corev1.Pod) bool {
	return pod != nil && pod.Labels[api.BackgroundLabel] == "true"
}

// leads recognises the pods that Kubeflow and Ray jobs cannot do without.
func leads(labels map[string]string) bool {
	role := labels["training.kubeflow.org/job-role"]
	return role == "master" || role == "launcher" || labels["ray.io/node-type"] == "head"
}

// rank puts a pod with any task priority before those with none.
func rank(labels map[string]string) int {
	if text, ok := labels[api.TaskPriorityLabel]; ok {
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return int(n) + 1<<32
		}
	}
	return 0
}

// indexLabels are those with which controllers number their pods.
var indexLabels = [...]string{
	"leaderworkerset.sigs.k8s.io/worker-index", "training.kubeflow.org/replica-index",
	"batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index", "ray.io/worker-group-replica-index",
}

func index(labels map[string]string) (int, string) {
	for _, key := range indexLabels {
		if text, ok := labels[key]; ok {
			n, err := strconv.ParseUint(text, 10, 31)
			if err != nil {
				return 0, fmt.Sprintf("its label %s is %q, not an index from 0 up", key, text)
			}
			return int(n), ""
		}
	}
	return 0, ""
}

// ports lists the host ports of the containers that run for the pod's whole life.
func ports(spec *corev1.PodSpec) (ports []model.Port) {
	add := func(c *corev1.Container) {
		for _, p := range c.Ports {
			if p.HostPort == 0 {
				continue
			}
			port := model.Port{IP: p.HostIP, Protocol: string(cmp.Or(p.Protocol, corev1.ProtocolTCP)), Number: p.HostPort}
			if port.IP == "0.0.0.0" {
				port.IP = ""
			}
			ports = append(ports, port)
		}
	}
	for i, c := range spec.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}
