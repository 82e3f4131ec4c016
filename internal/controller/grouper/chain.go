package grouper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/internal/scheduler/podgroup"
)

// maxOwners is far more than any framework stacks up, so passing it means a cycle.
const maxOwners = 16

// chain is a pod's owners, nearest first, as far up as they could be read.
type chain struct {
	owners []*objects.Object
	// root is the last object that the chain leads to, read or not.
	root types.UID
	// unreadable says why the chain ends early at a kind that Allot may not read.
	unreadable string
	err        error
}

// parentOf is equal for pods with the same chain.
func parentOf(pod *corev1.Pod) types.UID {
	if len(pod.OwnerReferences) == 0 {
		return "none/" + pod.UID // not its UID alone, which is the parent of the pods that it owns
	}
	return pod.OwnerReferences[0].UID
}

func (g *Grouper) chainOf(ctx context.Context, pod *corev1.Pod) *chain {
	if len(pod.OwnerReferences) == 0 && podgroup.Native(pod) != "" {
		return g.nativeChain(ctx, pod)
	}
	c := &chain{root: pod.UID}
	for refs := pod.OwnerReferences; len(refs) > 0 && c.err == nil; {
		ref := refs[0]
		c.root = ref.UID
		owner, err := g.owner(ctx, pod.Namespace, ref)
		if apierrors.IsForbidden(err) {
			c.unreadable = fmt.Sprintf("Allot may not list the kind of the owner %s %s, so the pod is grouped as if that were not there", ref.Kind, ref.Name)
			break
		}
		if err != nil {
			c.err = passing{fmt.Errorf("cannot read the owner %s %s: %w", ref.Kind, ref.Name, err)}
			break
		}
		c.owners = append(c.owners, owner)
		if refs, c.err = ownerOf(owner); len(c.owners) > maxOwners {
			c.err = errors.New("the pod's owners form a cycle")
		}
	}
	return c
}

// ownerOf returns an owner's own owner, if it has one. Of several, it is the controller.
func ownerOf(owner *objects.Object) ([]metav1.OwnerReference, error) {
	if len(owner.OwnerReferences) <= 1 {
		return owner.OwnerReferences, nil
	}
	if controller := metav1.GetControllerOfNoCopy(owner); controller != nil {
		return []metav1.OwnerReference{*controller}, nil
	}
	return nil, fmt.Errorf("the owner %s %s has several owners, and none is its controller", owner.Kind.Kind, owner.Name)
}

func (g *Grouper) owner(ctx context.Context, namespace string, ref metav1.OwnerReference) (*objects.Object, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if kind != objects.PodKind {
		return g.store.Get(ctx, kind, namespace, ref.Name, ref.UID)
	}
	if pod := g.Cluster.Pods.Get(namespace, ref.Name); pod != nil && pod.UID == ref.UID {
		return objects.FromPod(pod), nil
	}
	return g.store.Fetch(ctx, corev1.SchemeGroupVersion.WithResource("pods"), namespace, ref.Name, ref.UID)
}

// handsOff reports whether an owner is going away, or has someone else write its groups.
func (c *chain) handsOff() bool {
	return slices.ContainsFunc(c.owners, func(o *objects.Object) bool { return podgroup.Skipped(o) || o.DeletionTimestamp != nil })
}

// passing marks an error that may clear with no change that a watch would see.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }
