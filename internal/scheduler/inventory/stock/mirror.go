package stock

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"allot.sh/allot/internal/kube"
)

// Source is a live copy of one kind of object, such as a [Followed] watch. Any goroutine may read it.
type Source[T kube.Object] interface {
	ByKey(key string) T
	OnChange(func(before, after T))
}

// Followed returns a watch as a Source whose handlers are a follower's.
func Followed[T kube.Object](f *kube.Follower, watch *kube.Watch[T]) Source[T] {
	return followed[T]{f, watch}
}

type followed[T kube.Object] struct {
	follower *kube.Follower
	*kube.Watch[T]
}

func (s followed[T]) OnChange(handle func(before, after T)) { s.Watch.OnChange(s.follower, handle) }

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
