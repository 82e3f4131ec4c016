// Package workloadmap describes and edits any kind of Kubernetes workload from
// a map: a YAML definition, in the Workload Map (Karta) format, of where that
// kind keeps its pod templates, replica counts and status.
//
// [Builtin] has maps for the common frameworks, and [Parse] reads others.
// Nothing here talks to a cluster or changes its arguments.
package workloadmap

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/internal/workload/jq"
	"allot.sh/allot/internal/workload/manifest"
)

// The format had this name before it was called Karta.
var formerKind = schema.GroupVersionKind{Group: "optimization.nvidia.com", Version: "v1alpha1", Kind: "ResourceInterface"}

// Map is a valid definition of one kind of workload. It is safe for concurrent use.
type Map struct {
	definition *v1alpha1.Karta
	components []*component // the root, then the rest in the order of the file
	status     *status
	suspension *suspension // nil if the kind cannot be suspended
	rule       rule

	expressions []*jq.Expression
	warnings    []string
}

// Parse reads one definition, in YAML or JSON. An invalid one gives an error
// with a line for each field that is wrong.
func Parse(text []byte) (*Map, error) {
	body, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, err
	}
	definition := &v1alpha1.Karta{}
	unknown, err := strictjson.UnmarshalStrict(body, definition, strictjson.DisallowUnknownFields)
	if kind := definition.GroupVersionKind(); kind != v1alpha1.GroupVersion.WithKind("Karta") && kind != formerKind {
		return nil, fmt.Errorf("not a workload map: expected apiVersion %s and kind Karta", v1alpha1.GroupVersion)
	}
	if err != nil {
		return nil, manifest.Plainly(err)
	}
	definition.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Karta"))

	var c compiler
	m := &Map{definition: definition}
	structure := &definition.Spec.StructureDefinition
	m.components = c.components(structure)
	m.status = c.status(structure.RootComponent.StatusDefinition)
	m.suspension = c.suspension(m.components)
	m.rule = c.rule(m)
	if len(c.problems) > 0 {
		return nil, errors.Join(c.problems...)
	}
	for _, field := range unknown {
		c.warn("%v is ignored", field)
	}
	m.expressions, m.warnings = c.expressions, c.warnings
	if kind := m.Kind(); definition.Name == "" {
		group := strings.ReplaceAll(cmp.Or(kind.Group, "core"), ".", "-")
		definition.Name = strings.ToLower(group + "-" + kind.Kind + "-" + kind.Version)
	}
	return m, nil
}

// Kind is the kind of workload that the map describes.
func (m *Map) Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind(*m.definition.Spec.StructureDefinition.RootComponent.Kind)
}

// Definition returns the map's definition, ready to apply to a cluster. It is
// shared: copy it before changing it.
func (m *Map) Definition() *v1alpha1.Karta { return m.definition }

// Warnings lists what is probably a mistake, though the format allows it.
func (m *Map) Warnings() []string {
	warnings := slices.Clone(m.warnings)
	for _, e := range m.expressions {
		if err := e.Compile(); err != nil {
			warnings = append(warnings, err.Error())
		}
	}
	return warnings
}

// compiler gathers all that is wrong with a definition, not only the first thing.
type compiler struct {
	problems    []error
	warnings    []string
	expressions []*jq.Expression
}

func (c *compiler) fail(field, format string, args ...any) {
	c.problems = append(c.problems, fmt.Errorf("%s: %s", field, fmt.Sprintf(format, args...)))
}

func (c *compiler) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// expression returns nil for blank or invalid text.
func (c *compiler) expression(field, text string) *jq.Expression {
	return c.expressionWith(field, text, jq.Options{})
}

func (c *compiler) expressionWith(field, text string, options jq.Options) *jq.Expression {
	e, err := jq.Parse(field, text, options)
	if err != nil {
		c.problems = append(c.problems, err)
	} else if e != nil {
		c.expressions = append(c.expressions, e)
	}
	return e
}

func (c *compiler) required(field, text string) *jq.Expression {
	if strings.TrimSpace(text) == "" {
		c.fail(field, "is required")
	}
	return c.expression(field, text)
}
