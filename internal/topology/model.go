// Package topology is the model of a cluster's network: a forest of switches
// with hosts under its leaves, and the accelerator domains of those hosts. The
// packages below it fill the model from a source, or write it out.
package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MaxTiers leaves room for the node itself among the 16 levels of a Topology object.
const MaxTiers = 15

// Warn reports something odd that did not stop the work.
type Warn func(format string, args ...any)

// Model is sound if it came from [New]: names are unique, parents exist and form
// no cycle, no switch has both hosts and switches under it, and both lists are sorted.
type Model struct {
	Switches []Switch `json:"switches"`
	Hosts    []Host   `json:"hosts"`
}

// Switch is one real switch, or several that serve the same hosts.
type Switch struct {
	ID string `json:"id"`
	// Name is for people; it need not be unique.
	Name   string `json:"name,omitempty"`
	Parent string `json:"parent,omitempty"`
	// Members are the IDs of the real switches, if there are several.
	Members []string `json:"members,omitempty"`
}

// Host is one machine. Whatever is not known about it is empty.
type Host struct {
	Name string `json:"name"`
	// Instance is the machine's ID in its cloud.
	Instance string `json:"instance,omitempty"`
	Leaf     string `json:"leaf,omitempty"`
	// Domain is the NVLink partition or its like; SubDomain, a rack of it.
	Domain    string `json:"domain,omitempty"`
	SubDomain string `json:"subDomain,omitempty"`
}

// New checks and sorts the parts of a model, which it takes over.
func New(switches []Switch, hosts []Host, warn Warn) (*Model, error) {
	m := &Model{Switches: switches, Hosts: hosts}
	parents, err := m.checkSwitches()
	if err != nil {
		return nil, err
	}
	if err := m.checkHosts(parents); err != nil {
		return nil, err
	}
	m.lowerHosts(parents, warn)
	if err := m.checkDepth(parents); err != nil {
		return nil, err
	}
	slices.SortFunc(m.Switches, func(a, b Switch) int { return Compare(a.ID, b.ID) })
	m.sortHosts()
	return m, nil
}

func (m *Model) sortHosts() {
	slices.SortFunc(m.Hosts, func(a, b Host) int { return Compare(a.Name, b.Name) })
}

// checkSwitches returns the parent of each switch.
func (m *Model) checkSwitches() (map[string]string, error) {
	parents := make(map[string]string, len(m.Switches))
	for i, s := range m.Switches {
		if !isName(s.ID) {
			return nil, fmt.Errorf("switch %d: %.80q cannot be an ID: %s", i+1, s.ID, nameRule)
		}
		if _, twice := parents[s.ID]; twice {
			return nil, fmt.Errorf("switch %s is listed twice", s.ID)
		}
		parents[s.ID] = s.Parent
		m.Switches[i].Name = Printable(s.Name)
	}
	for _, s := range m.Switches {
		if _, known := parents[s.Parent]; !known && s.Parent != "" {
			return nil, fmt.Errorf("switch %s is under %.80q, which is not listed", s.ID, s.Parent)
		}
	}
	return parents, nil
}

func (m *Model) checkHosts(parents map[string]string) error {
	seen := make(map[string]bool, len(m.Hosts))
	for i, h := range m.Hosts {
		_, known := parents[h.Leaf]
		switch {
		case !isName(h.Name):
			return fmt.Errorf("host %d: %.80q cannot be a name: %s", i+1, h.Name, nameRule)
		case seen[h.Name]:
			return fmt.Errorf("host %s is listed twice", h.Name)
		case h.Leaf != "" && !known:
			return fmt.Errorf("host %s is under %.80q, which is not listed", h.Name, h.Leaf)
		case h.Domain == "" && h.SubDomain != "":
			return fmt.Errorf("host %s has a sub-domain but no domain", h.Name)
		}
		for _, value := range []string{h.Domain, h.SubDomain} {
			if value != "" && !isName(value) {
				return fmt.Errorf("host %s: %.80q cannot be a domain: %s", h.Name, value, nameRule)
			}
		}
		seen[h.Name] = true
	}
	return nil
}

