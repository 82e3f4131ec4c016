package devices

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// catalogTopic changes with any slice or class.
var catalogTopic = stock.Topic{Kind: "device catalog"}

type poolID struct{ driver, name string }

func (p poolID) topic() stock.Topic {
	return stock.Topic{Kind: "device pool", Name: p.driver + "/" + p.name}
}

func poolOf(slice *resourcev1.ResourceSlice) poolID {
	return poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
}

// nodeOf is empty for a slice whose devices may be reached from several nodes.
func nodeOf(slice *resourcev1.ResourceSlice) string { return ptr.Deref(slice.Spec.NodeName, "") }

// catalog is the devices that exist, whoever has them.
type catalog struct {
	tracker     *stock.Tracker
	classes     *stock.Mirror[*resourcev1.DeviceClass]
	taintRules  map[string]*resourcev1.DeviceTaintRule // by name
	expressions *cel.Cache

	byPool stock.Index[poolID, *resourcev1.ResourceSlice]
	byNode stock.Index[string, *resourcev1.ResourceSlice]
	// backing gives the class behind each extended resource.
	backing map[corev1.ResourceName]string

	// The rest is worked out when first needed, and dropped when what it came from changes.
	censuses map[*resourcev1.ResourceSlice]*census
	surveys  map[string]survey
	offers   map[string]*offer
}

func newCatalog(o Options, expressions *cel.Cache) *catalog {
	c := &catalog{
		tracker: o.Tracker, expressions: expressions,
		byPool: stock.Index[poolID, *resourcev1.ResourceSlice]{}, byNode: stock.Index[string, *resourcev1.ResourceSlice]{},
		censuses: map[*resourcev1.ResourceSlice]*census{}, surveys: map[string]survey{}, offers: map[string]*offer{},
	}
	c.classes = stock.NewMirror(o.Tracker, "DeviceClass", o.Classes, c.classChanged)
	stock.NewMirror(o.Tracker, "ResourceSlice", o.Slices, c.sliceChanged)
	if o.TaintRules != nil {
		c.taintRules = stock.NewMirror(o.Tracker, "DeviceTaintRule", o.TaintRules, func(_, _ *resourcev1.DeviceTaintRule) { clear(c.offers) }).Objects
	}
	o.Nodes.OnChange(func(before, after *corev1.Node) {
		if after == nil {
			o.Tracker.Do(func() { delete(c.offers, before.Name) })
		}
	})
	return c
}

func (c *catalog) sliceChanged(before, after *resourcev1.ResourceSlice) {
	if before != nil {
		c.poolChanged(poolOf(before))
		c.byPool.Remove(poolOf(before), before)
		c.byNode.Remove(nodeOf(before), before)
		delete(c.censuses, before)
	}
	if after != nil {
		c.byPool.Add(poolOf(after), after)
		c.byNode.Add(nodeOf(after), after)
		c.poolChanged(poolOf(after))
	}
	clear(c.surveys)
	c.tracker.Changed(catalogTopic)
}

func (c *catalog) poolChanged(pool poolID) {
	c.tracker.Changed(pool.topic())
	for slice := range c.byPool[pool] {
		if node := nodeOf(slice); node == "" {
			clear(c.offers)
		} else {
			delete(c.offers, node)
			c.tracker.NodeChanged(node)
		}
	}
}

func (c *catalog) classChanged(_, _ *resourcev1.DeviceClass) {
	clear(c.censuses)
	clear(c.surveys)
	for pool := range c.byPool {
		c.poolChanged(pool)
	}
	c.tracker.Changed(catalogTopic)
	c.readBacking()
}

// current leaves out the slices that a newer generation of their pool has replaced.
func (c *catalog) current(among map[*resourcev1.ResourceSlice]struct{}) (list []*resourcev1.ResourceSlice) {
next:
	for slice := range among {
		for other := range c.byPool[poolOf(slice)] {
			if other.Spec.Pool.Generation > slice.Spec.Pool.Generation {
				continue next
			}
		}
		list = append(list, slice)
	}
	return list
}

// selects reports whether a device is of a class. A selector that fails selects nothing.
func (c *catalog) selects(class *resourcev1.DeviceClass, driver string, device *resourcev1.Device) bool {
	input := cel.Device{Driver: driver, Attributes: device.Attributes, Capacity: device.Capacity, AllowMultipleAllocations: device.AllowMultipleAllocations}
	for _, selector := range class.Spec.Selectors {
		if selector.CEL == nil {
			return false
		}
		program := c.expressions.GetOrCompile(selector.CEL.Expression)
		if program.Error != nil {
			return false
		}
		if matches, _, err := program.DeviceMatches(context.Background(), input); err != nil || !matches {
			return false
		}
	}
	return true
}

// offer is the pools that one node can draw on. It never changes, so its address can be part of a cache key.
type offer struct {
	labels map[string]string // of the node
	pools  []poolID
	slices []*resourcev1.ResourceSlice
}

// offer returns nil for a node that reaches no devices.
func (c *catalog) offer(node *corev1.Node) *offer {
	local, remote := c.byNode[node.Name], c.byNode[""]
	if len(local) == 0 && len(remote) == 0 {
		return nil
	}
	if o := c.offers[node.Name]; o != nil && (len(remote) == 0 || maps.Equal(o.labels, node.Labels)) {
		return o
	}
	pools := map[poolID]bool{}
	for slice := range local {
		pools[poolOf(slice)] = true
	}
	for slice := range remote {
		if Reaches(node, slice.Spec.NodeSelector) {
			pools[poolOf(slice)] = true
		}
	}
	o := &offer{labels: node.Labels, pools: slices.Collect(maps.Keys(pools))}
	for pool := range pools {
		for slice := range c.byPool[pool] {
			o.slices = append(o.slices, c.tainted(slice))
		}
	}
	slices.SortFunc(o.slices, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) })
	c.offers[node.Name] = o
	return o
}

// reaches reports whether a node matches a selector. A nil selector matches all.
// Reaches reports whether a node can reach devices that have a selector. Every node reaches those that have none.
func Reaches(node *corev1.Node, selector *corev1.NodeSelector) bool {
	if selector == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(node)
	return matches
}

// Get and List show the allocator the classes.
func (c *catalog) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := c.classes.Objects[name]; class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("DeviceClass %q not found", name)
}

func (c *catalog) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(c.classes.Objects)), nil
}
