package workloadmap

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/workload/jq"
)

// keyedRule follows gangScheduling.podGroups: one group for each distinct list of keys.
//
// The format does not say how many pods share a key, so that is inferred. A key
// whose value is the workload's name or UID divides nothing, and one that reads a
// replicaSelector divides the workload into copies. With only such keys, a group
// spans all members that have them. Any other key is taken to set one instance
// of one member apart.
type keyedRule struct {
	members []*member
	m       *Map
}

type member struct {
	v1alpha1.Member
	gang          string
	component     *component
	keys, filters []*jq.Expression
}

// span is the trait of a pod under a keyedRule.
type span struct {
	Member   int    `json:"member"`
	Instance string `json:"instance"`
	Apart    bool   `json:"apart"`
}

func (c *compiler) keyedRule(field string, m *Map, gangs []v1alpha1.KeyedGang) *keyedRule {
	r := &keyedRule{m: m}
	for i, gang := range gangs {
		for j, definition := range gang.Members {
			field := fmt.Sprintf("%s[%d].members[%d]", field, i, j)
			expressions := func(name string, texts []string) (list []*jq.Expression) {
				for k, text := range texts {
					list = append(list, c.required(fmt.Sprintf("%s.%s[%d]", field, name, k), text))
				}
				return list
			}
			component := named(m.components, definition.ComponentName)
			if component == nil {
				c.fail(field+".componentName", "%q is not a component", definition.ComponentName)
			}
			r.members = append(r.members, &member{
				definition, gang.Name, component, expressions("groupByKeyPaths", definition.GroupByKeyPaths), expressions("filters", definition.Filters),
			})
		}
	}
	return r
}

func (r *keyedRule) seat(pod podInput, owner metav1.Object) (string, jq.Value, error) {
	own, err := r.m.componentOf(pod)
	if err != nil {
		return "", nil, err
	}
	var s span
	if s.Member, err = r.memberOf(pod, own); err != nil {
		return "", nil, err
	}
	member, name := r.members[s.Member], "pg-"+string(owner.GetUID())
	for i, e := range member.keys {
		key, err := e.Key(pod.value)
		if err != nil {
			return "", nil, err
		}
		name += "-" + key
		wide := key == owner.GetName() || key == string(owner.GetUID()) || member.repeatedBy(member.GroupByKeyPaths[i]) != nil
		s.Apart = s.Apart || !wide || member.setsApart(member.GroupByKeyPaths[i])
	}
	if s.Apart && member.component == own && own.instanceKey != nil {
		if s.Instance, err = own.instanceKey.Key(pod.value); err != nil {
			return "", nil, err
		}
	}
	trait, err := jq.From(s)
	return name, trait, err
}

// memberOf finds the first member that takes a pod, trying its own component and then those above.
func (r *keyedRule) memberOf(pod podInput, own *component) (int, error) {
	for c := range own.lineage() {
		for i, member := range r.members {
			if member.component != c {
				continue
			}
			if ok, err := member.passes(pod); ok || err != nil {
				return i, err
			}
		}
	}
	return 0, fmt.Errorf("no member of the map's podGroups takes this pod of the component %s", own.Name)
}

func (m *member) passes(pod podInput) (bool, error) {
	for _, filter := range m.filters {
		if result, err := filter.Key(pod.value); result != "true" {
			return false, err
		}
	}
	return true, nil
}

func reads(expression, other string) bool { return other != "" && strings.Contains(expression, other) }

// repeatedBy returns the component, at or above the member, whose copies a key tells apart.
func (m *member) repeatedBy(keyPath string) *component {
	for c := range m.component.lineage() {
		if reads(keyPath, c.PodSelector.ReplicaSelector.KeyPath) {
			return c
		}
	}
	return nil
}

// setsApart reports whether a key is the one that names the member or its instance.
func (m *member) setsApart(keyPath string) bool {
	selector := m.component.PodSelector
	return reads(keyPath, selector.ComponentInstanceSelector.IDPath) ||
		selector.ComponentTypeSelector != nil && reads(keyPath, selector.ComponentTypeSelector.KeyPath)
}

func (r *keyedRule) shape(workload, _ *view, traits []jq.Value) (*shape, error) {
	var spans []span
	if err := jq.Into(traits, &spans); err != nil {
		return nil, err
	}
	all, err := workload.count(r.m)
	if err != nil {
		return nil, err
	}
	for _, s := range spans {
		c := r.members[s.Member].component
		if s.Instance != "" && !slices.ContainsFunc(all[c], func(in instance) bool { return in.id == s.Instance }) {
			return nil, fmt.Errorf("the workload has no %s called %q", c.Name, s.Instance)
		}
	}
	return newShape(v2alpha2.PodGroupSpec{MinMember: new(int32(max(r.need(all, spans), 1)))}, nil), nil
}

// need counts the pods of a group, each component or instance once.
func (r *keyedRule) need(all census, spans []span) (pods int) {
	type part struct {
		*component
		instance string
	}
	parts := map[part]int{}
	for _, s := range spans {
		for _, m := range r.members {
			if own := r.members[s.Member]; m == own || !s.Apart && m.sharesKeys(own) {
				parts[part{m.component, s.Instance}] = m.need(all, s)
			}
		}
	}
	for p, n := range parts {
		covered := false
		for above := range p.parent.lineage() {
			covered = covered || parts[part{above, ""}] > 0
		}
		if !covered {
			pods = sum(pods, n)
		}
	}
	return pods
}

func (m *member) sharesKeys(other *member) bool {
	return m.gang == other.gang && slices.Equal(m.GroupByKeyPaths, other.GroupByKeyPaths) && slices.Equal(m.Filters, other.Filters)
}

// need counts the member's pods in one group.
func (m *member) need(all census, s span) int {
	c := m.component
	pods := all.pods(c, s.Instance, minimum)
	if !s.Apart {
		pods = product(pods, all.repeats(c, minimum))
	}
	for _, keyPath := range m.GroupByKeyPaths {
		switch repeated := m.repeatedBy(keyPath); {
		case repeated == c && len(c.children) > 0:
			return pods / all.copies(c, s.Instance, minimum)
		case repeated != nil && repeated != c && !s.Apart:
			return pods / all.copies(repeated, "", minimum)
		}
	}
	return pods
}

func (r *keyedRule) subGroup(podInput, *shape) (string, error) { return "", nil }

func (r *keyedRule) gangs(workload *view) (gangs []Gang, err error) {
	all, err := workload.count(r.m)
	if err != nil {
		return nil, err
	}
	for i, m := range r.members {
		if !slices.ContainsFunc(m.GroupByKeyPaths, m.setsApart) {
			if !slices.ContainsFunc(r.members[:i], m.sharesKeys) {
				gangs = append(gangs, Gang{m.gang, r.need(all, []span{{Member: i}})})
			}
			continue
		}
		for _, in := range all[m.component] {
			name := strings.TrimSuffix(m.ComponentName+"/"+in.id, "/")
			gangs = append(gangs, Gang{name, r.need(all, []span{{i, in.id, true}})})
		}
	}
	return slices.DeleteFunc(gangs, func(g Gang) bool { return g.MinPods == 0 }), nil
}
