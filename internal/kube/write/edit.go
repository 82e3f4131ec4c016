package write

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"allot.sh/allot/workloadmap"
)

// A workload's controller may be writing its status many times a second.
var conflictBackoff = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// Edit reads an object and patches the fields in which edit's copy of it differs.
// It starts again if the object changes meanwhile.
func Edit(
	ctx context.Context, client dynamic.ResourceInterface, name string,
	edit func(*unstructured.Unstructured) (*unstructured.Unstructured, error),
) (changed bool, err error) {
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		object, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited, err := edit(object)
		if err != nil {
			return err
		}
		patch, err := workloadmap.Patch(object, edited)
		if changed = patch != nil; changed {
			// A field that this version of the kind lacks would otherwise be dropped without a word.
			_, err = client.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict})
		}
		return err
	})
	return changed && err == nil, err
}
