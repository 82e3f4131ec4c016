package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

const (
	// maxPools is how many a group may name: as many as a project can have.
	maxPools = 256
	// maxRefusals is how many pools a barred group is told about.
	maxRefusals = 5
	// maxName is longer than the name of any queue or pool.
	maxName = 256
)

// routes is the part of a chart that decides where groups may run. It holds no
// objects, so that two are equal when their answers are.
type routes struct {
	projects map[string]projectRoute // by namespace
	queues   map[string]queueRoute
	pools    map[string]poolRoute
	labelled map[nodeLabel]string // the pool that takes each
}

type projectRoute struct {
	name     string
	queues   map[string]string // by pool
	defaults []string
	fault    string
}

type poolRoute struct {
	deleting bool
	locality model.Locality
	settings model.Pool
}

type nodeLabel struct{ key, value string }

func projectRoutes(owners []*Owner) map[string]projectRoute {
	routes := map[string]projectRoute{}
	for _, owner := range owners {
		if owner.Namespace == "" {
			continue
		}
		route := projectRoute{name: owner.Name, queues: map[string]string{}, fault: strings.Join(owner.Faults, "; ")}
		for _, q := range owner.Queues {
			if route.defaults = append(route.defaults, q.Pool); q.Found != nil || q.Want != nil {
				route.queues[q.Pool] = q.Name
			}
		}
		if stated := owner.Project.Spec.DefaultNodePools; len(stated) > 0 {
			route.defaults = stated
		} else if len(owner.Queues) == 0 || owner.queueIn(api.DefaultNodePool) != nil {
			route.defaults = []string{api.DefaultNodePool}
		}
		routes[owner.Namespace] = route
	}
	return routes
}

func (c *Chart) poolRoutes() map[string]poolRoute {
	routes := map[string]poolRoute{}
	for _, p := range c.Pools {
		route := poolRoute{deleting: p.DeletionTimestamp != nil && p.Name != api.DefaultNodePool, settings: p.settings}
		if t := p.Topology; t != nil {
			route.locality = model.Locality{Topology: t.Name, Preferred: t.Spec.Levels[len(t.Spec.Levels)-1].NodeLabel}
		}
		routes[p.Name] = route
	}
	return routes
}

func (c *Chart) poolsByLabel() map[nodeLabel]string {
	pools := map[nodeLabel]string{}
	for _, p := range c.Pools {
		if p.Fault == "" && !p.Draining() {
			pools[nodeLabel{p.Spec.LabelKey, p.Spec.LabelValue}] = p.Name
		}
	}
	return pools
}

// request is what a group asks for, whoever it belongs to.
type request struct {
	pools []string
	// source says who named the pools, for a sentence.
	source string
	// queueIn returns the queue that would pay in a pool, or says why there is none.
	queueIn func(pool string) (queue, whyNot string)
}

// DescribeGroup decides where a group may run. The pod is any one of its own, or nil.
func (c *Chart) DescribeGroup(group *v2alpha2.PodGroup, pod *corev1.Pod, fact *model.Group) {
	r, asked := &c.routes, askedHome(group)
	listed := split(group.Annotations[api.NodePoolsAnnotation])
	if len(listed) == 0 && pod != nil {
		listed = split(pod.Annotations[api.NodePoolsAnnotation])
	}
	req := request{pools: listed, source: "the annotation " + api.NodePoolsAnnotation}
	project, inProject := r.projects[group.Namespace]
	switch {
	case inProject:
		if req.queueIn = project.queueIn; len(listed) == 0 {
			req.pools, req.source = r.poolsOf(project, asked.Pool, pod)
		}
	case len(listed) > 0:
		req.queueIn = r.siblingsOf(asked.Queue)
	default:
		req = r.plainRequest(asked)
	}
	if inProject || len(listed) > 0 || asked.Pool == api.UnassignedNodePool {
		fact.Parked = false // nothing else is going to move it on to another pool
	}

	homes, refusals := r.homesFor(group, req)
	if len(homes) == 0 {
		if more := len(refusals) - maxRefusals; more > 0 {
			refusals = append(refusals[:maxRefusals], fmt.Sprintf("Nor can %d more be used", more))
		}
		fact.Barred = strings.Join(refusals, ". ")
		return
	}
	if fact.Queue, fact.Pool = homes[0].Queue, homes[0].Pool; len(homes) > 1 {
		fact.Fallbacks = homes[1:]
	}
	r.addLocality(group, homes, fact)
}

