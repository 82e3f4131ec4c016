package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"allot.sh/allot/internal/topology"
)

// Named is one entry of topology.yaml.
type Named struct {
	Name string
	// Plugin is tree, block or flat.
	Plugin string
	// Nodes are its members; nil for all hosts.
	Nodes []string
}

// ParseNamed reads NAME=PLUGIN or NAME=PLUGIN:HOSTLIST.
func ParseNamed(text string) (n Named, err error) {
	name, rest, _ := strings.Cut(text, "=")
	plugin, list, limited := strings.Cut(rest, ":")
	if !isFit(name, maxSwitchName) || !slices.Contains([]string{"tree", "block", "flat"}, plugin) || limited && list == "" {
		return Named{}, fmt.Errorf("%q is not NAME=tree, NAME=block or NAME=flat, with or without :HOSTLIST after it", text)
	}
	nodes, err := Expand(list)
	return Named{name, plugin, nodes}, err
}

// yamlEntry is a struct because Slurm needs "topology" to come first.
type yamlEntry struct {
	Topology string    `yaml:"topology"`
	Default  bool      `yaml:"cluster_default"`
	Tree     *yamlTree `yaml:"tree,omitempty"`
	Block    *layout   `yaml:"block,omitempty"`
	Flat     bool      `yaml:"flat,omitempty"`
}

type yamlTree struct {
	Switches []treeLine `yaml:"switches"`
}

// YAML returns a topology.yaml whose first entry is the cluster's default. With
// none named, it has "tree" and "block", as far as the model has data for them.
func YAML(m *topology.Model, named []Named, blocks Blocks, warn topology.Warn) (string, error) {
	m = usable(m, warn)
	if !m.HasFabric() && !m.HasDomains() {
		return "", errors.New("no host is under a switch or in an accelerator domain, so there is no topology to write")
	}
	if named == nil {
		if m.HasFabric() {
			named = append(named, Named{Name: "tree", Plugin: "tree"})
		}
		if m.HasDomains() {
			named = append(named, Named{Name: "block", Plugin: "block"})
		}
	}
	var entries []yamlEntry
	for i, n := range named {
		if slices.ContainsFunc(named[:i], func(other Named) bool { return other.Name == n.Name }) {
			return "", fmt.Errorf("two topologies are named %s", n.Name)
		}
		e, err := n.entry(m, blocks, warn)
		if err != nil {
			return "", fmt.Errorf("topology %s: %w", n.Name, err)
		}
		e.Default = i == 0
		entries = append(entries, e)
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(entries), encoder.Close())
	return text.String(), err
}

func (n Named) entry(m *topology.Model, blocks Blocks, warn topology.Warn) (e yamlEntry, err error) {
	e.Topology = n.Name
	if n.Nodes != nil {
		m = m.Match(n.Nodes, warn)
	}
	switch {
	case n.Plugin == "tree" && m.HasFabric():
		e.Tree = &yamlTree{treeLines(m)}
	case n.Plugin == "block":
		e.Block, err = blocks.layout(m, warn)
	}
	if e.Flat = e.Tree == nil && e.Block == nil; e.Flat && err == nil && n.Plugin != "flat" {
		warn("nothing is known about the nodes of the topology %s, so it is flat", n.Name)
	}
	return e, err
}
