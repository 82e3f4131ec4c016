package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	kai "allot.sh/allot/api/kai/v1alpha1"
	"allot.sh/allot/internal/topology"
)

// AcceleratorSuffix ends the name of the Topology that has the accelerator domains.
const AcceleratorSuffix = "-accelerator"

// scheduler is an API that has a Topology kind.
type scheduler struct {
	// versions are tried in order.
	versions []schema.GroupVersion
	// Allot's levels take aliases, and cannot be changed in place.
	isAllot bool
}

var schedulers = []scheduler{
	{versions: []schema.GroupVersion{kai.GroupVersion}, isAllot: true},
	{versions: []schema.GroupVersion{{Group: "kueue.x-k8s.io", Version: "v1beta2"}, {Group: "kueue.x-k8s.io", Version: "v1beta1"}}},
}

// hierarchy is a Topology object of either scheduler.
type hierarchy struct {
	name   string
	levels []kai.TopologyLevel // widest first
}

// hierarchies returns one for the fabric and one for the accelerator domains, as far as there is data.
// They are apart because a node that lacks any level's label is outside a Topology altogether.
func (l *Labels) hierarchies(name string) (all []hierarchy) {
	var fabric, around []kai.TopologyLevel
	for tier, key := range slices.Backward(l.tiers) {
		level := kai.TopologyLevel{NodeLabel: key}
		if aliases := []string{"leaf", "spine", "core"}; tier < len(aliases) {
			level.Alias = aliases[tier]
		}
		fabric = append(fabric, level)
		if l.holdsDomains(key) {
			around = append(around, level)
		}
	}
	node := kai.TopologyLevel{NodeLabel: corev1.LabelHostname, Alias: "node"}
	if fabric != nil {
		all = append(all, hierarchy{name, append(fabric, node)})
	}
	if l.hasDomains {
		inner := []kai.TopologyLevel{{NodeLabel: l.keys.Domain, Alias: "domain"}}
		if l.hasSubDomains {
			inner = append(inner, kai.TopologyLevel{NodeLabel: l.keys.SubDomain, Alias: "sub-domain"})
		}
		const maxLevels = topology.MaxTiers + 1
		levels := slices.Concat(around, inner, []kai.TopologyLevel{node})
		all = append(all, hierarchy{name + AcceleratorSuffix, levels[max(len(levels)-maxLevels, 0):]})
	}
	return all
}

// holdsDomains tells whether no accelerator domain lies across two switches of a tier.
func (l *Labels) holdsDomains(key string) bool {
	switches := map[string]string{}
	for _, labels := range l.nodes {
		domain, here := labels[l.keys.Domain], labels[key]
		if domain == "" || here == "" {
			continue
		}
		if other, seen := switches[domain]; seen && other != here {
			return false
		}
		switches[domain] = here
	}
	return len(switches) > 0
}

func (h hierarchy) keys() (keys []string) {
	for _, level := range h.levels {
		keys = append(keys, level.NodeLabel)
	}
	return keys
}

func (h hierarchy) object(version schema.GroupVersion, withAliases bool) *unstructured.Unstructured {
	var levels []any
	for _, level := range h.levels {
		entry := fields{"nodeLabel": level.NodeLabel}
		if withAliases && level.Alias != "" && !slices.Contains(h.keys(), level.Alias) {
			entry["alias"] = level.Alias
		}
		levels = append(levels, entry)
	}
	return newObject(version.String(), "Topology", "", h.name, fields{"spec": fields{"levels": levels}})
}

// Manifests returns the Topology objects for Allot and for Kueue, and each node with its labels.
func (l *Labels) Manifests(name string) (string, error) {
	var objects []*unstructured.Unstructured
	for _, s := range schedulers {
		for _, h := range l.hierarchies(name) {
			objects = append(objects, h.object(s.versions[0], s.isAllot))
		}
	}
	for _, node := range l.names() {
		labels := maps.Clone(l.nodes[node])
		delete(labels, l.keys.Clique)
		object := newObject("v1", "Node", "", node, fields{})
		object.SetLabels(labels)
		objects = append(objects, object)
	}
	return manifests(objects)
}

