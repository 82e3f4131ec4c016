// Package bitset holds sets of small integers, such as node indexes.
package bitset

import (
	"iter"
	"math/bits"
)

// Set has one bit for each integer. Sets that meet must have the same size.
type Set []uint64

// New returns an empty set with room for the integers below size.
func New(size int) Set { return make(Set, (size+63)/64) }

// Add puts i in the set.
func (s Set) Add(i int) { s[i/64] |= 1 << (i % 64) }

// Remove takes i out of the set.
func (s Set) Remove(i int) { s[i/64] &^= 1 << (i % 64) }

// Has reports whether i is in the set.
func (s Set) Has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }

// NextIn returns the least integer from start on that is in both sets, or -1.
func (s Set) NextIn(other Set, start int) int {
	mask := ^uint64(0) << (start % 64)
	for w := start / 64; w < len(s); w++ {
		if both := s[w] & other[w] & mask; both != 0 {
			return w*64 + bits.TrailingZeros64(both)
		}
		mask = ^uint64(0)
	}
	return -1
}

// All yields the integers in the set, in rising order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := s.NextIn(s, 0); i >= 0 && yield(i); {
			i = s.NextIn(s, i+1)
		}
	}
}

// Len returns how many integers are in the set.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Intersect returns what is in both a and b, reusing the memory of s.
func (s Set) Intersect(a, b Set) Set {
	s = append(s[:0], a...)
	for w := range s {
		s[w] &= b[w]
	}
	return s
}

// Full returns the set of all integers below size, and perhaps a few more.
func Full(size int) Set {
	s := New(size)
	for w := range s {
		s[w] = ^uint64(0)
	}
	return s
}

// RemoveAll takes the other's integers out of the set.
func (s Set) RemoveAll(other Set) {
	for w := range s {
		s[w] &^= other[w]
	}
}
