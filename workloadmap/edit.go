package workloadmap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"allot.sh/allot/internal/workload/jq"
)

// EditTemplates calls edit on each pod template of a workload, and returns a
// copy of the workload with those changes and no others: fields that a pod does
// not have are kept. It fails if the map has no place for a change, or if
// components that share a template are edited differently.
func (m *Map) EditTemplates(
	workload *unstructured.Unstructured, edit func(component, instance string, template *corev1.PodTemplateSpec),
) (*unstructured.Unstructured, error) {
	value, err := jq.From(workload.Object)
	if err != nil {
		return nil, err
	}
	all, err := m.census(value)
	if err != nil {
		return nil, err
	}
	var wishes []wish
	for _, c := range m.components {
		for i, in := range all[c] {
			// A role with no template is not given one: that would start it, or end its use of another's.
			if in.blank() && (in.replicas == 0 || len(c.fragments) <= 1) {
				continue
			}
			before, err := c.template(in)
			if err != nil {
				return nil, err
			}
			w := wish{c, i, cmp.Or(in.id, c.Name), before.DeepCopy()}
			edit(c.Name, in.id, w.template)
			if value, err = c.write(value, all[c], i, before, w.template); err != nil {
				return nil, w.refuse(err)
			}
			wishes = append(wishes, w)
		}
	}
	// Components may share a template, so none is confirmed until all are written.
	if all, err = m.census(value); err != nil {
		return nil, err
	}
	for _, w := range wishes {
		if err := w.confirm(all[w.component]); err != nil {
			return nil, w.refuse(err)
		}
	}
	return toObject(value)
}

// wish is the template that one instance should have.
type wish struct {
	component *component
	index     int
	name      string
	template  *corev1.PodTemplateSpec
}

func (w wish) refuse(cause error) error {
	return fmt.Errorf("edit the pod template of %s: %w", w.name, cause)
}

// confirm checks that the edited workload yields the template that was asked for.
func (w wish) confirm(instances []instance) error {
	if w.index >= len(instances) {
		return errors.New("the change removes it")
	}
	got, err := w.component.template(instances[w.index])
	if err != nil {
		return err
	}
	missing, err := differences(got, w.template)
	if len(missing) > 0 {
		return fmt.Errorf("the workload has no place of its own for %s", missing[0].Path)
	}
	return err
}

// write carries a change of the i-th instance's template into the workload.
func (c *component) write(workload jq.Value, instances []instance, i int, before, after *corev1.PodTemplateSpec) (jq.Value, error) {
	both, err := jq.From([]*corev1.PodTemplateSpec{before, after})
	if err != nil {
		return nil, err
	}
	for _, f := range c.fragments {
		from, to := c.part(jq.Get(both, 0), f, instances[i]), c.part(jq.Get(both, 1), f, instances[i])
		if jq.Equal(from, to) {
			continue
		}
		paths, err := f.Paths(workload)
		if err != nil {
			return nil, err
		}
		if len(paths) != len(instances) {
			continue // an error only if no other fragment covers the change
		}
		if workload, err = jq.Set(workload, paths[i], graft(jq.Get(workload, paths[i]...), from, to)); err != nil {
			return nil, err
		}
	}
	return workload, nil
}

// part returns a fragment's share of a template.
func (c *component) part(template jq.Value, f fragment, in instance) jq.Value {
	if c.valueAt(mainPath, in) == nil {
		return jq.Get(template, c.place(f, in)...)
	}
	// A main container that is kept apart stays the last, however many an edit puts before it.
	part := jq.Get(template, f.at...)
	if list, _ := part.([]jq.Value); len(list) > 0 && slices.Equal(f.at, containersPath) {
		return list[:len(list)-1]
	}
	return part
}

// graft makes in raw the change between two typed views of it, which lack the
// keys that their Go type does not know.
func graft(raw, from, to jq.Value) jq.Value {
	if jq.Equal(from, to) {
		return raw
	}
	switch to := to.(type) {
	case map[string]jq.Value:
		rawFields, _ := raw.(map[string]jq.Value)
		fromFields, _ := from.(map[string]jq.Value)
		return graftFields(rawFields, fromFields, to)
	case []jq.Value:
		rawItems, _ := raw.([]jq.Value)
		fromItems, _ := from.([]jq.Value)
		return graftItems(rawItems, fromItems, to)
	}
	return to
}

func graftFields(raw, from, to map[string]jq.Value) jq.Value {
	fields := map[string]jq.Value{}
	maps.Copy(fields, raw)
	for key := range from {
		if _, kept := to[key]; !kept {
			delete(fields, key)
		}
	}
	for key, value := range to {
		if !jq.Equal(from[key], value) {
			fields[key] = graft(raw[key], from[key], value)
		}
	}
	return fields
}

// graftItems pairs the items of lists by content, then by name, then by position.
func graftItems(raw, from, to []jq.Value) jq.Value {
	items := slices.Clone(to)
	for i, item := range to {
		j := slices.IndexFunc(from, func(old jq.Value) bool { return jq.Equal(old, item) })
		if name := jq.Get(item, "name"); j < 0 && name != nil {
			j = slices.IndexFunc(from, func(old jq.Value) bool { return jq.Equal(jq.Get(old, "name"), name) })
		}
		if j < 0 && len(from) == len(to) {
			j = i
		}
		if j >= 0 && j < len(raw) {
			items[i] = graft(raw[j], from[j], item)
		}
	}
	return items
}

// Patch returns a JSON patch (RFC 6902) of only the fields that differ between
// a workload and an edited copy, or nil if none do. The API server refuses it
// with a conflict if the workload has changed since it was read.
func Patch(workload, edited *unstructured.Unstructured) ([]byte, error) {
	operations, err := differences(workload.Object, edited.Object)
	if len(operations) == 0 {
		return nil, err
	}
	if version := workload.GetResourceVersion(); version != "" {
		operations = append(operations, jsonpatch.NewOperation("replace", "/metadata/resourceVersion", version))
	}
	return json.Marshal(operations)
}

func differences[T any](from, to T) ([]jsonpatch.Operation, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreatePatch(before, after)
}

func toObject(value jq.Value) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := jq.Into(value, &object.Object); err != nil {
		return nil, err
	}
	return object, nil
}
