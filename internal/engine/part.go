package engine

import (
	"cmp"
	"fmt"
	"slices"

	"allot.sh/allot/internal/engine/sorted"
	"allot.sh/allot/internal/model"
)

// maxPartDepth bounds how deeply subgroups may nest.
const maxPartDepth = 16

// part is a group's root or one of its subgroups. Only leaves have pods.
type part struct {
	parent   *part
	children []*part // sorted by name
	min      int     // pods in a leaf, children otherwise
	locality *locality
	located  bool // it or a part below it has a locality

	counts  [states]int32
	running model.Amounts // of its bound pods
	// Among its pods are so many stand-ins, and of those so many are held.
	standIns, vacant int

	life
	followers *model.Followers // of a leaf that has some

	// In the current trial:
	doomed       bool // all of it is a victim
	passedOver   bool // left out of the step, since its pods did not fit
	taken        int  // how many of its pods are victims by themselves
	takenAmounts model.Amounts

	pods    []*pod // in no order
	waiting sorted.Set[*pod]
	name    string
}

// buildParts makes the tree of parts anew, with no pods. An invalid or unknown
// group has no leaves, so all its pods are strays.
func (e *Engine) buildParts(g *group) {
	e.releaseLabelTopologies(g)
	e.buildTree(g)
	e.expectFollowers(g)
	g.recallLife()
}

func (e *Engine) buildTree(g *group) {
	g.root, g.strays, g.leafParts, g.problem, g.fault = part{min: g.Min}, nil, nil, g.Problem, nil
	if g.Barred != "" {
		g.fault = &model.Reason{Code: model.Barred, Text: g.Barred}
	}
	e.locate(g, &g.root, g.Locality)
	if len(g.Subgroups) == 0 || g.problem != "" {
		return
	}
	parts := make(map[string]*part, len(g.Subgroups))
	for _, s := range g.Subgroups {
		parts[s.Name] = &part{name: s.Name, min: s.Min}
	}
	if g.problem = linkParts(&g.root, parts, g.Subgroups); g.problem != "" {
		g.root.children = nil
		return
	}
	for _, s := range g.Subgroups {
		e.locate(g, parts[s.Name], s.Locality)
	}
	g.root.sortChildren()
	for name, x := range parts {
		if x.sortChildren(); len(x.children) > 0 {
			delete(parts, name)
		}
	}
	g.leafParts = parts
}

func linkParts(root *part, parts map[string]*part, subgroups []model.Subgroup) (problem string) {
	for _, s := range subgroups {
		x, parent := parts[s.Name], parts[s.Parent]
		if s.Parent == "" {
			parent = root
		}
		switch {
		case s.Name == "":
			return "a subgroup has no name"
		case x.parent != nil:
			return fmt.Sprintf("subgroup %q is listed twice", s.Name)
		case parent == nil:
			return fmt.Sprintf("subgroup %q has the parent %q, which does not exist", s.Name, s.Parent)
		}
		x.parent, parent.children = parent, append(parent.children, x)
	}
	for _, s := range subgroups {
		start := parts[s.Name]
		for x, depth := start.parent, 1; x != root; x, depth = x.parent, depth+1 {
			if x == start {
				return fmt.Sprintf("the parents of subgroup %q form a cycle", s.Name)
			}
			if depth == maxPartDepth {
				return fmt.Sprintf("subgroup %q is nested more than %d deep, or its parents form a cycle", s.Name, maxPartDepth)
			}
		}
	}
	return ""
}

func (x *part) sortChildren() {
	slices.SortFunc(x.children, func(a, b *part) int { return cmp.Compare(a.name, b.name) })
}

// leafFor returns the part that a pod with this subgroup label belongs to.
func (g *group) leafFor(subgroup string) *part {
	if leaf := g.leafParts[subgroup]; leaf != nil {
		return leaf
	}
	if g.valid() && len(g.Subgroups) == 0 && (subgroup == "" || subgroup == "default") {
		return &g.root
	}
	if g.strays == nil {
		g.strays = &part{}
	}
	return g.strays
}

func (x *part) eachPod(yield func(*pod) bool) bool {
	for _, p := range x.pods {
		if !yield(p) {
			return false
		}
	}
	for _, child := range x.children {
		if !child.eachPod(yield) {
			return false
		}
	}
	return true
}

func (x *part) eachPart(visit func(*part)) {
	visit(x)
	for _, child := range x.children {
		child.eachPart(visit)
	}
}

func (x *part) eachLeaf(visit func(*part)) {
	x.eachPart(func(below *part) {
		if len(below.children) == 0 {
			visit(below)
		}
	})
}

// partsByName has the root under the empty name.
func (g *group) partsByName() map[string]*part {
	parts := make(map[string]*part, len(g.Subgroups)+1)
	g.root.eachPart(func(x *part) { parts[x.name] = x })
	return parts
}

func (x *part) contains(other *part) bool {
	for ; other != nil; other = other.parent {
		if other == x {
			return true
		}
	}
	return false
}

// census counts the pods of a leaf that go towards its minimum, for one purpose or another.
type census func(leaf *part) int

func (x *part) count(of ...state) (n int) {
	for _, s := range of {
		n += int(x.counts[s])
	}
	return n
}

// active is the census of pods that need no place found for them.
func active(x *part) int { return seated(x) + finished(x) }

// seated is the census of pods that have their places.
func seated(x *part) int { return x.count(held, binding, bound) }

// staying is the census of pods that would still run after the current trial's evictions.
func staying(x *part) int {
	if x.doomed {
		return 0
	}
	return x.count(binding, bound) + finished(x) - x.taken
}

// progress returns how much the part has of what its minimum counts.
func (x *part) progress(have census) (n int) {
	if len(x.children) == 0 {
		return have(x)
	}
	for _, child := range x.children {
		if child.satisfied(have) {
			n++
		}
	}
	return n
}

func (x *part) satisfied(have census) bool { return !x.doomed && x.progress(have) >= x.min }

// total adds a census up over the leaves.
func (x *part) total(have census) int {
	n := have(x)
	for _, child := range x.children {
		n += child.total(have)
	}
	return n
}

// minPods returns the fewest pods that can satisfy the part.
func (x *part) minPods() (n int) {
	if len(x.children) == 0 {
		return x.min
	}
	each := make([]int, len(x.children))
	for i, child := range x.children {
		each[i] = child.minPods()
	}
	slices.Sort(each)
	for _, pods := range each[:min(x.min, len(each))] {
		n += pods
	}
	return n
}

// hasOptions reports whether the part could be satisfied, or grow, in more than one way.
func (x *part) hasOptions() bool {
	return x.min < len(x.children) || len(x.children) > 1 && x.satisfied(active) || slices.ContainsFunc(x.children, (*part).hasOptions)
}
