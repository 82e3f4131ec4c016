package workloadmap

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/workload/jq"
)

// Group is a PodGroup that a workload needs.
type Group struct {
	Name  string
	Owner metav1.OwnerReference
	// Source is the object that spec.grouping.source names, or nil.
	Source *unstructured.Unstructured
	// Spec has the fields that a map decides: the minimums, the subgroups and,
	// if the map overrides them, the class and the topology constraint.
	Spec    v2alpha2.PodGroupSpec
	Members []Member
	// Followers are the members that are made only once others have nodes.
	Followers []api.Followers
}

// Member is a pod in a group.
type Member struct {
	Pod *corev1.Pod
	// SubGroup is empty in a group that has no subgroups.
	SubGroup string
}

// Grouping divides one workload's pods into groups, again and again as they
// change. It tells by resourceVersion what has, and evaluates only that.
// It is not safe for concurrent use.
type Grouping struct {
	m       *Map
	views   memo[string, *view]
	shapes  memo[shapeKey, outcome[*shape]]
	seats   memo[string, *seat]
	tooSlow error // set for the rest of a call, once an expression is stopped on one pod
}

// Finder returns an object in the workload's namespace.
type Finder func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error)

type shapeKey struct{ workload, source, traits string }

type outcome[T any] struct {
	value T
	err   error
}

// seat is what is known of one version of a pod.
type seat struct {
	source outcome[string] // the name of its source
	// The group and trait hold for one owner, and the subgroup for one shape.
	owner    metav1.OwnerReference
	group    outcome[string]
	trait    jq.Value
	traitKey string
	shape    unique.Handle[string]
	subGroup outcome[string]
}

// forming is a group while its pods are being gathered.
type forming struct {
	Group
	seats  []*seat
	traits map[string]jq.Value
	perPod bool
}

// NewGrouping returns a grouping for one workload of the map's kind.
func (m *Map) NewGrouping() *Grouping { return &Grouping{m: m} }

// Groups returns the groups of these pods, in the order of their first pods, and
// why any other pod has none. Find is called only if the map names a source.
func (g *Grouping) Groups(workload *unstructured.Unstructured, pods []*corev1.Pod, find Finder) ([]Group, map[*corev1.Pod]error) {
	defer g.sweep()
	failed := map[*corev1.Pod]error{}
	sources := map[string]outcome[*unstructured.Unstructured]{}
	findOnce := func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
		found, ok := sources[name]
		if !ok {
			found.value, found.err = find(kind, name)
			sources[name] = found
		}
		return found.value, found.err
	}
	perPod := g.isPerPod(workload, pods)
	var order []*forming
	byName := map[string]*forming{}
	for _, pod := range pods {
		s, source, err := g.seat(workload, pod, perPod, findOnce)
		if err != nil {
			failed[pod] = err
			continue
		}
		f := byName[s.group.value]
		if f == nil {
			f = &forming{Group: Group{Name: s.group.value, Owner: s.owner}, perPod: perPod, traits: map[string]jq.Value{}}
			byName[f.Name], order = f, append(order, f)
		}
		f.Source, f.Members, f.seats = cmp.Or(f.Source, source), append(f.Members, Member{Pod: pod}), append(f.seats, s)
		if s.trait != nil {
			f.traits[s.traitKey] = s.trait
		}
	}
	var groups []Group
	for _, f := range order {
		if group := g.finish(workload, f, failed); len(group.Members) > 0 {
			groups = append(groups, group)
		}
	}
	return groups, failed
}

// isPerPod reports whether each pod has a group of its own. Where the map's shape puts them together, pods that run apart
// stay so: they may lie in several pools, and a rolling update makes too few at a time for a new gang.
func (g *Grouping) isPerPod(workload *unstructured.Unstructured, pods []*corev1.Pod) bool {
	custom, _ := g.m.rule.(*customRule)
	if custom == nil || !custom.PerPod {
		return false
	}
	usual := v2alpha2.NameFor(workload)
	var inUsual, inParents, runsElsewhere bool
	for _, pod := range pods {
		group := pod.Annotations[api.PodGroupAnnotation]
		inUsual = inUsual || group == usual
		inParents = inParents || (group != "" && group == ParentsGroup(pod))
		runsElsewhere = runsElsewhere || (group != "" && group != usual && pod.Spec.NodeName != "")
	}
	shape, err := g.shape(workload, &forming{})
	switch {
	case err != nil || shape.together == nil:
		return !inUsual
	case !*shape.together:
		return true
	case shape.minPods() > 1:
		return runsElsewhere
	}
	return runsElsewhere && !inUsual && !inParents
}

// ParentsGroup names the group that a pod would share only with the pods of the same owner, such as a ReplicaSet.
// It is empty for a pod that has no owner.
func ParentsGroup(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return v2alpha2.NameFor(&metav1.ObjectMeta{Name: pod.OwnerReferences[0].Name, UID: pod.OwnerReferences[0].UID})
}