// PlanLabels compares the nodes and the Topology objects with the labels.
func (c *Cluster) PlanLabels(ctx context.Context, l *Labels, nodes []corev1.Node, name string, warn topology.Warn) (changes []Change, err error) {
	for i := range nodes {
		node := &nodes[i]
		if labels, lines := l.difference(node); len(labels) > 0 {
			changes = append(changes, Change{"node/" + node.Name, lines, func(ctx context.Context) error { return c.patchLabels(ctx, node.Name, labels) }})
		}
	}
	served := false
	for _, s := range schedulers {
		version, err := c.servedVersion(ctx, s.versions, "topologies")
		if err != nil {
			return nil, err
		}
		if version.Empty() {
			continue
		}
		served = true
		for _, h := range l.hierarchies(name) {
			more, err := c.planTopology(ctx, h, version, s.isAllot, warn)
			if err != nil {
				return nil, err
			}
			changes = append(changes, more...)
		}
	}
	if !served {
		warn("the cluster has the Topology kind of neither Allot nor Kueue, so it gets only the labels")
	}
	return changes, nil
}

func (c *Cluster) patchLabels(ctx context.Context, node string, labels map[string]*string) error {
	patch, err := json.Marshal(fields{"metadata": fields{"labels": labels}})
	if err == nil {
		_, err = c.kube.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// servedVersion returns the first version that has the resource, or the empty one.
func (c *Cluster) servedVersion(ctx context.Context, versions []schema.GroupVersion, resource string) (schema.GroupVersion, error) {
	for _, version := range versions {
		var list metav1.APIResourceList
		err := c.kube.Discovery().RESTClient().Get().AbsPath("/apis", version.Group, version.Version).Do(ctx).Into(&list)
		if ignoreNotFound(err) != nil {
			return schema.GroupVersion{}, fmt.Errorf("cannot tell whether the cluster serves %s: %w", version, err)
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }) {
			return version, nil
		}
	}
	return schema.GroupVersion{}, nil
}

func (c *Cluster) planTopology(ctx context.Context, h hierarchy, version schema.GroupVersion, isAllot bool, warn topology.Warn) ([]Change, error) {
	client := c.dynamic.Resource(version.WithResource("topologies"))
	title := "topology." + version.Group + "/" + h.name
	want := h.object(version, isAllot)
	create := func(ctx context.Context) error {
		_, err := client.Create(ctx, want, metav1.CreateOptions{})
		return err
	}
	after := "levels: " + strings.Join(h.keys(), ", ")
	found, err := client.Get(ctx, h.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return []Change{{title, []string{"+ " + after}, create}}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", title, err)
	}
	before := "levels: " + strings.Join(levelKeys(found), ", ")
	if before == after {
		return nil, nil
	}
	if found.GetLabels()[managedByLabel] != manager {
		warn("%s has other levels, but someone else made it, so it is left alone; --name gives ours another name", title)
		return nil, nil
	}
	return []Change{{title, []string{"- " + before, "+ " + after}, func(ctx context.Context) error {
		if !isAllot {
			found.Object["spec"] = want.Object["spec"]
			_, err := client.Update(ctx, found, metav1.UpdateOptions{})
			return err
		}
		if err := client.Delete(ctx, h.name, *metav1.NewPreconditionDeleteOptions(string(found.GetUID()))); ignoreNotFound(err) != nil {
			return err
		}
		return create(ctx)
	}}}, nil
}

func levelKeys(object *unstructured.Unstructured) (keys []string) {
	levels, _, _ := unstructured.NestedSlice(object.Object, "spec", "levels")
	for _, level := range levels {
		entry, _ := level.(fields)
		key, _ := entry["nodeLabel"].(string)
		keys = append(keys, key)
	}
	return keys
}