// homesFor returns the homes that are open to a group, and why the others are not.
func (r *routes) homesFor(group *v2alpha2.PodGroup, req request) (homes []model.Home, refusals []string) {
	if req.pools = distinct(req.pools, maxPools+1); len(req.pools) > maxPools {
		req.pools, refusals = nil, []string{fmt.Sprintf("There are too many node pools in %s; the limit is %d", req.source, maxPools)}
	}
	pools, runsIn := req.pools, ""
	if len(group.Status.ResourcesStatus.Allocated) > 0 {
		// A running group keeps its pool, even one that it could not choose now.
		runsIn = PoolOf(group)
		pools = append(slices.Clip(pools), runsIn)
	}
	for i, pool := range pools {
		if slices.Contains(pools[:i], pool) {
			continue
		}
		queue, refusal := req.queueIn(pool)
		switch {
		case refusal != "":
			refusal = fmt.Sprintf("Node pool %q, from %s, cannot be used: %s", pool, req.source, refusal)
		case r.pools[pool].deleting && pool != runsIn:
			refusal = fmt.Sprintf("Node pool %q is being deleted, and takes no new work", pool)
		default:
			refusal = r.barred(group.Namespace, queue)
		}
		if refusal == "" {
			homes = append(homes, model.Home{Queue: queue, Pool: poolLabel(pool)})
		} else if i < len(req.pools) {
			refusals = append(refusals, refusal)
		}
	}
	return homes, refusals
}

// distinct returns the first so many different names, each cut to a length that no pool's has.
func distinct(names []string, most int) (first []string) {
	if len(names) == 1 && len(names[0]) <= maxName {
		return names
	}
	seen := map[string]bool{}
	for _, name := range names {
		if name = translate.Clip(name, maxName); !seen[name] {
			seen[name], first = true, append(first, name)
		}
		if len(first) == most {
			break
		}
	}
	return first
}

func (p projectRoute) queueIn(pool string) (queue, whyNot string) {
	if queue = p.queues[pool]; queue != "" {
		return queue, ""
	}
	if whyNot = fmt.Sprintf("project %q has no queue there", p.name); p.fault != "" {
		whyNot += " (" + p.fault + ")"
	}
	return "", whyNot
}

// plainRequest is for exactly the queue and pool that a group names. The engine says if they do not match.
func (r *routes) plainRequest(asked homeFields) request {
	if asked.Pool == api.UnassignedNodePool {
		asked.Pool = r.queues[asked.Queue].pool
	}
	named := cmp.Or(asked.Pool, api.DefaultNodePool)
	return request{pools: []string{named}, queueIn: func(pool string) (string, string) {
		if pool == named {
			return asked.Queue, ""
		}
		return r.siblingsOf(asked.Queue)(pool)
	}}
}

// siblingsOf finds a plain queue's counterparts in other pools by name: team in
// the default pool, and team-<pool> in any other.
func (r *routes) siblingsOf(asked string) func(pool string) (queue, whyNot string) {
	team, own := asked, r.queues[asked].pool
	if own != "" {
		team = strings.TrimSuffix(asked, "-"+own)
	}
	return func(pool string) (string, string) {
		queue := UsualQueue(team, pool)
		switch poolLabel(pool) {
		case own:
			return asked, ""
		case r.queues[queue].pool:
			return queue, ""
		}
		return "", fmt.Sprintf("it has no queue %q", queue)
	}
}

// poolsOf returns the pools for a project's group that lists none.
func (r *routes) poolsOf(project projectRoute, labelled string, pod *corev1.Pod) (pools []string, source string) {
	if labelled == api.UnassignedNodePool {
		labelled = ""
	}
	if pod != nil {
		if pools = r.poolsIn(pod.Spec.Affinity); len(pools) > 0 {
			return pools, "the pod's required node affinity"
		}
		labelled = cmp.Or(labelled, pod.Labels[api.NodePoolLabel])
	}
	if labelled != "" {
		return []string{labelled}, "the label " + api.NodePoolLabel
	}
	return project.defaults, "the project's defaults"
}

// poolsIn returns the pools that a required node affinity names, in its order.
func (r *routes) poolsIn(affinity *corev1.Affinity) (pools []string) {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, e := range term.MatchExpressions {
			switch {
			case e.Key == api.NodePoolLabel && e.Operator == corev1.NodeSelectorOpDoesNotExist:
				pools = append(pools, api.DefaultNodePool)
			case e.Operator != corev1.NodeSelectorOpIn:
			case e.Key == api.NodePoolLabel:
				pools = append(pools, e.Values...)
			default:
				pools = append(pools, r.poolsLabelled(e.Key, e.Values)...)
			}
		}
	}
	return pools
}

func (r *routes) poolsLabelled(key string, values []string) (pools []string) {
	for _, value := range values {
		if name := r.labelled[nodeLabel{key, value}]; name != "" {
			pools = append(pools, name)
		}
	}
	return pools
}

// addLocality gives a group with no constraint of its own its pool's preference.
func (r *routes) addLocality(group *v2alpha2.PodGroup, homes []model.Home, fact *model.Group) {
	if group.Annotations[api.TopologySourceAnnotation] == "system" {
		fact.Locality = model.Locality{}
	}
	constrained := func(s model.Subgroup) bool { return s.Locality.Topology != "" }
	if fact.Locality.Topology != "" || slices.ContainsFunc(fact.Subgroups, constrained) {
		return
	}
	of := func(home model.Home) model.Locality {
		return r.pools[cmp.Or(home.Pool, api.DefaultNodePool)].locality
	}
	if !slices.ContainsFunc(homes, func(home model.Home) bool { return of(home) != of(homes[0]) }) {
		fact.Locality = of(homes[0])
	}
}