// seat finds a pod's source and the name of its group.
func (g *Grouping) seat(workload *unstructured.Unstructured, pod *corev1.Pod, perPod bool, find Finder) (s *seat, source *unstructured.Unstructured, err error) {
	custom, _ := g.m.rule.(*customRule)
	custom = cmp.Or(custom, &customRule{})
	input := podInput{Pod: pod}
	s = g.seats.get(version(pod), func() *seat {
		if custom.Source == nil {
			return &seat{}
		}
		return &seat{source: g.onPod(&input, func() (string, error) {
			name, err := custom.sourceName.First(input.value)
			return jq.Text(name), err
		})}
	})
	if err = s.source.err; s.source.value != "" {
		source, err = find(schema.GroupVersionKind(custom.Source.Kind), s.source.value)
	}
	if err != nil {
		return nil, nil, err
	}

	owner, kind := metav1.Object(workload), workload.GroupVersionKind()
	switch {
	case perPod:
		owner, kind = pod, corev1.SchemeGroupVersion.WithKind("Pod")
	case source != nil && custom.Source.OwnsGroup:
		owner, kind = source, source.GroupVersionKind()
	}
	if s.owner.Kind != kind.Kind || s.owner.UID != owner.GetUID() {
		s.owner = metav1.OwnerReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID()}
		s.group = g.onPod(&input, func() (name string, err error) {
			if name, s.trait, err = g.m.rule.seat(input, owner); err == nil && len(validation.IsDNS1123Subdomain(name)) > 0 {
				err = fmt.Errorf("its group would be called %q, which is not a DNS subdomain", name)
			}
			return name, err
		})
		s.traitKey = jq.Text([]jq.Value{s.trait})
	}
	return s, source, s.group.err
}

// finish gives a group its shape and each of its pods a subgroup.
func (g *Grouping) finish(workload *unstructured.Unstructured, f *forming, failed map[*corev1.Pod]error) Group {
	shape, err := g.shape(workload, f)
	if err == nil && f.perPod && shape.together != nil && *shape.together {
		shape = newShape(v2alpha2.PodGroupSpec{}, nil) // its minimum is not one pod's
	}
	members := f.Members[:0]
	for i, member := range f.Members {
		s := f.seats[i]
		switch {
		case err != nil:
			s.shape, s.subGroup = unique.Handle[string]{}, outcome[string]{err: err}
		case len(shape.spec.SubGroups) == 0:
			s.shape, s.subGroup = unique.Handle[string]{}, outcome[string]{}
		case s.shape != shape.id:
			input := podInput{Pod: member.Pod}
			s.shape, s.subGroup = shape.id, g.onPod(&input, func() (string, error) {
				leaf, err := g.m.rule.subGroup(input, shape)
				if err == nil && leaf == "" {
					err = errors.New("the map gives the pod no subgroup, though its group has subgroups")
				}
				return dnsLabel(leaf), err
			})
		}
		if s.subGroup.err != nil {
			failed[member.Pod] = s.subGroup.err
			continue
		}
		members = append(members, Member{member.Pod, s.subGroup.value})
		f.Spec, f.Followers = shape.spec, shape.followers
	}
	f.Members = members
	return f.Group
}

func (g *Grouping) shape(workload *unstructured.Unstructured, f *forming) (*shape, error) {
	source, keys := cmp.Or(f.Source, workload), slices.Sorted(maps.Keys(f.traits))
	made := g.shapes.get(shapeKey{version(workload), version(source), strings.Join(keys, "")}, func() (made outcome[*shape]) {
		traits := make([]jq.Value, len(keys))
		for i, key := range keys {
			traits[i] = f.traits[key]
		}
		made.value, made.err = g.m.rule.shape(g.view(workload), g.view(source), traits)
		return made
	})
	return made.value, made.err
}

func (g *Grouping) view(object *unstructured.Unstructured) *view {
	return g.views.get(version(object), func() *view {
		value, _ := jq.From(object.Object) // it came from JSON
		return &view{value: value}
	})
}

// onPod runs expressions on a pod, converting it first if need be.
func (g *Grouping) onPod(pod *podInput, run func() (string, error)) (o outcome[string]) {
	if o.err = g.tooSlow; o.err == nil && pod.value == nil {
		pod.value, o.err = jq.From(pod.Pod)
	}
	if o.err == nil {
		o.value, o.err = run()
	}
	if errors.Is(o.err, jq.ErrTooSlow) {
		g.tooSlow = o.err
	}
	return o
}

func (g *Grouping) sweep() {
	g.views.sweep()
	g.shapes.sweep()
	g.seats.sweep()
	g.tooSlow = nil
}

func version(object metav1.Object) string {
	return object.GetName() + "/" + string(object.GetUID()) + "/" + object.GetResourceVersion()
}

// memo keeps a value for as long as it is asked for between every two sweeps.
type memo[K comparable, V any] struct{ fresh, stale map[K]V }

func (m *memo[K, V]) get(key K, compute func() V) V {
	value, ok := m.fresh[key]
	if ok {
		return value
	}
	if value, ok = m.stale[key]; !ok {
		value = compute()
	}
	if m.fresh == nil {
		m.fresh = make(map[K]V, len(m.stale))
	}
	m.fresh[key] = value
	return value
}

func (m *memo[K, V]) sweep() { m.fresh, m.stale = nil, m.fresh }
