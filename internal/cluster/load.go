package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// loader is a Watch of any kind.
type loader interface {
	// load fills the store. It returns the resource's name if it could not be read in every namespace.
	load(ctx context.Context, fallback string) (unread string, err error)
	announce()
}

// Load stands in for Run and Sync where one look is enough: it lists every kind
// once, and puts each object through the handlers. A kind that the user may not
// list everywhere is read from the fallback namespace alone, or else not at all,
// and is named in unread.
func (c *Cluster) Load(ctx context.Context, fallback string) (unread []string, err error) {
	unread = make([]string, len(c.loaders))
	lists, ctx := errgroup.WithContext(ctx)
	for i, l := range c.loaders {
		lists.Go(func() (err error) {
			unread[i], err = l.load(ctx, fallback)
			return err
		})
	}
	if err := lists.Wait(); err != nil {
		return nil, err
	}
	for _, l := range c.loaders {
		l.announce()
	}
	unread = slices.DeleteFunc(unread, func(resource string) bool { return resource == "" })
	slices.Sort(unread)
	return slices.Compact(unread), nil
}

func (w *Watch[T]) load(ctx context.Context, fallback string) (unread string, err error) {
	list, err := w.list(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		// A kind that has no namespaces is not found in one.
		if list, err = w.list(ctx, fallback); apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return w.resource, nil
		}
		unread = w.resource
	}
	switch {
	case apierrors.IsNotFound(err):
		return "", notServed(w.resource)
	case err != nil:
		return "", fmt.Errorf("cannot list %s: %w", w.resource, err)
	}
	return unread, meta.EachListItem(list, func(item runtime.Object) error {
		object, _ := item.(T)
		w.trim(object)
		return w.informer.GetStore().Add(object)
	})
}

func (w *Watch[T]) announce() {
	var none T
	objects := w.List()
	for _, handle := range w.handlers {
		for _, object := range objects {
			handle(none, object)
		}
	}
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
