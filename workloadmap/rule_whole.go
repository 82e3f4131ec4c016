package workloadmap

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/workload/jq"
)

// wholeRule follows gangScheduling.podGroup: one group, with a subgroup for each listed component.
type wholeRule struct {
	*v1alpha1.WholeGang
	m *Map
}

func (c *compiler) wholeRule(field string, m *Map, gang *v1alpha1.WholeGang) *wholeRule {
	if gang.Name == "" {
		c.fail(field+".name", "is required")
	}
	for i, sub := range gang.SubGroups {
		if named(m.components, sub.ComponentName) == nil {
			c.fail(fmt.Sprintf("%s.subGroups[%d].componentName", field, i), "%q is not a component", sub.ComponentName)
		}
	}
	return &wholeRule{gang, m}
}

func (r *wholeRule) seat(_ podInput, owner metav1.Object) (string, jq.Value, error) {
	return "pg-" + string(owner.GetUID()) + "-" + r.Name, nil, nil
}

func (r *wholeRule) shape(workload, _ *view, _ []jq.Value) (*shape, error) {
	all, err := workload.count(r.m)
	if err != nil {
		return nil, err
	}
	need := func(c *component) *int32 {
		return new(int32(product(all.pods(c, "", minimum), all.repeats(c, minimum))))
	}
	spec := v2alpha2.PodGroupSpec{TopologyConstraint: constraint(r.Topology)}
	for _, sub := range r.SubGroups {
		spec.SubGroups = append(spec.SubGroups, v2alpha2.SubGroup{
			Name: sub.ComponentName, MinMember: need(named(r.m.components, sub.ComponentName)), TopologyConstraint: constraint(sub.Topology),
		})
	}
	if len(r.SubGroups) > 0 {
		spec.MinSubGroup = new(int32(len(r.SubGroups)))
	} else {
		spec.MinMember = new(max(*need(r.m.components[0]), 1))
	}
	return newShape(spec, nil), nil
}

func constraint(t v1alpha1.Topology) v2alpha2.TopologyConstraint {
	if t.RequiredTopologyLevel == "" && (t.TopologyName == "" || t.PreferredTopologyLevel == "") {
		return v2alpha2.TopologyConstraint{}
	}
	return v2alpha2.TopologyConstraint{
		Topology: t.TopologyName, RequiredTopologyLevel: t.RequiredTopologyLevel, PreferredTopologyLevel: t.PreferredTopologyLevel,
	}
}

func (r *wholeRule) subGroup(pod podInput, _ *shape) (string, error) {
	own, _ := r.m.componentOf(pod) // a selector on a component without a template may still match
	for _, sub := range r.SubGroups {
		top := named(r.m.components, sub.ComponentName)
		if own.within(top) {
			return top.Name, nil
		}
		for _, c := range r.m.components {
			if ok, err := c.selects(pod); err != nil || ok && c.within(top) {
				return top.Name, err
			}
		}
	}
	return "", errors.New("the pod matches no componentTypeSelector of the map's subGroups")
}

func (r *wholeRule) gangs(workload *view) ([]Gang, error) {
	s, err := r.shape(workload, workload, nil)
	if err != nil {
		return nil, err
	}
	return []Gang{{MinPods: s.minPods()}}, nil
}
