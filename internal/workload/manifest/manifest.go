// Package manifest reads Kubernetes objects from YAML and JSON files, as
// kubectl apply takes them. Every error names the file and the document.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"
)

// Object is one Kubernetes object, known so far only by its kind and name.
// Those hold only printable characters.
type Object struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string

	place string // such as "queues.yaml: document 2"
	body  []byte // JSON
}

// Load reads the objects in the named files, in order. The name "-" stands for
// stdin. A List gives its items. It is an error to define an object twice.
func Load(paths []string, stdin io.Reader) ([]Object, error) {
	var all []Object
	for _, path := range paths {
		objects, err := loadFile(path, stdin)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, refuseDuplicates(all)
}

// Decode fills in the Go value for the object's kind. Unknown and repeated
// fields are errors.
func (o Object) Decode(into any) error {
	faults, err := strictjson.UnmarshalStrict(o.body, into)
	if err == nil && len(faults) > 0 {
		err = faults[0]
	}
	if err != nil {
		return o.Errorf("%s", describe(err))
	}
	return nil
}

// Errorf returns an error that says where the object is.
func (o Object) Errorf(format string, args ...any) error {
	place := o.place
	if o.Name != "" {
		place += fmt.Sprintf(" (%s %s)", o.Kind.Kind, o.Name)
	}
	return fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
}

func loadFile(path string, stdin io.Reader) ([]Object, error) {
	if path == "-" {
		return read("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(path, file)
}

func read(file string, r io.Reader) ([]Object, error) {
	documents, err := split(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var objects []Object
	for i, body := range documents {
		if string(body) == "null" {
			continue
		}
		found, err := unpack(Object{place: fmt.Sprintf("%s: document %d", file, i+1), body: body})
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// unpack returns the items of a list, and any other object by itself.
func unpack(document Object) ([]Object, error) {
	if err := document.identify(schema.GroupVersionKind{}); err != nil {
		return nil, err
	}
	itemKind, isList := strings.CutSuffix(document.Kind.Kind, "List")
	if !isList || document.Name != "" {
		return []Object{document}, nil
	}
	var list struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Metadata   json.RawMessage   `json:"metadata"`
		Items      []json.RawMessage `json:"items"`
	}
	if err := document.Decode(&list); err != nil {
		return nil, err
	}
	items := make([]Object, len(list.Items))
	for i, body := range list.Items {
		items[i] = Object{place: fmt.Sprintf("%s, item %d", document.place, i+1), body: body}
		if err := items[i].identify(document.Kind.GroupVersion().WithKind(itemKind)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// identify reads the object's kind and name. The items of a typed list may
// leave out their kind, which is then the implied one.
func (o *Object) identify(implied schema.GroupVersionKind) error {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"metadata"`
	}
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(o.body, &head); err != nil {
		return o.Errorf("%s", describe(err))
	}
	if head.Kind == "" {
		head.Kind, head.APIVersion = implied.Kind, cmp.Or(head.APIVersion, implied.GroupVersion().String())
	}
	switch {
	case head.Kind == "":
		return o.Errorf("kind is missing")
	case head.APIVersion == "":
		return o.Errorf("apiVersion is missing")
	case strings.ContainsFunc(head.APIVersion+head.Kind+head.Metadata.Namespace+head.Metadata.Name, unprintable):
		return o.Errorf("apiVersion, kind, metadata.namespace or metadata.name has an unprintable character")
	}
	version, err := schema.ParseGroupVersion(head.APIVersion)
	if err != nil {
		return o.Errorf("apiVersion %q is not GROUP/VERSION", head.APIVersion)
	}
	o.Kind, o.Namespace, o.Name = version.WithKind(head.Kind), head.Metadata.Namespace, head.Metadata.Name
	return nil
}

func refuseDuplicates(objects []Object) error {
	type identity struct {
		kind            schema.GroupKind
		namespace, name string
	}
	places := map[identity]string{}
	for _, o := range objects {
		id := identity{o.Kind.GroupKind(), o.Namespace, o.Name}
		if first, seen := places[id]; seen && o.Name != "" {
			return o.Errorf("already defined in %s", first)
		}
		places[id] = o.place
	}
	return nil
}

// describe words a decoding error on one line, without Go's type names.
func describe(err error) string {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return strings.Join(strings.FieldsFunc(err.Error(), unprintable), " ")
	case wrong.Field == "":
		return fmt.Sprintf("expected a Kubernetes object, found a value of type %s", wrong.Value)
	default:
		return fmt.Sprintf("%s: expected %s, found %s", wrong.Field, expected(wrong.Type), wrong.Value)
	}
}

func expected(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return "an object"
	default:
		return "a " + t.Kind().String()
	}
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }
