// Package kube writes a topology to Kubernetes: as node labels with Topology
// objects, as resources of Node Feature Discovery, or as Slinky's ConfigMap.
package kube

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/internal/topology"
)

// The default keys are Topograph's, so that what selects on them keeps working.
const (
	TierPrefix     = "fabric.topograph.run/tier-"
	DomainLabel    = "accelerator.topograph.run/domain"
	SubDomainLabel = "accelerator.topograph.run/sub-domain"
	// CliqueLabel is set by NVIDIA's GPU Feature Discovery.
	CliqueLabel = "nvidia.com/gpu.clique"
)

// Keys are the node labels to write.
type Keys struct {
	// Tiers go from the leaf outwards, and further tiers get no label. Nil numbers all tiers after TierPrefix.
	Tiers             []string
	Domain, SubDomain string
	// Clique is someone else's label that the domains were read from. It is never written.
	Clique string
}

// Check tells whether the keys are valid and distinct.
func (k Keys) Check() error {
	all := append(slices.Clone(k.Tiers), k.Domain, k.SubDomain)
	if k.Clique != "" && k.Clique != k.Domain {
		all = append(all, k.Clique)
	}
	for i, key := range all {
		switch faults := validation.IsQualifiedName(key); {
		case faults != nil:
			return fmt.Errorf("%q cannot be a label's key: %s", key, faults[0])
		case key == corev1.LabelHostname:
			return fmt.Errorf("the label %s belongs to Kubernetes", key)
		case slices.Contains(all[:i], key) || i >= len(k.Tiers) && strings.HasPrefix(key, TierPrefix):
			return fmt.Errorf("the label %s would stand for two things", key)
		}
	}
	return nil
}

func (k Keys) tiers(depth int) []string {
	if k.Tiers != nil {
		return k.Tiers[:min(depth, len(k.Tiers))]
	}
	keys := make([]string, depth)
	for tier := range keys {
		keys[tier] = TierPrefix + strconv.Itoa(tier)
	}
	return keys
}

// labelValue is the ID if a label can hold it, and otherwise its hash, in Topograph's form.
func labelValue(id string) string {
	if validation.IsValidLabelValue(id) == nil {
		return id
	}
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return fmt.Sprintf("x%x", hash.Sum64())
}

// Labels is a model in the form of node labels.
type Labels struct {
	keys Keys
	// tiers are the keys in use, from the leaf outwards.
	tiers                     []string
	hasDomains, hasSubDomains bool
	// nodes has the labels of each node that gets any.
	nodes map[string]map[string]string
}

// NewLabels labels the hosts that the model knows something about.
func NewLabels(m *topology.Model, keys Keys, warn topology.Warn) (*Labels, error) {
	depth, paths := m.Pruned().Tiers()
	for _, path := range paths {
		for tier, id := range path {
			path[tier] = labelValue(id)
		}
	}
	l := &Labels{keys, keys.tiers(depth), m.HasDomains(), m.HasSubDomains(), map[string]map[string]string{}}
	var unfit []string
	for _, h := range m.Hosts {
		labels := map[string]string{}
		if h.Leaf != "" {
			for tier, key := range l.tiers {
				labels[key] = paths[h.Leaf][tier]
			}
		}
		if h.Domain != "" {
			labels[keys.Domain] = labelValue(h.Domain)
			if l.hasSubDomains {
				labels[keys.SubDomain] = labelValue(h.Rack())
			}
		}
		switch name := strings.ToLower(h.Name); {
		case len(labels) == 0:
		case validation.IsDNS1123Subdomain(name) != nil || l.nodes[name] != nil:
			unfit = append(unfit, h.Name)
		default:
			l.nodes[name] = labels
		}
	}
	warn.List("hosts whose names cannot be those of nodes, left out", unfit)
	if len(l.nodes) == 0 {
		return nil, errors.New("no node is under a switch or in an accelerator domain, so there is nothing to label")
	}
	return l, nil
}

func (l *Labels) names() []string { return slices.SortedFunc(maps.Keys(l.nodes), topology.Compare) }

// owns tells whether a label is to be removed where it is not wanted. A model without
// a fabric, or without domains, leaves that half to whoever wrote it.
func (l *Labels) owns(key string) bool {
	switch {
	case key == l.keys.Clique:
		return false
	case key == l.keys.Domain || key == l.keys.SubDomain:
		return l.hasDomains
	case len(l.tiers) == 0:
		return false
	case l.keys.Tiers != nil:
		return slices.Contains(l.keys.Tiers, key)
	}
	_, err := strconv.ParseUint(strings.TrimPrefix(key, TierPrefix), 10, 8)
	return strings.HasPrefix(key, TierPrefix) && err == nil
}

// difference returns the merge patch of a node's labels, in which nil removes one, and the same in words.
func (l *Labels) difference(node *corev1.Node) (patch map[string]*string, lines []string) {
	want := l.nodes[node.Name]
	patch = map[string]*string{}
	for key := range node.Labels {
		if l.owns(key) && want[key] == "" {
			patch[key] = nil
		}
	}
	for key, value := range want {
		if l.owns(key) && node.Labels[key] != value {
			patch[key] = &value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		if old, had := node.Labels[key]; had {
			lines = append(lines, "- "+key+"="+old)
		}
		if patch[key] != nil {
			lines = append(lines, "+ "+key+"="+want[key])
		}
	}
	return patch, lines
}

// Cliques returns the NVLink clique of each node that has the label.
func Cliques(nodes []corev1.Node, key string) map[string]string {
	cliques := map[string]string{}
	for _, node := range nodes {
		if clique := node.Labels[key]; clique != "" {
			cliques[node.Name] = clique
		}
	}
	return cliques
}
