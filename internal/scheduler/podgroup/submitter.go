package podgroup

import (
	"allot.sh/allot/api"
	"allot.sh/allot/internal/kube/objects"
)

// SubmitterOf returns who created an object, if that is recorded. The object must not have inherited annotations.
func SubmitterOf(o *objects.Object) string {
	return o.Annotations[api.SubmitterAnnotation(o.Kind.Kind)]
}
