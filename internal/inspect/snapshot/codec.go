package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A value ties a place in the facts to its stored form. One description serves to write, to read and to hide.
type value interface {
	// encode appends JSON. It appends nothing for a zero value, which is not stored.
	encode(to []byte) []byte
	decode(text []byte) error
	// rename passes each name inside through replace.
	rename(replace func(string) string)
}

type (
	object []field
	field  struct {
		key string
		value
	}
)

func (o object) encode(to []byte) []byte {
	start := len(to)
	for _, f := range o {
		before, opening := len(to), byte(',')
		if before == start {
			opening = '{'
		}
		to = append(strconv.AppendQuote(append(to, opening), f.key), ':')
		keyed := len(to)
		if to = f.encode(to); len(to) == keyed {
			to = to[:before]
		}
	}
	if len(to) == start {
		return to
	}
	return append(to, '}')
}

func (o object) decode(text []byte) error {
	var parts map[string]json.RawMessage
	if json.Unmarshal(text, &parts) != nil {
		return errors.New("is not an object")
	}
	for _, f := range o {
		if part := parts[f.key]; part != nil && string(part) != "null" {
			if err := f.decode(part); err != nil {
				return fmt.Errorf("%s: %w", f.key, err)
			}
		}
	}
	return nil
}

func (o object) rename(replace func(string) string) {
	for _, f := range o {
		f.rename(replace)
	}
}

// leaf is a value with nothing inside it.
type leaf[T, Stored any] struct {
	at    *T
	store func(T) Stored
	load  func(Stored) (T, error)
	hide  func(T, func(string) string) T // nil if there is nothing to hide
}

func (l leaf[T, Stored]) encode(to []byte) []byte {
	if reflect.ValueOf(l.at).Elem().IsZero() {
		return to
	}
	return l.encodeZeroToo(to)
}

func (l leaf[T, Stored]) encodeZeroToo(to []byte) []byte {
	text, err := json.Marshal(l.store(*l.at))
	if err != nil { // a number that is not finite, which only an invalid object has
		return append(to, "null"...)
	}
	return append(to, text...)
}

func (l leaf[T, Stored]) decode(text []byte) (err error) {
	var stored Stored
	if json.Unmarshal(text, &stored) != nil {
		return fmt.Errorf("%.40q is not written like %s", strings.Trim(string(text), `"`), example[Stored]())
	}
	*l.at, err = l.load(stored)
	return err
}

func (l leaf[T, Stored]) rename(replace func(string) string) {
	if l.hide != nil {
		*l.at = l.hide(*l.at, replace)
	}
}

// example shows how a type is stored, by its zero value.
func example[Stored any]() []byte {
	text, _ := json.Marshal(new(Stored)) // every zero value can be written
	return text
}

func asItIs[T any](at *T) leaf[T, T] {
	return leaf[T, T]{at: at, store: func(v T) T { return v }, load: func(v T) (T, error) { return v, nil }}
}

func plain[T ~string | bool | int | int32 | float64](at *T) value { return asItIs(at) }

// count is a number from 0 to most.
func count[T int | int64 | float64](at *T, most T) value {
	l := asItIs(at)
	l.load = func(v T) (T, error) {
		if v < 0 || v > most {
			return 0, fmt.Errorf("%v is not between 0 and %v", v, most)
		}
		return v, nil
	}
	return l
}

func name[T ~string](at *T) value {
	l := asItIs(at)
	l.hide = func(v T, replace func(string) string) T { return T(replace(string(v))) }
	return l
}

// prose is free text, which may quote any name.
func prose(at *string) value {
	l := asItIs(at)
	l.hide = func(v string, _ func(string) string) string {
		if v == "" {
			return ""
		}
		return "(hidden)"
	}
	return l
}

func labels(at *map[string]string) value {
	l := asItIs(at)
	l.hide = func(labels map[string]string, replace func(string) string) (hidden map[string]string) {
		for key, text := range labels {
			if hidden == nil {
				hidden = map[string]string{}
			}
			hidden[replace(key)] = replace(text)
		}
		return hidden
	}
	return l
}

func moment(at *time.Time) value {
	l := asItIs(at)
	l.store = time.Time.UTC
	return l
}

func length(at *time.Duration) value {
	return leaf[time.Duration, string]{at: at, store: time.Duration.String, load: time.ParseDuration}
}

// choice stores one of the engine's constants as a word, so that they can be numbered anew.
func choice[T ~uint8](at *T, words []string) value {
	return leaf[T, string]{at: at, store: func(v T) string { return words[v] }, load: func(word string) (T, error) {
		if i := slices.Index(words, word); i >= 0 {
			return T(i), nil //nolint:gosec // there are few words
		}
		return 0, fmt.Errorf("%.40q is not one of %q", word, words)
	}}
}

// encodeZeroToo is for a value whose presence counts.
func encodeZeroToo(to []byte, v value) []byte {
	if l, ok := v.(interface{ encodeZeroToo([]byte) []byte }); ok {
		return l.encodeZeroToo(to)
	}
	if encoded := v.encode(to); len(encoded) > len(to) {
		return encoded
	}
	return append(to, "{}"...)
}

type listOf[T any] struct {
	at   *[]T
	item func(*T) value
}

func list[T any](at *[]T, item func(*T) value) value { return listOf[T]{at, item} }

func (l listOf[T]) encode(to []byte) []byte {
	if len(*l.at) == 0 {
		return to
	}
	return l.encodeZeroToo(to)
}

func (l listOf[T]) encodeZeroToo(to []byte) []byte {
	to = append(to, '[')
	for i := range *l.at {
		if i > 0 {
			to = append(to, ',')
		}
		to = encodeZeroToo(to, l.item(&(*l.at)[i]))
	}
	return append(to, ']')
}

func (l listOf[T]) decode(text []byte) error {
	var items []json.RawMessage
	if json.Unmarshal(text, &items) != nil {
		return errors.New("is not a list")
	}
	if len(items) > maxItems {
		return fmt.Errorf("has more than the limit of %d items", maxItems)
	}
	*l.at = make([]T, len(items))
	for i, item := range items {
		if err := l.item(&(*l.at)[i]).decode(item); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (l listOf[T]) rename(replace func(string) string) {
	for i := range *l.at {
		l.item(&(*l.at)[i]).rename(replace)
	}
}

type optionalOf[T any] struct {
	at   **T
	item func(*T) value
}

func optional[T any](at **T, item func(*T) value) value { return optionalOf[T]{at, item} }

func (o optionalOf[T]) encode(to []byte) []byte {
	if *o.at == nil {
		return to
	}
	return encodeZeroToo(to, o.item(*o.at))
}

func (o optionalOf[T]) decode(text []byte) error {
	*o.at = new(T)
	return o.item(*o.at).decode(text)
}

func (o optionalOf[T]) rename(replace func(string) string) {
	if *o.at != nil {
		o.item(*o.at).rename(replace)
	}
}
