package workloadmap

import (
	"fmt"
	"iter"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/internal/workload/jq"
)

const (
	rootField = "spec.structureDefinition.rootComponent"
	// maxChildren is far more than any framework has, and keeps walks of the tree cheap.
	maxChildren = 256
)

var kindName = regexp.MustCompile(`^[a-zA-Z0-9.-]+$`)

// component is a component's definition, compiled and linked into the tree.
type component struct {
	*v1alpha1.Component
	field    string // where it is in the definition
	parent   *component
	children []*component

	// These run on the workload.
	ids                                *jq.Expression
	replicas, minReplicas, maxReplicas *jq.Expression
	fragments                          []fragment // empty if it has no pod template
	// These run on a pod.
	typeKey, instanceKey *jq.Expression
}

func (c *compiler) components(structure *v1alpha1.Structure) []*component {
	root := c.component(rootField, &structure.RootComponent)
	switch kind := root.Kind; {
	case kind == nil || kind.Kind == "" || kind.Version == "":
		c.fail(rootField+".kind", "needs a group, a version and a kind")
	case !kindName.MatchString(kind.Group + kind.Version + kind.Kind):
		c.fail(rootField+".kind", "may hold only letters, digits, dots and dashes")
	case kind.Group == "" && kind.Kind != "Pod":
		c.fail(rootField+".kind.group", "may be empty only for Pod")
	}
	if root.OwnerRef != "" {
		c.fail(rootField+".ownerRef", "the root has no owner")
	}
	all := []*component{root}
	if n := len(structure.ChildComponents); n > maxChildren {
		c.fail("spec.structureDefinition.childComponents", "has %d components; the limit is %d", n, maxChildren)
		return all
	}
	for i := range structure.ChildComponents {
		child := c.component(fmt.Sprintf("spec.structureDefinition.childComponents[%d]", i), &structure.ChildComponents[i])
		if child.Name != "" && named(all, child.Name) != nil {
			c.fail(child.field+".name", "%q is used twice", child.Name)
		}
		all = append(all, child)
	}
	for _, child := range all[1:] {
		switch parent := named(all, child.OwnerRef); {
		case parent == nil:
			c.fail(child.field+".ownerRef", "%q is not a component", child.OwnerRef)
		case parent.within(child):
			c.fail(child.field+".ownerRef", "%q makes a cycle", child.OwnerRef)
		default:
			child.parent, parent.children = parent, append(parent.children, child)
		}
	}
	return all
}

func (c *compiler) component(field string, definition *v1alpha1.Component) *component {
	if definition.Name == "" {
		c.fail(field+".name", "is required")
	}
	// A manifest that the API server has yet to default may lack a factor.
	count := func(name, text string) *jq.Expression {
		return c.expressionWith(field+".scaleDefinition."+name, text, jq.Options{NullFactors: true})
	}
	scale, selector := definition.ScaleDefinition, definition.PodSelector
	compiled := &component{
		Component: definition, field: field,
		ids:         c.expression(field+".instanceIdPath", definition.InstanceIDPath),
		replicas:    count("replicasPath", scale.ReplicasPath),
		minReplicas: count("minReplicasPath", scale.MinReplicasPath),
		maxReplicas: count("maxReplicasPath", scale.MaxReplicasPath),
		fragments:   c.fragments(field+".specDefinition", definition.SpecDefinition),
		instanceKey: c.expression(field+".podSelector.componentInstanceSelector.idPath", selector.ComponentInstanceSelector.IDPath),
	}
	c.expression(field+".podSelector.replicaSelector.keyPath", selector.ReplicaSelector.KeyPath)
	if (definition.InstanceIDPath == "") != (selector.ComponentInstanceSelector.IDPath == "") {
		c.fail(field, "instanceIdPath and podSelector.componentInstanceSelector need each other")
	}
	if byType := selector.ComponentTypeSelector; byType != nil {
		field += ".podSelector.componentTypeSelector"
		compiled.typeKey = c.expression(field+".keyPath", byType.KeyPath)
		if byType.KeyPath == "" && (byType.Value != nil || len(byType.MatchLabels) == 0) {
			c.fail(field, "needs keyPath, or else matchLabels and no value")
		}
	}
	return compiled
}

func named(components []*component, name string) *component {
	if i := slices.IndexFunc(components, func(c *component) bool { return c.Name == name }); i >= 0 {
		return components[i]
	}
	return nil
}

// lineage yields the component and then each one above it.
func (c *component) lineage() iter.Seq[*component] {
	return func(yield func(*component) bool) {
		for at := c; at != nil && yield(at); {
			at = at.parent
		}
	}
}

// within reports whether c is other or is below it.
func (c *component) within(other *component) bool {
	return c != nil && (c == other || c.parent.within(other))
}

// hasPods reports whether the component's replicas are pods. In a map with no
// templates, those of the lowest components are.
func (c *component) hasPods() bool {
	for above := range c.lineage() {
		if len(above.fragments) > 0 {
			return above == c
		}
	}
	return len(c.children) == 0 && c.ScaleDefinition != v1alpha1.Scale{}
}

// podInput is a pod both as itself and as expressions see it.
type podInput struct {
	*corev1.Pod
	value jq.Value
}

// selects reports whether the component's type selector matches a pod.
func (c *component) selects(pod podInput) (bool, error) {
	selector := c.PodSelector.ComponentTypeSelector
	if selector == nil {
		return false, nil
	}
	for key, want := range selector.MatchLabels {
		if got, ok := pod.Labels[key]; !ok || got != want {
			return false, nil
		}
	}
	if c.typeKey == nil {
		return true, nil
	}
	key, err := c.typeKey.First(pod.value)
	return key != nil && (selector.Value == nil || jq.Text(key) == *selector.Value), err
}

// componentOf returns the component that a pod was made from.
func (m *Map) componentOf(pod podInput) (*component, error) {
	candidates := slices.DeleteFunc(slices.Clone(m.components), func(c *component) bool { return !c.hasPods() })
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	for _, c := range candidates {
		if ok, err := c.selects(pod); ok || err != nil {
			return c, err
		}
	}
	return nil, fmt.Errorf("the pod matches no componentTypeSelector of the map %s", m.definition.Name)
}
