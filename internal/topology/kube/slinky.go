package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/topology"
)

const slurmNameLabel = "slurm.node.name"

// Slinky is one Slurm cluster that runs on Kubernetes.
type Slinky struct {
	Namespace, ConfigMap string
	// Selector finds its slurmd pods.
	Selector string
}

// SlurmHosts puts each ready slurmd pod, under its name in Slurm, in the place of its node.
func (c *Cluster) SlurmHosts(ctx context.Context, s Slinky, m *topology.Model) (*topology.Model, error) {
	pods, err := c.kube.CoreV1().Pods(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: s.Selector})
	if err != nil {
		return nil, fmt.Errorf("cannot list the slurmd pods: %w", err)
	}
	nodes := map[string]topology.Host{}
	for _, h := range m.Hosts {
		nodes[h.Name] = h
	}
	var hosts []topology.Host
	taken := map[string]bool{"": true}
	for i := range pods.Items {
		pod := &pods.Items[i]
		h, known := nodes[pod.Spec.NodeName]
		if h.Name = slurmName(pod); known && !taken[h.Name] {
			hosts, taken[h.Name] = append(hosts, h), true
		}
	}
	if hosts == nil {
		return nil, fmt.Errorf("no ready pod in %s matches %s on a selected node", s.Namespace, s.Selector)
	}
	return m.WithHosts(hosts), nil
}

// slurmName is "" unless the pod is ready.
func slurmName(pod *corev1.Pod) string {
	if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}) {
		return ""
	}
	return cmp.Or(pod.Labels[slurmNameLabel], pod.Spec.Hostname, pod.Name)
}

func (s Slinky) object(key, text string) *unstructured.Unstructured {
	return newObject("v1", "ConfigMap", s.Namespace, s.ConfigMap, fields{"data": fields{key: text}})
}

// Manifest returns the ConfigMap with one of Slurm's files in it.
func (s Slinky) Manifest(key, text string) (string, error) {
	return manifests([]*unstructured.Unstructured{s.object(key, text)})
}

// PlanConfigMap creates the ConfigMap, or changes that one key of it.
func (c *Cluster) PlanConfigMap(ctx context.Context, s Slinky, key, text string) ([]Change, error) {
	title := "configmap/" + s.ConfigMap
	client := c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(s.Namespace)
	found, err := client.Get(ctx, s.ConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return []Change{{title, lineDifference(nil, lines(text)), func(ctx context.Context) error {
			_, err := client.Create(ctx, s.object(key, text), metav1.CreateOptions{})
			return err
		}}}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s in %s: %w", title, s.Namespace, err)
	}
	before, _, _ := unstructured.NestedString(found.Object, "data", key)
	if before == text {
		return nil, nil
	}
	return []Change{{title, lineDifference(lines(before), lines(text)), func(ctx context.Context) error {
		patch, err := json.Marshal(fields{"data": fields{key: text}})
		if err == nil {
			_, err = client.Patch(ctx, s.ConfigMap, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	}}}, nil
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}
