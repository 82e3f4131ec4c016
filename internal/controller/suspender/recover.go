package suspender

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/workloadmap"
)

const firstRetry, lastRetry = time.Second, time.Minute

// Run resumes the workloads that a crash or a failed write has left suspended,
// until the context ends.
func (s *Suspender) Run(ctx context.Context) error {
	lister, err := metadata.NewForConfig(s.cluster.Config)
	if err != nil {
		return err
	}
	for delay := firstRetry; ctx.Err() == nil; {
		var retry <-chan time.Time
		if err := s.resumeAll(ctx, lister); err == nil {
			delay = firstRetry
		} else if ctx.Err() == nil {
			s.cluster.Log.Warn("cannot resume evicted workloads; retrying", "error", err)
			retry, delay = time.After(delay), min(2*delay, lastRetry)
		}
		select {
		case <-ctx.Done():
		case <-s.owed:
		case <-retry:
		}
	}
	return nil
}

func (s *Suspender) resumeAll(ctx context.Context, lister metadata.Interface) (err error) {
	catalog := s.groups.Catalog(ctx)
	if catalog == nil {
		return ctx.Err()
	}
	for _, m := range catalog.Maps() {
		if m.CanSuspend() {
			err = errors.Join(err, s.resumeKind(ctx, lister, m))
		}
	}
	return err
}

func (s *Suspender) resumeKind(ctx context.Context, lister metadata.Interface, m *workloadmap.Map) error {
	resource, err := s.store.Resource(ctx, m.Kind())
	if errors.Is(err, objects.ErrNotServed) {
		return nil
	}
	if err != nil {
		return err
	}
	var failures error
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return lister.Resource(resource.GroupVersionResource).List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object, err := meta.Accessor(item)
		if err != nil {
			return err
		}
		if _, busy := s.inHand.Load(object.GetUID()); !busy && object.GetAnnotations()[api.ResumeAnnotation] != "" {
			client := s.store.Client.Resource(resource.GroupVersionResource).Namespace(object.GetNamespace())
			failures = errors.Join(failures, resume(ctx, client, m, object.GetName()))
		}
		return nil
	})
	if apierrors.IsForbidden(err) { // then Allot has never suspended one
		return nil
	}
	return errors.Join(err, failures)
}
