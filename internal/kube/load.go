package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// shortList is the most objects of one kind that Load reads from etcd.
const shortList = 200

// Load stands in for Run and Follow where one look is enough: it lists every kind
// once, and puts each object through the handlers. A kind that the user may not
// list everywhere is read from the fallback namespace alone, or else not at all,
// and is named in unread.
func (f *Follower) Load(ctx context.Context, fallback string) (unread []string, err error) {
	unread = make([]string, len(f.all))
	lists, ctx := errgroup.WithContext(ctx)
	for i, watch := range f.all {
		lists.Go(func() (err error) {
			unread[i], err = watch.load(ctx, fallback)
			return err
		})
	}
	if err := lists.Wait(); err != nil {
		return nil, err
	}
	for _, h := range f.handlers {
		for _, object := range h.informer.GetStore().List() {
			h.OnAdd(object, true)
		}
	}
	unread = slices.DeleteFunc(unread, func(resource string) bool { return resource == "" })
	slices.Sort(unread)
	return slices.Compact(unread), nil
}

func (w *Watch[T]) load(ctx context.Context, fallback string) (unread string, err error) {
	if err = w.loadFrom(ctx, metav1.NamespaceAll); apierrors.IsForbidden(err) {
		// A kind that has no namespaces is not found in one.
		if err = w.loadFrom(ctx, fallback); apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return w.name, nil
		}
		unread = w.name
	}
	switch {
	case apierrors.IsNotFound(err):
		return "", notServed(w.name)
	case err != nil:
		return "", fmt.Errorf("cannot list %s: %w", w.name, err)
	}
	return unread, nil
}

// loadFrom reads a short list as it is now, and a long one from the API server's cache. That is
// what the scheduler sees too, and costs the server a fraction of reading it all from etcd.
func (w *Watch[T]) loadFrom(ctx context.Context, namespace string) error {
	list, err := w.in(namespace).ListWithContext(ctx, metav1.ListOptions{Limit: shortList})
	if page, ok := list.(metav1.ListInterface); err == nil && ok && page.GetContinue() != "" {
		cached := metav1.ListOptions{ResourceVersion: "0"}
		if w.stream != nil {
			return w.stream(ctx, namespace, cached)
		}
		list, err = w.in(namespace).ListWithContext(ctx, cached)
	}
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		object, _ := item.(T)
		return w.add(object)
	})
}

func (w *Watch[T]) add(object T) error {
	w.trim(object)
	return w.informer.GetStore().Add(object)
}

// streamPods trims each pod as it arrives, so that the whole list is never held.
func (w *Watches) streamPods(ctx context.Context, namespace string, o metav1.ListOptions) error {
	o.FieldSelector = notFailed
	list, err := w.clients.Kube.CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").VersionedParams(&o, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return err
	}
	defer list.Close()
	return eachItem(list, func(item []byte) error {
		pod := &corev1.Pod{}
		if err := pod.Unmarshal(item); err != nil {
			return err
		}
		return w.Pods.add(pod)
	})
}

// ErrReadOnly is the cause of the error for a write through a [ReadOnly] connection.
var ErrReadOnly = errors.New("this connection only reads")

// ReadOnly returns a config whose clients send no write.
func ReadOnly(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnly{next} })
	return config
}

type readOnly struct{ next http.RoundTripper }

func (r readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return r.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, ErrReadOnly
}
