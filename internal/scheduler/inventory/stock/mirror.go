package stock

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"allot.sh/allot/internal/kube"
)

// Source is a live copy of one kind of object, such as a [kube.Watch]. Any goroutine may read it.
type Source[T kube.Object] interface {
	ByKey(key string) T
	OnChange(func(before, after T))
}

// Key is how sources and mirrors name an object.
func Key(namespace, name string) string { return cache.NewObjectName(namespace, name).String() }

// Mirror is the loop's copy of a Source. It stands still during a pass, so equal questions get equal answers.
type Mirror[T kube.Object] struct {
	// Objects is by key, and only for reading.
	Objects map[string]T

	kind    string
	tracker *Tracker
	source  Source[T]
	changed func(before, after T)
}

// NewMirror follows a source. Unless it is nil, changed is told of each change, with nil for an absent object.
func NewMirror[T kube.Object](t *Tracker, kind string, source Source[T], changed func(before, after T)) *Mirror[T] {
	m := &Mirror[T]{Objects: map[string]T{}, kind: kind, tracker: t, source: source, changed: changed}
	var none T
	source.OnChange(func(before, after T) {
		if after == none {
			after = before
		}
		t.Do(func() { m.Refresh(Key(after.GetNamespace(), after.GetName())) })
	})
	return m
}

// Refresh, within [Tracker.Do], brings one object up to date without waiting for its event.
func (m *Mirror[T]) Refresh(key string) {
	var none T
	before, after := m.Objects[key], m.source.ByKey(key)
	if before == after {
		return
	}
	if m.Objects[key] = after; after == none {
		delete(m.Objects, key)
	}
	if m.changed != nil {
		m.changed(before, after)
	}
	m.tracker.Changed(m.Topic(key))
	m.tracker.StockChanged()
}

// Read returns an object, or nil, and has the pod described again when that changes.
func (m *Mirror[T]) Read(pod types.UID, key string) T {
	m.tracker.Depend(pod, m.Topic(key))
	return m.Objects[key]
}

// Topic is what the readers of an object depend on.
func (m *Mirror[T]) Topic(key string) Topic { return Topic{m.kind, key} }

// Await polls until done, which should read only memory. If the patience runs out, it returns late.
func Await(ctx context.Context, patience time.Duration, late error, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, late)
	defer cancel()
	pauses := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Steps: 8}
	err := pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return done() })
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// AwaitVersion waits until a source has caught up with an object that was read or written.
func AwaitVersion[T kube.Object](ctx context.Context, source Source[T], object T) error {
	var none T
	return Await(ctx, time.Minute, errors.New("the watch has fallen behind"), func() (bool, error) {
		now := source.ByKey(Key(object.GetNamespace(), object.GetName()))
		if now == none {
			return true, nil
		}
		order, err := resourceversion.CompareResourceVersion(now.GetResourceVersion(), object.GetResourceVersion())
		return order >= 0, err
	})
}

// Index holds a set of values under each key.
type Index[K, V comparable] map[K]map[V]struct{}

// Add reports whether the value is new under the key.
func (x Index[K, V]) Add(key K, value V) bool {
	if x[key] == nil {
		x[key] = map[V]struct{}{}
	}
	_, had := x[key][value]
	x[key][value] = struct{}{}
	return !had
}

// Remove leaves no empty set behind.
func (x Index[K, V]) Remove(key K, value V) {
	if delete(x[key], value); len(x[key]) == 0 {
		delete(x, key)
	}
}
