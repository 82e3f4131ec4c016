package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"
	"k8s.io/apimachinery/pkg/api/resource"
	strictjson "sigs.k8s.io/json"

	"allot.sh/allot/internal/workload/manifest"
)

// fields is a workload's spec. Reading a field removes it, so what is left at
// the end is exactly what was not carried over.
type fields struct {
	path    string // of the spec in its object, with a final dot; empty for the object itself
	unread  map[string]json.RawMessage
	dropped []string
	err     error // the first
}

// setting is how every field is wrapped.
type setting struct {
	Value json.RawMessage    `json:"value"`
	Items map[string]setting `json:"items"`
}

func (f *fields) fail(name, format string, args ...any) {
	f.err = cmp.Or(f.err, fmt.Errorf("%s%s: %s", f.path, name, fmt.Sprintf(format, args...)))
}

func (f *fields) drop(name, why string) { f.dropped = append(f.dropped, f.path+name+": "+why) }

func (f *fields) take(name string) (s setting) {
	raw, ok := f.unread[name]
	delete(f.unread, name)
	if !ok {
		return s
	}
	unknown, err := strictjson.UnmarshalStrict(raw, &s)
	if err != nil || s.Value == nil && s.Items == nil && !empty(raw) {
		f.fail(name, "expected {value: ...} or {items: ...}")
	}
	f.dropUnknown(name+".", unknown)
	return s
}

// nested takes a field that is an object with fields of its own. They count once they are given back to [fields.absorb].
func (f *fields) nested(name string) fields {
	inner := fields{path: f.path + name + "."}
	if raw := f.unread[name]; raw != nil && json.Unmarshal(raw, &inner.unread) != nil {
		f.fail(name, "expected an object")
	}
	delete(f.unread, name)
	return inner
}

func (f *fields) absorb(inner *fields) {
	f.dropped, f.err = append(f.dropped, inner.leftovers()...), cmp.Or(f.err, inner.err)
}

// discard takes fields that say nothing about the work.
func (f *fields) discard(names ...string) {
	for _, name := range names {
		delete(f.unread, name)
	}
}

func empty(raw json.RawMessage) bool { return slices.Contains([]string{"", "null", "{}"}, string(raw)) }

// bare reads one of the few fields that are not wrapped.
func (f *fields) bare(name string) string {
	defer delete(f.unread, name)
	return f.scalar(name, f.unread[name])
}

func (f *fields) scalar(name string, raw json.RawMessage) (text string) {
	switch {
	case len(raw) == 0 || json.Unmarshal(raw, &text) == nil:
		return text
	case raw[0] == '{' || raw[0] == '[':
		f.fail(name, "expected a string, a number or a boolean")
		return ""
	}
	return string(raw)
}

func (f *fields) text(name string) string {
	s := f.take(name)
	if s.Items != nil {
		f.fail(name, "expected {value: ...}")
	}
	return f.scalar(name, s.Value)
}

// parsed returns nil for a field that is absent.
func parsed[T any](f *fields, name, expected string, parse func(string) (T, error)) *T {
	return parsedText(f, name, f.text(name), expected, parse)
}

func parsedText[T any](f *fields, name, text, expected string, parse func(string) (T, error)) *T {
	if text == "" {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		f.fail(name, "%q is not %s", text, expected)
		return nil
	}
	return &value
}

func (f *fields) boolean(name string) *bool {
	return parsed(f, name, "true or false", strconv.ParseBool)
}

func (f *fields) isSet(name string) bool { return *cmp.Or(f.boolean(name), new(false)) }

func (f *fields) count(name string) *int32 {
	return parsed(f, name, "a whole number", func(text string) (int32, error) {
		n, err := strconv.ParseUint(text, 10, 31)
		return int32(n), err
	})
}

func (f *fields) id(name string) *int64 { return parsed(f, name, "an ID", parseID) }

func parseID(text string) (int64, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	return int64(n), err
}

// longExponent matches what a Quantity can spend minutes on.
var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func (f *fields) quantity(name string) *resource.Quantity { return f.quantityIn(name, f.text(name)) }

func (f *fields) quantityIn(name, text string) *resource.Quantity {
	return parsedText(f, name, text, "a quantity such as 2 or 500M", func(text string) (resource.Quantity, error) {
		if longExponent.MatchString(text) {
			return resource.Quantity{}, strconv.ErrRange
		}
		q, err := resource.ParseQuantity(text)
		if q.Sign() < 0 {
			err = strconv.ErrRange
		}
		return q, err
	})
}

// words splits a command line as a shell would.
func (f *fields) words(name string) []string {
	return *cmp.Or(parsed(f, name, "a command line with matching quotes", shellquote.Split), new([]string))
}

// item is one entry of a collection.
type item struct {
	key, field string
	value      json.RawMessage
}

func (f *fields) items(name string) (items []item) {
	s := f.take(name)
	if !empty(s.Value) {
		f.fail(name, "expected {items: ...}")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Items)) {
		it := item{key, name + ".items." + key, s.Items[key].Value}
		if s.Items[key].Items != nil {
			f.fail(it.field, "expected {value: ...}")
		}
		items = append(items, it)
	}
	return items
}

func (f *fields) texts(name string) map[string]string {
	texts := map[string]string{}
	for _, it := range f.items(name) {
		texts[it.key] = f.scalar(it.field, it.value)
	}
	return texts
}

// decode reads an item that is an object, and drops the keys that T lacks.
func decode[T any](f *fields, it item) (value T) {
	if it.value == nil {
		f.fail(it.field, "expected {value: ...}")
		return value
	}
	unknown, err := strictjson.UnmarshalStrict(it.value, &value)
	if err != nil {
		f.fail(it.field, "%v", manifest.Plainly(err))
	}
	f.dropUnknown(it.field+".value.", unknown)
	return value
}

func (f *fields) dropUnknown(prefix string, unknown []error) {
	for _, fault := range unknown {
		if field, ok := fault.(strictjson.FieldError); ok { //nolint:errorlint // never wrapped
			f.drop(prefix+field.FieldPath(), noCounterpart)
		}
	}
}

const noCounterpart = "Allot knows no counterpart"

// leftovers names all that has been dropped or never read.
func (f *fields) leftovers() []string {
	for name, raw := range f.unread {
		if !empty(raw) {
			f.drop(name, noCounterpart)
		}
	}
	return slices.Sorted(slices.Values(f.dropped))
}
