package workloadmap

import (
	"cmp"
	_ "embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/workload/jq"
	"allot.sh/allot/internal/workload/manifest"
)

//go:embed grouping.jq
var groupingLibrary string

// customRule follows spec.grouping. The zero one makes one group of minimum 1.
type customRule struct {
	v1alpha1.Grouping
	sourceName, name, trait, shapeOf, leaf *jq.Expression
}

func (c *compiler) customRule(field string, grouping *v1alpha1.Grouping) *customRule {
	expression := func(name, text string, variables ...string) *jq.Expression {
		return c.expressionWith(field+"."+name, text, jq.Options{Variables: variables, Library: groupingLibrary})
	}
	r := &customRule{
		Grouping: *grouping,
		name:     expression("namePath", grouping.NamePath, "$name", "$uid"),
		trait:    expression("traitPath", grouping.TraitPath),
		shapeOf:  expression("shapePath", grouping.ShapePath, "$workload", "$traits"),
		leaf:     expression("subGroupPath", grouping.SubGroupPath, "$shape"),
	}
	if source := grouping.Source; source != nil {
		r.sourceName = c.required(field+".source.namePath", source.NamePath)
		if source.Kind.Kind == "" || source.Kind.Version == "" {
			c.fail(field+".source.kind", "needs a group, a version and a kind")
		}
		if source.OwnsGroup && grouping.PerPod {
			c.fail(field, "may have perPod or source.ownsGroup, not both")
		}
	}
	return r
}

func (r *customRule) seat(pod podInput, owner metav1.Object) (string, jq.Value, error) {
	usual := v2alpha2.NameFor(owner)
	name, err := r.name.First(pod.value, usual, string(owner.GetUID()))
	if err != nil {
		return "", nil, err
	}
	trait, err := r.trait.First(pod.value)
	return cmp.Or(jq.Text(name), usual), trait, err
}

func (r *customRule) shape(workload, source *view, traits []jq.Value) (*shape, error) {
	value, err := r.shapeOf.First(source.value, workload.value, traits)
	if err != nil {
		return nil, err
	}
	var spec v2alpha2.PodGroupSpec
	if err := jq.Into(value, &spec); err != nil {
		return nil, r.shapeOf.Errorf("%w", manifest.Plainly(err))
	}
	s := newShape(v2alpha2.PodGroupSpec{
		MinMember: spec.MinMember, MinSubGroup: spec.MinSubGroup, SubGroups: spec.SubGroups,
		PriorityClassName: spec.PriorityClassName, TopologyConstraint: spec.TopologyConstraint,
	}, value)
	if together, said := jq.Get(value, "together").(bool); said {
		s.together = &together
	}
	if s.followers, err = followersIn(value); err != nil {
		return nil, r.shapeOf.Errorf("followers: %w", manifest.Plainly(err))
	}
	return s, nil
}

func followersIn(shape jq.Value) (followers []api.Followers, err error) {
	value := jq.Get(shape, "followers")
	if err = checkQuantities(value, false); err == nil {
		err = jq.Into(value, &followers)
	}
	for _, f := range followers {
		for i, name := range f.SubGroups {
			f.SubGroups[i] = dnsLabel(name)
		}
	}
	return followers, err
}

func (r *customRule) subGroup(pod podInput, s *shape) (string, error) {
	leaf, err := r.leaf.First(pod.value, s.value)
	return jq.Text(leaf), err
}

func (r *customRule) gangs(workload *view) ([]Gang, error) {
	s, err := r.shape(workload, workload, []jq.Value{})
	if err != nil || r.Delegate || r.shapeOf != nil && s.value == nil {
		return nil, err
	}
	return []Gang{{MinPods: s.minPods()}}, nil
}
