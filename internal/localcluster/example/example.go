// Package example holds the teams and jobs that `allot up` starts with.
package example

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// Nodes is the size of the cluster that the example is written for.
const Nodes = 8

var (
	//go:embed teams.yaml
	teams string
	//go:embed jobs.yaml
	jobs string
)

// Create adds the example to a cluster that serves Allot's CRDs.
func Create(ctx context.Context, config *rest.Config) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	// In parallel, because the API server delays each object of a new CRD.
	group, ctx := errgroup.WithContext(ctx)
	for _, file := range []string{teams, jobs} {
		for manifest := range strings.SplitSeq(file, "\n---\n") {
			group.Go(func() error { return create(ctx, client, manifest) })
		}
	}
	return group.Wait()
}

func create(ctx context.Context, client dynamic.Interface, manifest string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return fmt.Errorf("read an example manifest: %w", err)
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	options := metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}
	if _, err := client.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, object, options); err != nil {
		return fmt.Errorf("create the example %s %q: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}
