package workloadmap

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/workload/jq"
)

// rule is one of the three ways in which a map can group pods. Only shape and
// gangs look at the workload, so only they depend on its size.
type rule interface {
	// seat names a pod's group, which owner will own, and returns the pod's trait, if any.
	seat(pod podInput, owner metav1.Object) (group string, trait jq.Value, err error)
	// shape describes a group whose pods have these distinct traits.
	shape(workload, source *view, traits []jq.Value) (*shape, error)
	// subGroup names a pod's leaf in a shape that has subgroups.
	subGroup(pod podInput, s *shape) (string, error)
	// gangs says what the workload's groups will need, before it has any pods.
	gangs(workload *view) ([]Gang, error)
}

func (c *compiler) rule(m *Map) rule {
	const field = "spec.optimizationInstructions.gangScheduling"
	spec := &m.definition.Spec
	gangs := spec.OptimizationInstructions.GangScheduling
	keyed := c.keyedRule(field+".podGroups", m, gangs.PodGroups)
	switch {
	case spec.Grouping != nil:
		return c.customRule("spec.grouping", spec.Grouping)
	case gangs.PodGroup != nil:
		return c.wholeRule(field+".podGroup", m, gangs.PodGroup)
	case len(gangs.PodGroups) > 0:
		return keyed
	}
	return &customRule{}
}

// view is an object as expressions see it.
type view struct {
	value  jq.Value
	census census // nil until a rule needs it
}

func (v *view) count(m *Map) (all census, err error) {
	if v.census == nil {
		v.census, err = m.census(v.value)
	}
	return v.census, err
}

// shape is the part of a PodGroup's spec that a map decides.
type shape struct {
	spec      v2alpha2.PodGroupSpec
	followers []api.Followers
	together  *bool                 // whether the pods share one group, although the map says perPod; nil if it does not say
	value     jq.Value              // what shapePath yielded
	id        unique.Handle[string] // equal for shapes that give pods the same subgroups
}

// newShape makes the names of subgroups legal, and fills in minMember.
func newShape(spec v2alpha2.PodGroupSpec, value jq.Value) *shape {
	for i := range spec.SubGroups {
		sub := &spec.SubGroups[i]
		sub.Name, sub.Parent = dnsLabel(sub.Name), dnsLabel(sub.Parent)
	}
	s := &shape{spec: spec, value: value, id: unique.Make(jq.Text(value))}
	if spec.MinMember == nil && spec.MinSubGroup == nil {
		s.spec.MinMember = new(int32(s.minPods()))
	}
	return s
}

// minPods is the fewest pods that satisfy the shape.
func (s *shape) minPods() int {
	if len(s.spec.SubGroups) == 0 {
		return int(*cmp.Or(s.spec.MinMember, new(int32(1))))
	}
	children := map[string][]v2alpha2.SubGroup{}
	for _, sub := range s.spec.SubGroups {
		children[sub.Parent] = append(children[sub.Parent], sub)
	}
	var need func(v2alpha2.SubGroup) int
	need = func(sub v2alpha2.SubGroup) (pods int) {
		below := children[sub.Name]
		delete(children, sub.Name) // so that a repeated name cannot loop
		if sub.MinMember != nil {
			return int(*sub.MinMember)
		}
		needs := make([]int, len(below))
		for i, child := range below {
			needs[i] = need(child)
		}
		slices.Sort(needs)
		for i, n := range needs {
			if sub.MinSubGroup == nil || i < int(*sub.MinSubGroup) {
				pods = sum(pods, n)
			}
		}
		return pods
	}
	return need(v2alpha2.SubGroup{MinSubGroup: s.spec.MinSubGroup})
}

var notInLabel = regexp.MustCompile(`[^a-z0-9-]`)

// dnsLabel returns a name as it is if a subgroup may have it, and otherwise the nearest that it may.
func dnsLabel(name string) string {
	label := strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if len(label) > validation.DNS1123LabelMaxLength || label == "" && name != "" {
		return fmt.Sprintf("%.54s-%.4x", cmp.Or(label, "x"), sha256.Sum256([]byte(name)))
	}
	return label
}
