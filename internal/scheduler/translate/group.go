package translate

import (
	"cmp"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

const (
	// defaultPriority applies when neither the group's class nor a default class exists.
	defaultPriority = 50
	// protectedPriority is the lowest that is not preemptible by default.
	protectedPriority = 100
)

// Classes holds the cluster's priority classes by name.
type Classes map[string]*schedulingv1.PriorityClass

// resolve returns the named class or else the default one, if there is one.
func (c Classes) resolve(name string) (class *schedulingv1.PriorityClass) {
	if class = c[name]; class != nil {
		return class
	}
	for _, other := range c {
		if other.GlobalDefault && (class == nil || other.Value < class.Value) {
			class = other
		}
	}
	return class
}

// stated returns the class that a group's work has chosen, if it exists.
func (c Classes) stated(group *v2alpha2.PodGroup) string {
	name := group.Spec.PriorityClassName
	class := c[name]
	if class == nil {
		return ""
	}
	defaultOfKind := group.Annotations[api.DefaultClassAnnotation] == name
	// The API server writes the cluster's default into each pod that names no class, and the grouper finds it there.
	defaultOfCluster := class.GlobalDefault && group.Annotations[api.TopOwnerAnnotation] != "" && group.Labels[api.PriorityClassLabel] != name
	if defaultOfKind || defaultOfCluster {
		return ""
	}
	return name
}

// PreemptibilityAt returns the preemptibility of work that states none.
func PreemptibilityAt(priority int) model.Preemptibility {
	if priority >= protectedPriority {
		return model.NonPreemptible
	}
	return model.Preemptible
}

// GroupID identifies a PodGroup to the engine.
func GroupID(namespace, name string) model.GroupID { return model.GroupID(namespace + "/" + name) }

// Group translates a PodGroup.
func Group(group *v2alpha2.PodGroup, classes Classes) model.Group {
	var p problems
	spec := &group.Spec
	g := model.Group{
		ID: GroupID(group.Namespace, group.Name), Queue: spec.Queue, Pool: Pool(group.Labels), Created: group.CreationTimestamp.Time,
		Class: classes.stated(group), Priority: defaultPriority, StatesPreemptibility: spec.Preemptibility != "",
		BrokenGrace: p.duration("spec.stalenessGracePeriod", spec.StalenessGracePeriod, true),
		History:     readHistory(group.Annotations),
		Waited:      len(group.Status.SchedulingConditions) > 0,
		Parked:      parked(group),
	}
	if class := classes.resolve(spec.PriorityClassName); class != nil {
		g.Priority = int(class.Value)
		g.NeverPreempts = class.PreemptionPolicy != nil && *class.PreemptionPolicy == corev1.PreemptNever
	}
	switch spec.Preemptibility {
	case "":
		g.Preemptibility = PreemptibilityAt(g.Priority)
	case v2alpha2.Preemptible:
	case v2alpha2.SemiPreemptible:
		g.Preemptibility = model.SemiPreemptible
	case v2alpha2.NonPreemptible:
		g.Preemptibility = model.NonPreemptible
	default:
		g.Preemptibility = PreemptibilityAt(g.Priority)
		p.add("spec.preemptibility is %q, not preemptible, semi-preemptible or non-preemptible", spec.Preemptibility)
	}
	if spec.SafeToDisrupt != nil {
		if g.Mobility = model.MoveNever; *spec.SafeToDisrupt {
			g.Mobility = model.MoveAlways
		}
	}
	if delay := p.duration("spec.preemptionDelay", spec.PreemptionDelay, false); delay != nil {
		g.PreemptionDelay = *delay
	}
	p.readTerms(group, &g)
	g.Min, g.Subgroups = p.minimums(spec)
	g.Locality = p.locality("spec.topologyConstraint", spec.TopologyConstraint)
	g.Followers = p.followers(group.Annotations[api.FollowersAnnotation])
	g.Problem = p.first
	return g
}

// minimums reads the tree of subgroups. The engine checks that it is a tree.
func (p *problems) minimums(spec *v2alpha2.PodGroupSpec) (root int, subgroups []model.Subgroup) {
	minimum := func(what string, given *int32, otherwise int) int {
		if given == nil {
			return otherwise
		}
		if *given < 0 {
			p.add("%s is negative", what)
		}
		return int(*given)
	}
	if len(spec.SubGroups) == 0 {
		return minimum("spec.minMember", spec.MinMember, 1), nil
	}
	if count := len(spec.SubGroups); count > maxSubgroups {
		p.add("%s", tooMany(count, maxSubgroups, "subgroups"))
		return 1, nil
	}
	children := map[string]int{}
	for _, s := range spec.SubGroups {
		children[s.Parent]++
	}
	ofChildren := func(what string, given *int32, count int) int {
		n := minimum(what, given, count)
		if n > count && count > 0 {
			p.add("%s is %d, with only %s to choose from", what, n, english.Plural(count, "subgroup", "subgroups"))
		}
		return n
	}
	for _, s := range spec.SubGroups {
		sub := model.Subgroup{Name: s.Name, Parent: s.Parent, Locality: p.locality("topologyConstraint of subgroup "+s.Name, s.TopologyConstraint)}
		switch {
		case children[s.Name] > 0:
			sub.Min = ofChildren("minSubGroup of subgroup "+s.Name, s.MinSubGroup, children[s.Name])
		case s.MinSubGroup != nil:
			p.add("subgroup %q has minSubGroup and no children", s.Name)
		case s.MinMember == nil:
			p.add("subgroup %q has neither minMember nor children", s.Name)
		default:
			sub.Min = minimum("minMember of subgroup "+s.Name, s.MinMember, 0)
		}
		subgroups = append(subgroups, sub)
	}
	return ofChildren("spec.minSubGroup", spec.MinSubGroup, children[""]), subgroups
}

// parked reports whether the group asked for one try in each pool, and has had it in this one.
func parked(group *v2alpha2.PodGroup) bool {
	conditions := group.Status.SchedulingConditions
	if backoff := group.Spec.SchedulingBackoff; backoff == nil || *backoff != 1 || len(conditions) == 0 {
		return false
	}
	newest := conditions[len(conditions)-1]
	return newest.NodePool == cmp.Or(Pool(group.Labels), api.DefaultNodePool)
}
