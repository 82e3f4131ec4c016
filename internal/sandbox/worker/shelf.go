package worker

import (
	"sync"
	"time"
)

// forever is later than any item expires.
var forever = time.Unix(1<<40, 0)

// shelf keeps things that are costly to fetch, and disposes of each when it is no longer used or wanted.
type shelf[T any] struct {
	dispose func(T)

	mu    sync.Mutex
	items map[string]*item[T]
}

type item[T any] struct {
	id     string
	value  T
	err    error
	loaded chan struct{}
	// Guarded by the shelf's mu.
	users   int
	expires time.Time
}

// take returns an item that the caller must release. Of those who ask for a missing one at once, one loads it.
func (s *shelf[T]) take(id string, load func() (T, error)) (*item[T], error) {
	s.mu.Lock()
	it, found := s.items[id]
	if !found {
		if s.items == nil {
			s.items = map[string]*item[T]{}
		}
		it = &item[T]{id: id, loaded: make(chan struct{})}
		s.items[id] = it
	}
	it.users++
	s.mu.Unlock()
	if !found {
		if it.value, it.err = load(); it.err != nil {
			s.drop(id)
		}
		close(it.loaded)
	}
	if <-it.loaded; it.err != nil {
		return nil, it.err
	}
	return it, nil
}

// share adds a user to an item that has one.
func (s *shelf[T]) share(it *item[T]) *item[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	it.users++
	return it
}

// release ends a use of an item, which then stays at least until a time unless it is dropped.
func (s *shelf[T]) release(it *item[T], until time.Time) {
	s.mu.Lock()
	it.users--
	if until.After(it.expires) {
		it.expires = until
	}
	unwanted := it.users == 0 && s.items[it.id] != it
	s.mu.Unlock()
	if unwanted {
		s.dispose(it.value)
	}
}

// drop has an item go as soon as it has no user.
func (s *shelf[T]) drop(id string) {
	s.mu.Lock()
	it := s.items[id]
	delete(s.items, id)
	unused := it != nil && it.users == 0
	s.mu.Unlock()
	if unused {
		s.dispose(it.value)
	}
}

// lapse has the next expire dispose of an item, so that the caller need not wait for that.
func (s *shelf[T]) lapse(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if it := s.items[id]; it != nil {
		it.expires = time.Time{}
	}
}

// expire disposes of the unused items whose time has come, and reports whether there were any.
func (s *shelf[T]) expire(now time.Time) bool {
	var expired []T
	s.mu.Lock()
	for id, it := range s.items {
		if it.users == 0 && !it.expires.After(now) {
			expired = append(expired, it.value)
			delete(s.items, id)
		}
	}
	s.mu.Unlock()
	for _, value := range expired {
		s.dispose(value)
	}
	return expired != nil
}

func (s *shelf[T]) has(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.items[id] != nil
}

// all returns the loaded items, each for the caller to release.
func (s *shelf[T]) all() (items []*item[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range s.items {
		select {
		case <-it.loaded:
			it.users++
			items = append(items, it)
		default:
		}
	}
	return items
}
