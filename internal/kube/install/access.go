package install

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"
)

// Reservation names the service account and the priority class of the pods that reserve shared GPUs.
const Reservation = "allot-gpu-reservation"

// digestAnnotation tells which text an object was made from, whatever defaults the server has added.
const digestAnnotation = "allot.sh/digest"

//go:embed access.yaml
var accessYAML string

// accessRule is an admission policy or a piece of RBAC, as this build of Allot wants it.
type accessRule struct {
	*unstructured.Unstructured
}

func installAccess(ctx context.Context, client dynamic.Interface, namespace string) error {
	var rules []accessRule
	for text := range strings.SplitSeq(strings.ReplaceAll(accessYAML, "$NAMESPACE", namespace), "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(text), object); err != nil {
			return fmt.Errorf("read the built-in access.yaml: %w", err)
		}
		object.SetLabels(map[string]string{managedByLabel: managedByAllot})
		object.SetAnnotations(map[string]string{digestAnnotation: fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))})
		rules = append(rules, accessRule{object})
	}
	return installAll(ctx, client, rules)
}

func (a accessRule) install(ctx context.Context, client dynamic.Interface) error {
	resource, _ := meta.UnsafeGuessKindToResource(a.GroupVersionKind())
	objects := client.Resource(resource).Namespace(a.GetNamespace())
	lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	if err := retry.OnError(retry.DefaultBackoff, lostRace, func() error { return a.write(ctx, objects) }); err != nil {
		return fmt.Errorf("install the %s %q: %w", a.GetKind(), a.GetName(), err)
	}
	return nil
}

// write creates the object, or updates it if another build of Allot made it.
// Fields that Allot does not set, such as pull secrets, are kept.
func (a accessRule) write(ctx context.Context, objects dynamic.ResourceInterface) error {
	found, err := objects.Get(ctx, a.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = objects.Create(ctx, a.Unstructured, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	digest := a.GetAnnotations()[digestAnnotation]
	if found.GetLabels()[managedByLabel] != managedByAllot || found.GetAnnotations()[digestAnnotation] == digest {
		return nil
	}
	for field, value := range a.Object {
		if field != "metadata" {
			found.Object[field] = value
		}
	}
	if err = unstructured.SetNestedField(found.Object, digest, "metadata", "annotations", digestAnnotation); err == nil {
		_, err = objects.Update(ctx, found, metav1.UpdateOptions{})
	}
	return err
}
