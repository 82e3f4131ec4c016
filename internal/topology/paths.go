package topology

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Placement is a host and the switches above it, outermost first, as clouds report them.
type Placement struct {
	Host
	Path []string
}

// FromPaths merges the paths of hosts into a forest. An ID that turns up in
// several places stands for several switches, each of which gets a suffix.
func FromPaths(placements []Placement, warn Warn) (*Model, error) {
	const separator = "\x00"
	places := map[string][]string{} // for each ID, the paths that end in it
	seen := map[string]bool{}
	leaves := make([]string, len(placements))
	for i, p := range placements {
		if len(p.Path) > MaxTiers {
			return nil, fmt.Errorf("host %.80q is under more than the limit of %d tiers", p.Name, MaxTiers)
		}
		for _, id := range p.Path {
			if id == "" {
				continue
			}
			leaves[i] += separator + Printable(id)
			if !seen[leaves[i]] {
				seen[leaves[i]] = true
				places[Printable(id)] = append(places[Printable(id)], leaves[i])
			}
		}
	}

	ids := map[string]string{}
	var reused []string
	for id, paths := range places {
		ids[paths[0]] = id
		if len(paths) > 1 {
			reused = append(reused, id)
			for _, path := range paths {
				ids[path] = fmt.Sprintf("%s-%.4x", id, sha256.Sum256([]byte(path)))
			}
		}
	}
	warn.List("switch IDs found in more than one place, told apart by a suffix", reused)

	var switches []Switch
	for path, id := range ids {
		switches = append(switches, Switch{ID: id, Parent: ids[path[:strings.LastIndex(path, separator)]]})
	}
	slices.SortFunc(switches, func(a, b Switch) int { return strings.Compare(a.ID, b.ID) })
	hosts := make([]Host, len(placements))
	for i, p := range placements {
		hosts[i] = p.Host
		hosts[i].Leaf = ids[leaves[i]]
	}
	return New(switches, hosts, warn)
}
