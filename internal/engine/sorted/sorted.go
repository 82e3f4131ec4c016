// Package sorted holds a set that keeps its items in order.
package sorted

import (
	"iter"
	"slices"
	"sort"
)

// Item is a value that can be ordered. Its place in that order must not change
// while it is in a set.
type Item[T any] interface {
	comparable
	Compare(T) int
}

// chunkSize bounds how many items an insertion or a deletion shifts.
const chunkSize = 128

// Set is an ordered set. The zero value is empty and ready to use.
type Set[T Item[T]] struct {
	chunks [][]T // none is empty; all of one come before all of the next
	length int
	// hint is where From or After last stopped, since the next search is often for that item.
	hint struct{ c, i int }
}

// Len returns the number of items.
func (s *Set[T]) Len() int { return s.length }

// First returns the least item, or the zero value if there is none.
func (s *Set[T]) First() (first T) {
	if s.length > 0 {
		first = s.chunks[0][0]
	}
	return first
}

// All yields the items in order. The set must not change meanwhile.
func (s *Set[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, chunk := range s.chunks {
			for _, item := range chunk {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// From is like All, without the items that come before first.
func (s *Set[T]) From(first T) iter.Seq[T] {
	return func(yield func(T) bool) {
		if s.length == 0 {
			return
		}
		c, i, _ := s.find(first)
		for ; c < len(s.chunks); c, i = c+1, 0 {
			for ; i < len(s.chunks[c]); i++ {
				if !yield(s.chunks[c][i]) {
					s.hint.c, s.hint.i = c, i
					return
				}
			}
		}
	}
}

// After returns the least item that comes after the given one, or the zero value if there is none.
func (s *Set[T]) After(item T) (next T) {
	if s.length == 0 {
		return next
	}
	c, i, found := s.find(item)
	if found {
		i++
	}
	if i == len(s.chunks[c]) {
		c, i = c+1, 0
	}
	if c == len(s.chunks) {
		return next
	}
	s.hint.c, s.hint.i = c, i
	return s.chunks[c][i]
}

// Add puts item in the set, unless an equal one is there.
func (s *Set[T]) Add(item T) {
	if s.length == 0 {
		s.chunks, s.length = append(s.chunks, []T{item}), 1
		return
	}
	c, i, found := s.find(item)
	if found {
		return
	}
	s.length++
	chunk := slices.Insert(s.chunks[c], i, item)
	if len(chunk) > chunkSize {
		s.chunks = slices.Insert(s.chunks, c+1, slices.Clone(chunk[chunkSize/2:]))
		chunk = slices.Delete(chunk, chunkSize/2, len(chunk))
	}
	s.chunks[c] = chunk
}

// Remove takes item out of the set, if it is there.
func (s *Set[T]) Remove(item T) {
	if s.length == 0 {
		return
	}
	c, i, found := s.find(item)
	if !found {
		return
	}
	s.length--
	if s.chunks[c] = slices.Delete(s.chunks[c], i, i+1); len(s.chunks[c]) == 0 {
		s.chunks = slices.Delete(s.chunks, c, c+1)
	}
}

// find returns the chunk and position at which item is or belongs.
func (s *Set[T]) find(item T) (c, i int, found bool) {
	if c, i = s.hint.c, s.hint.i; c < len(s.chunks) && i < len(s.chunks[c]) && s.chunks[c][i] == item {
		return c, i, true
	}
	if order := item.Compare(s.chunks[0][0]); order <= 0 {
		return 0, 0, order == 0 // sets are mostly consumed from the front
	}
	if c = len(s.chunks) - 1; item.Compare(s.chunks[c][len(s.chunks[c])-1]) > 0 {
		return c, len(s.chunks[c]), false // and mostly filled at the back
	}
	c = sort.Search(len(s.chunks)-1, func(c int) bool { return s.chunks[c+1][0].Compare(item) > 0 })
	i, found = slices.BinarySearchFunc(s.chunks[c], item, T.Compare)
	return c, i, found
}
