package install

import (
	"context"
	"embed"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"
)

// `make generate` writes these from the types in api/.
//
//go:embed crds/*.yaml
var crdFiles embed.FS

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// crd is a CustomResourceDefinition as this build of Allot wants it.
type crd struct {
	*unstructured.Unstructured
}

func loadCRDs() ([]crd, error) {
	files, err := crdFiles.ReadDir("crds")
	if err != nil {
		return nil, err
	}
	var crds []crd
	for _, file := range files {
		text, err := crdFiles.ReadFile("crds/" + file.Name())
		if err != nil {
			return nil, err
		}
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(text, object); err != nil {
			return nil, fmt.Errorf("read the built-in %s: %w", file.Name(), err)
		}
		object.SetLabels(map[string]string{managedByLabel: managedByAllot})
		crds = append(crds, crd{object})
	}
	return crds, nil
}

func (c crd) install(ctx context.Context, client dynamic.Interface) error {
	crds := client.Resource(crdResource)
	lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	err := retry.OnError(retry.DefaultBackoff, lostRace, func() error { return c.write(ctx, crds) })
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true,
			func(ctx context.Context) (bool, error) { return c.served(ctx, client) })
	}
	if err != nil {
		return fmt.Errorf("install the CRD %s: %w", c.GetName(), err)
	}
	return nil
}

// write creates the CRD, or updates it if it is Allot's and differs.
func (c crd) write(ctx context.Context, crds dynamic.ResourceInterface) error {
	found, err := crds.Get(ctx, c.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = crds.Create(ctx, c.Unstructured, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	// The server adds defaults to the rest of the spec.
	if found.GetLabels()[managedByLabel] != managedByAllot || c.same(found, "names") && c.same(found, "versions") {
		return nil
	}
	found.Object["spec"] = c.Object["spec"]
	_, err = crds.Update(ctx, found, metav1.UpdateOptions{})
	return err
}

func (c crd) same(other *unstructured.Unstructured, specField string) bool {
	ours, _, _ := unstructured.NestedFieldNoCopy(c.Object, "spec", specField)
	theirs, _, _ := unstructured.NestedFieldNoCopy(other.Object, "spec", specField)
	return equality.Semantic.DeepEqual(ours, theirs)
}

// served reports whether the API server answers for the CRD's objects. It
// fails if someone else's CRD of that name lacks the version that Allot uses.
func (c crd) served(ctx context.Context, client dynamic.Interface) (bool, error) {
	object, err := client.Resource(crdResource).Get(ctx, c.GetName(), metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	want, err := outlineOf(c.Unstructured)
	if err != nil {
		return false, err
	}
	found, err := outlineOf(object)
	if err != nil {
		return false, err
	}
	version := want.Spec.Versions[0]
	if !slices.Contains(found.Spec.Versions, version) {
		return false, fmt.Errorf("it does not serve version %s, and Allot did not create it: upgrade or delete it", version.Name)
	}
	resource := schema.GroupVersionResource{Group: want.Spec.Group, Version: version.Name, Resource: want.Spec.Names.Plural}
	_, err = client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// outline is the part of a CRD that says where its objects are served.
type outline struct {
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Plural string `json:"plural"`
		} `json:"names"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
}

func outlineOf(object *unstructured.Unstructured) (outline, error) {
	var o outline
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &o)
	return o, err
}
