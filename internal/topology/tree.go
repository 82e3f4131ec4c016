package topology

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Branch is a switch and everything under it.
type Branch struct {
	Switch
	// Tier is the length of the longest way down to a leaf, so 0 for a leaf.
	Tier int
	// Size counts the hosts underneath, at any depth.
	Size     int
	Children []*Branch
	Hosts    []Host
}

// Roots returns the forest, with siblings in the order of their IDs.
func (m *Model) Roots() []*Branch {
	branches := map[string]*Branch{"": {}}
	for _, s := range m.Switches {
		branches[s.ID] = &Branch{Switch: s}
	}
	for _, s := range m.Switches {
		parent := branches[s.Parent]
		parent.Children = append(parent.Children, branches[s.ID])
	}
	for _, h := range m.Hosts {
		leaf := branches[h.Leaf]
		leaf.Hosts = append(leaf.Hosts, h)
	}
	branches[""].measure()
	return branches[""].Children
}

func (b *Branch) measure() {
	b.Size = len(b.Hosts)
	for _, child := range b.Children {
		child.measure()
		b.Tier, b.Size = max(b.Tier, child.Tier+1), b.Size+child.Size
	}
}

// Walk visits the branches depth first, each before those under it. The path
// runs from a root to the branch, and is valid only during the call.
func Walk(roots []*Branch, visit func(b *Branch, path []*Branch)) {
	var descend func(level, path []*Branch)
	descend = func(level, path []*Branch) {
		for _, b := range level {
			here := append(slices.Clip(path), b)
			visit(b, here)
			descend(b.Children, here)
		}
	}
	descend(roots, nil)
}

// Tiers returns the depth of the forest and, for each leaf, its switch at every
// tier, nearest first. Where a path skips a tier or ends early, the switch below
// stands in: all paths are equally long, and none is made to share a switch that it does not.
func (m *Model) Tiers() (depth int, paths map[string][]string) {
	roots := m.Roots()
	for _, root := range roots {
		depth = max(depth, root.Tier+1)
	}
	paths = map[string][]string{}
	Walk(roots, func(b *Branch, path []*Branch) {
		if b.Tier > 0 {
			return
		}
		ids := make([]string, depth)
		for _, above := range slices.Backward(path) {
			for tier := above.Tier; tier < depth; tier++ {
				ids[tier] = above.ID
			}
		}
		paths[b.ID] = ids
	})
	return depth, paths
}

// Summary counts the parts of the model.
func (m *Model) Summary() string {
	depth, leaves := m.Tiers()
	text := fmt.Sprintf("%s, %s, %s", english.Plural(len(m.Hosts), "host", "hosts"), english.Plural(len(leaves), "leaf", "leaves"), english.Plural(depth, "tier", "tiers"))
	domains := map[string]bool{}
	for _, h := range m.Hosts {
		if h.Domain != "" {
			domains[h.Domain] = true
		}
	}
	if len(domains) > 0 {
		text += ", " + english.Plural(len(domains), "accelerator domain", "accelerator domains")
	}
	return text
}

// Title is the switch's ID, with its name and the number of its members if it has any.
func (s Switch) Title() string {
	var notes []string
	if s.Name != "" && s.Name != s.ID {
		notes = append(notes, s.Name)
	}
	if len(s.Members) > 1 {
		notes = append(notes, fmt.Sprintf("and %d more", len(s.Members)-1))
	}
	if notes == nil {
		return s.ID
	}
	return s.ID + " (" + strings.Join(notes, " ") + ")"
}
