package chart

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	kai "allot.sh/allot/api/kai/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/model"
)

// Pool is a NodePool, and what Allot makes of it.
type Pool struct {
	*resources.NodePool
	// Fault, unless empty, says why it takes no nodes.
	Fault string
	// Ignored names each setting that has no effect, and why.
	Ignored []string
	// Projects have a queue in it. The oldest is first.
	Projects []string
	// Topology is the preferred one, if that exists.
	Topology *kai.Topology

	settings model.Pool
}

// Draining reports whether the pool is being deleted, and only its nodes are left to wait for.
func (p *Pool) Draining() bool { return p.DeletionTimestamp != nil && len(p.Projects) == 0 }

func (p *Pool) takes(node *corev1.Node) bool {
	return p.Fault == "" && !p.Draining() && p.Spec.LabelKey != "" && node.Labels[p.Spec.LabelKey] == p.Spec.LabelValue
}

// Pool returns the pool of a name, or nil if there is no such NodePool.
func (c *Chart) Pool(name string) *Pool { return c.pools[name] }

// PoolFor returns the pool that a node belongs in: its present one while it has
// that pool's label, or else the first by name whose label it has, or else the
// default one. A node stays in a pool that is invalid or has no NodePool.
func (c *Chart) PoolFor(node *corev1.Node) string {
	if present := PoolOf(node); present != api.DefaultNodePool {
		if p := c.pools[present]; p == nil || p.takes(node) || p.Fault != "" && !p.Draining() {
			return present
		}
	}
	for _, p := range c.Pools {
		if p.takes(node) {
			return p.Name
		}
	}
	return api.DefaultNodePool
}

// Settings returns what the pools override, sorted by name.
func (c *Chart) Settings() (settings []model.Pool) {
	for _, p := range c.Pools {
		settings = append(settings, p.settings)
	}
	return settings
}

func (c *Chart) addPools(o Objects, owners []*Owner) {
	topologies := byName(o.Topologies)
	for _, object := range o.Pools {
		p := &Pool{NodePool: object, Fault: labelFault(object), Topology: topologies[object.Spec.PreferredNetworkTopologyName]}
		p.readSettings()
		c.pools[p.Name], c.Pools = p, append(c.Pools, p)
	}
	for _, owner := range owners {
		for _, q := range owner.Queues {
			if p := c.pools[q.Pool]; p != nil && owner.Kind == Project {
				p.Projects = append(p.Projects, owner.Name)
			}
		}
	}
	slices.SortFunc(c.Pools, func(a, b *Pool) int { return olderFirst(a, b) })
	holders := map[string]string{}
	for _, p := range c.Pools {
		switch pair := p.Spec.LabelKey + "=" + p.Spec.LabelValue; {
		case p.Fault != "" || p.Draining():
		case holders[pair] != "":
			p.Fault = fmt.Sprintf("node pool %q already has the nodes labelled %s", holders[pair], pair)
		default:
			holders[pair] = p.Name
		}
	}
	slices.SortFunc(c.Pools, func(a, b *Pool) int { return cmp.Compare(a.Name, b.Name) })
}

func labelFault(pool *resources.NodePool) string {
	switch key, value := pool.Spec.LabelKey, pool.Spec.LabelValue; {
	case pool.Name == api.DefaultNodePool && key+value != "":
		return "the default pool cannot have spec.labelKey or spec.labelValue"
	case pool.Name == api.DefaultNodePool:
	case len(validation.IsValidLabelValue(pool.Name)) > 0 || pool.Name == api.UnassignedNodePool:
		return "its name cannot be the value of the label " + api.NodePoolLabel
	case len(validation.IsQualifiedName(key)) > 0:
		return fmt.Sprintf("spec.labelKey %q cannot be the key of a label", key)
	case value == "" || len(validation.IsValidLabelValue(value)) > 0:
		return fmt.Sprintf("spec.labelValue %q is empty or cannot be the value of a label", value)
	case key == api.NodePoolLabel && value != pool.Name:
		return fmt.Sprintf("spec.labelKey is %s, which Allot sets to the pool's name, so spec.labelValue must be %q", key, pool.Name)
	}
	return ""
}

func (p *Pool) readSettings() {
	config := &p.Spec.SchedulingShardConfig
	p.settings = model.Pool{
		Name:              poolLabel(p.Name),
		GPUStrategy:       p.strategy("placementStrategy.gpu", config.PlacementStrategy.GPU),
		CPUStrategy:       p.strategy("placementStrategy.cpu", config.PlacementStrategy.CPU),
		PreemptMinRuntime: p.duration("minRuntime.preemptMinRuntime", config.MinRuntime.PreemptMinRuntime),
		ReclaimMinRuntime: p.duration("minRuntime.reclaimMinRuntime", config.MinRuntime.ReclaimMinRuntime),
	}
	unsupported(p, "plugins", config.Plugins)
	unsupported(p, "actions", config.Actions)
	unsupported(p, "queueDepthPerAction", config.QueueDepthPerAction)
	unsupported(p, "args", config.Args)
	if config.TimeBasedFairShare.Enabled {
		p.ignore("timeBasedFairShare", "is not supported")
	}
	if p.Topology != nil && len(p.Topology.Spec.Levels) == 0 {
		p.Topology = nil
	}
	if name := p.Spec.PreferredNetworkTopologyName; name != "" && p.Topology == nil {
		p.Ignored = append(p.Ignored, fmt.Sprintf("spec.preferredNetworkTopologyName names Topology %q, which does not exist or has no levels", name))
	}
	if mode := p.Annotations[api.NetworkDetectionAnnotation]; mode != "" && mode != "DontUse" {
		p.Ignored = append(p.Ignored, "the annotation "+api.NetworkDetectionAnnotation+" is not supported")
	}
}

func (p *Pool) ignore(field, why string) {
	p.Ignored = append(p.Ignored, "spec.schedulingShardConfig."+field+" "+why)
}

func unsupported[T any](p *Pool, field string, entries map[string]T) {
	if len(entries) > 0 {
		p.ignore(field, "("+strings.Join(slices.Sorted(maps.Keys(entries)), ", ")+") is not supported")
	}
}

func (p *Pool) strategy(field, name string) *model.Strategy {
	switch name {
	case "":
	case "binpack":
		return new(model.BinPack)
	case "spread":
		return new(model.Spread)
	default:
		p.ignore(field, fmt.Sprintf("%q is not binpack or spread", name))
	}
	return nil
}

func (p *Pool) duration(field string, d resources.Duration) *time.Duration {
	length, err := d.Parse()
	if err != nil {
		p.ignore(field, err.Error())
	}
	if d == "" || err != nil {
		return nil
	}
	return &length
}
