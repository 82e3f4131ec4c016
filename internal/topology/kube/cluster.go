package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/topology"
)

const (
	// manager marks the objects that discovery made, which are the only ones that it replaces or deletes.
	manager        = "allot-topology"
	managedByLabel = "app.kubernetes.io/managed-by"

	parallelWrites  = 8
	writesPerSecond = 200
	// requestTimeout bounds each request but a watch.
	requestTimeout = time.Minute
)

// Cluster is the nodes that discovery is concerned with, and the API server that has them.
type Cluster struct {
	kube     kubernetes.Interface
	dynamic  dynamic.Interface
	watcher  rest.Interface
	selector string
}

// Connect prepares the clients. The selector may be empty.
func Connect(config *rest.Config, selector string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.UserAgent = writesPerSecond, writesPerSecond, manager
	config.WarningHandler, config.ContentType = rest.NoWarnings{}, runtime.ContentTypeProtobuf
	patient, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{watcher: patient.CoreV1().RESTClient(), selector: selector}
	config.Timeout = requestTimeout
	if c.kube, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	c.dynamic, err = dynamic.NewForConfig(config)
	return c, err
}

// Nodes returns the name, the labels and the provider ID of each selected node.
func (c *Cluster) Nodes(ctx context.Context) (nodes []corev1.Node, err error) {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return c.kube.CoreV1().Nodes().List(ctx, o)
	})
	if err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: c.selector}, func(object runtime.Object) error {
		nodes = append(nodes, *trimNode(object.(*corev1.Node)))
		return nil
	}); err != nil {
		return nil, fmt.Errorf("cannot list the nodes: %w", err)
	}
	return nodes, nil
}

func trimNode(node *corev1.Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{ProviderID: node.Spec.ProviderID},
	}
}

// Change is one write that has yet to be made.
type Change struct {
	// Object is such as "node/gpu-1". Each of the Lines starts with "+ " or "- ".
	Object string
	Lines  []string
	write  func(context.Context) error
}

// Show prints what the changes would do.
func Show(out io.Writer, changes []Change) error {
	var text strings.Builder
	for _, change := range changes {
		text.WriteString(change.Object + "\n")
		for _, line := range change.Lines {
			text.WriteString("  " + topology.Printable(line) + "\n")
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// Apply makes the changes. One that fails does not stop the rest.
func Apply(ctx context.Context, changes []Change) error {
	results := make([]error, len(changes))
	var writers errgroup.Group
	writers.SetLimit(parallelWrites)
	for i, change := range changes {
		writers.Go(func() error {
			results[i] = change.write(ctx)
			return nil
		})
	}
	_ = writers.Wait() // the failures are in results
	var failures []error
	for i, err := range results {
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", changes[i].Object, err))
		}
	}
	if failures == nil {
		return nil
	}
	return fmt.Errorf("%d of %d changes failed, such as %w", len(failures), len(changes), failures[0])
}

// fields is part of a custom resource.
type fields = map[string]any

func newObject(apiVersion, kind, namespace, name string, content fields) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: content}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetLabels(map[string]string{managedByLabel: manager})
	return object
}

func manifests(objects []*unstructured.Unstructured) (string, error) {
	documents := make([]string, len(objects))
	var failure error
	for i, object := range objects {
		text, err := yaml.Marshal(object.Object)
		documents[i], failure = string(text), errors.Join(failure, err)
	}
	return strings.Join(documents, "---\n"), failure
}

// lineDifference returns the lines that only one of two lists has. If all that
// differs is their order, it returns both lists whole.
func lineDifference(before, after []string) (lines []string) {
	count := map[string]int{}
	for _, line := range before {
		count[line]--
	}
	for _, line := range after {
		count[line]++
	}
	reordered := true
	for _, n := range count {
		reordered = reordered && n == 0
	}
	for _, line := range before {
		if count[line] < 0 || reordered {
			lines = append(lines, "- "+line)
		}
	}
	for _, line := range after {
		if count[line] > 0 || reordered {
			lines = append(lines, "+ "+line)
		}
	}
	return lines
}