func (m *Model) checkDepth(parents map[string]string) error {
	var path []string
	for _, s := range m.Switches {
		path = path[:0]
		for id := s.ID; id != ""; id = parents[id] {
			if start := slices.Index(path, id); start >= 0 {
				return fmt.Errorf("switches form a cycle: %s -> %s", strings.Join(path[start:], " -> "), id)
			}
			if path = append(path, id); len(path) > MaxTiers {
				return fmt.Errorf("the switches above %s form a cycle, or more than the limit of %d tiers: %s", s.ID, MaxTiers, strings.Join(path, " -> "))
			}
		}
	}
	return nil
}

// lowerHosts moves the hosts of a switch that also has switches under it to a leaf of their own.
func (m *Model) lowerHosts(parents map[string]string, warn Warn) {
	inner := map[string]bool{}
	for _, parent := range parents {
		inner[parent] = true
	}
	leaves := map[string]string{}
	var moved []string
	for i, h := range m.Hosts {
		if h.Leaf == "" || !inner[h.Leaf] {
			continue
		}
		if leaves[h.Leaf] == "" {
			id := unused(h.Leaf+spineHostsSuffix, parents)
			leaves[h.Leaf], parents[id] = id, h.Leaf
			m.Switches = append(m.Switches, Switch{ID: id, Parent: h.Leaf})
		}
		m.Hosts[i].Leaf = leaves[h.Leaf]
		moved = append(moved, h.Name+" on "+h.Leaf)
	}
	warnOfSpineHosts(moved, warn)
}

// spineHostsSuffix ends the ID of the leaf that is invented for the hosts of a spine.
const spineHostsSuffix = "-hosts"

func warnOfSpineHosts(hosts []string, warn Warn) {
	warn.List("hosts on a spine, given a leaf of their own under it", hosts)
}

func unused[V any](id string, taken map[string]V) string {
	for {
		if _, is := taken[id]; !is {
			return id
		}
		id += "x"
	}
}

// HasFabric tells whether any host is under a switch.
func (m *Model) HasFabric() bool {
	return slices.ContainsFunc(m.Hosts, func(h Host) bool { return h.Leaf != "" })
}

// HasDomains tells whether any host is in an accelerator domain.
func (m *Model) HasDomains() bool {
	return slices.ContainsFunc(m.Hosts, func(h Host) bool { return h.Domain != "" })
}

// HasSubDomains tells whether any domain is divided.
func (m *Model) HasSubDomains() bool {
	return slices.ContainsFunc(m.Hosts, func(h Host) bool { return h.SubDomain != "" })
}

// Rack is the host's sub-domain. Hosts that have none share one, named after their domain.
func (h Host) Rack() string { return cmp.Or(h.SubDomain, h.Domain) }

// WithHosts returns a model of other hosts, whose names must be unique and whose
// leaves must be m's. Switches with none of them underneath are left out.
func (m *Model) WithHosts(hosts []Host) *Model {
	parents := make(map[string]string, len(m.Switches))
	for _, s := range m.Switches {
		parents[s.ID] = s.Parent
	}
	used := map[string]bool{"": true}
	for _, h := range hosts {
		for id := h.Leaf; !used[id]; id = parents[id] {
			used[id] = true
		}
	}
	kept := &Model{Hosts: slices.Clone(hosts)}
	kept.Switches = slices.DeleteFunc(slices.Clone(m.Switches), func(s Switch) bool { return !used[s.ID] })
	kept.sortHosts()
	return kept
}

// Pruned leaves out the switches that have no host underneath.
func (m *Model) Pruned() *Model { return m.WithHosts(m.Hosts) }

// WithDomains puts the named hosts in accelerator domains, and adds those that are missing.
func (m *Model) WithDomains(domains map[string]string) (*Model, error) {
	hosts, left := slices.Clone(m.Hosts), maps.Clone(domains)
	for i, h := range hosts {
		if domain, named := domains[h.Name]; named {
			hosts[i].Domain, hosts[i].SubDomain = domain, ""
			delete(left, h.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		hosts = append(hosts, Host{Name: name, Domain: left[name]})
	}
	return New(slices.Clone(m.Switches), hosts, nil) // the switches are sound, so there is nothing to warn of
}
