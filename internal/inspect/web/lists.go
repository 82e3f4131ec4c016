package web

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// listing is one page of a list. Pages and items are counted from 1.
type listing[T any] struct {
	Items   []T `json:"items"`
	Page    int `json:"page"`
	Pages   int `json:"pages"`
	First   int `json:"first"`
	Last    int `json:"last"`
	Matches int `json:"matches"`
}

// pageOf returns the page that is asked for, or the nearest: a list may shrink under a link.
func pageOf[S, T any](r *request, all []S, size int, item func(S) T) listing[T] {
	l := listing[T]{Items: []T{}, Matches: len(all), Pages: max(1, (len(all)+size-1)/size)}
	asked, _ := strconv.Atoi(r.query.Get("page"))
	l.Page = min(max(asked, 1), l.Pages)
	l.First, l.Last = (l.Page-1)*size+1, min(l.Page*size, len(all))
	for _, one := range all[l.First-1 : l.Last] {
		l.Items = append(l.Items, item(one))
	}
	return l
}

// allows reports whether a value passes the filter with that key, if one is set.
func (r *request) allows(key, value string) bool {
	wanted := r.query.Get(key)
	return wanted == "" || wanted == value
}

// maxSearchWords bounds the cost of a search. Further words are ignored.
const maxSearchWords = 8

// search is the words that were typed, in lower case.
type search []string

func (r *request) search() search {
	words := strings.Fields(strings.ToLower(r.query.Get("q")))
	return words[:min(len(words), maxSearchWords)]
}

// finds reports whether each word is in one of the texts.
func (s search) finds(texts ...string) bool {
	for _, word := range s {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) }) {
			return false
		}
	}
	return true
}

// names is a set.
type names map[string]bool

func (n names) sorted() []string {
	delete(n, "")
	return append([]string{}, slices.Sorted(maps.Keys(n))...)
}
