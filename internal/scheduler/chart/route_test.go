package chart

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

const organisation = h100 + t4 + `pool old ` + deleted + `, spec: {labelKey: model, labelValue: V100}
	pool wired spec: {labelKey: model, labelValue: GB200, preferredNetworkTopologyName: fabric}
	topology fabric spec: {levels: [{nodeLabel: block}, {nodeLabel: rack}]}
	department lab spec: {queues: [{nodepool: default}]}
	project vision spec: {defaultNodePools: [h100, t4], queues: [{nodepool: default}, {nodepool: h100}, {nodepool: t4}, {nodepool: old}, {nodepool: wired}]}
	project speech spec: {parent: lab, queues: [{nodepool: t4}, {nodepool: default}]}
	project gpus spec: {queues: [{nodepool: t4}, {nodepool: h100}]}
	project lost spec: {parent: nowhere, queues: [{nodepool: default}]}
	queue team
	queue team-h100 metadata: {labels: {kai.scheduler/node-pool: h100}}
	queue team-t4 metadata: {labels: {kai.scheduler/node-pool: t4}, annotations: {allot.sh/namespaces: a}}
	queue top metadata: {annotations: {allot.sh/namespaces: "a, b"}}
	queue leaf metadata: {annotations: {allot.sh/namespaces: "b,c"}}, spec: {parentQueue: top}
	queue shut metadata: {annotations: {allot.sh/namespaces: ""}}
	queue ping spec: {parentQueue: pong}
	queue pong spec: {parentQueue: ping}`

func describe(c *Chart, group *v2alpha2.PodGroup, pod *corev1.Pod) model.Group {
	fact := translate.Group(group, nil)
	c.DescribeGroup(group, pod, &fact)
	return fact
}

func homesOf(fact model.Group) []model.Home {
	return append([]model.Home{{Queue: fact.Queue, Pool: fact.Pool}}, fact.Fallbacks...)
}

// outline lists a group's homes as queue@pool.
func outline(fact model.Group) string {
	var homes []string
	for _, home := range homesOf(fact) {
		homes = append(homes, home.Queue+"@"+home.Pool)
	}
	return strings.Join(homes, " ")
}

func TestDescribeGroup(t *testing.T) {
	c := New(settled(objects(t, organisation)))
	label := func(pool string) string { return "labels: {kai.scheduler/node-pool: " + pool + "}" }
	list := func(pools string) string { return "annotations: {kai.scheduler/node-pools: " + pools + "}" }
	affinity := func(terms string) string {
		return "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}}"
	}
	const (
		models    = "{matchExpressions: [{key: model, operator: In, values: [T4, K80, H100]}]}"
		noPool    = "{matchExpressions: [{key: kai.scheduler/node-pool, operator: DoesNotExist}]}"
		notT4     = "{matchExpressions: [{key: model, operator: NotIn, values: [T4]}]}"
		runningOn = "resourcesStatus: {allocated: {cpu: 1}}"
	)
	for name, tc := range map[string]struct{ namespace, queue, metadata, status, pod, homes, barred string }{
		"the project's defaults":      {namespace: "kai-vision", homes: "vision-h100@h100 vision-t4@t4"},
		"the namespace pays":          {namespace: "kai-speech", queue: "vision", metadata: "labels: {project: vision}", homes: "speech@"},
		"no queue in the default":     {namespace: "kai-gpus", homes: "gpus-t4@t4 gpus-h100@h100"},
		"a label beats the defaults":  {namespace: "kai-vision", metadata: label("default"), homes: "vision@"},
		"the pod's label":             {namespace: "kai-vision", pod: "metadata: {" + label("t4") + "}", homes: "vision-t4@t4"},
		"affinity beats a label":      {namespace: "kai-vision", metadata: label("h100"), pod: affinity(models + "," + noPool), homes: "vision-t4@t4 vision-h100@h100 vision@"},
		"affinity that names no pool": {namespace: "kai-vision", pod: affinity(notT4), homes: "vision-h100@h100 vision-t4@t4"},
		"a list beats affinity":       {namespace: "kai-vision", pod: "metadata: {" + list("default t4 t4") + "}, " + affinity(models), homes: "vision@ vision-t4@t4"},
		"the group's list first":      {namespace: "kai-vision", metadata: list("t4"), pod: "metadata: {" + list("h100") + "}", homes: "vision-t4@t4"},
		"closed pools are skipped":    {namespace: "kai-vision", metadata: list("b200 old t4"), homes: "vision-t4@t4"},
		"no open pool": {namespace: "kai-vision", metadata: list("b200 old"), barred: `Node pool "b200", from the annotation kai.scheduler/node-pools, ` +
			`cannot be used: project "vision" has no queue there. Node pool "old" is being deleted`},
		"running in a closed pool":     {namespace: "kai-vision", metadata: label("old"), status: runningOn, homes: "vision-old@old"},
		"running outside its list":     {namespace: "kai-vision", metadata: label("t4") + ", " + list("h100"), status: runningOn, homes: "vision-h100@h100 vision-t4@t4"},
		"an invalid project":           {namespace: "kai-lost", queue: "team", barred: `department "nowhere", which does not exist`},
		"plain":                        {namespace: "a", queue: "team", pod: affinity(models), homes: "team@"},
		"plain, in the wrong pool":     {namespace: "a", queue: "team", metadata: label("t4"), homes: "team@t4"},
		"plain, with a list":           {namespace: "a", queue: "team", metadata: list("t4 b200 default"), homes: "team-t4@t4 team@"},
		"plain, from a sibling":        {namespace: "b", queue: "team-h100", metadata: list("t4 default h100"), homes: "team@ team-h100@h100"},
		"plain, with no sibling":       {namespace: "a", queue: "team", metadata: list("b200"), barred: `it has no queue "team-b200"`},
		"plain, unassigned":            {namespace: "a", queue: "team-h100", metadata: label(api.UnassignedNodePool), homes: "team-h100@h100"},
		"allowed at every level":       {namespace: "b", queue: "leaf", homes: "leaf@"},
		"barred by the queue":          {namespace: "a", queue: "leaf", barred: `Namespace "a" may not use queue "leaf": the annotation allot.sh/namespaces on queue "leaf" allows only b, c`},
		"barred by its parent":         {namespace: "c", queue: "leaf", barred: `on queue "top" allows only a, b`},
		"an empty list":                {namespace: "a", queue: "shut", barred: "allows no namespace"},
		"a cycle":                      {namespace: "a", queue: "ping", homes: "ping@"},
		"a project's queue":            {namespace: "a", queue: "vision", barred: `belongs to project "vision", whose namespace is "kai-vision"`},
		"a project's queue, by a list": {namespace: "a", queue: "gpus", metadata: list("t4"), barred: `belongs to project "gpus"`},
		"a department's queue":         {namespace: "a", queue: "lab", barred: `department "lab", which runs nothing`},
	} {
		t.Run(name, func(t *testing.T) {
			group := parse[v2alpha2.PodGroup](t, "{metadata: {"+tc.metadata+"}, status: {"+tc.status+"}}")
			group.Namespace, group.Spec.Queue = tc.namespace, tc.queue
			pod := parse[corev1.Pod](t, "{"+tc.pod+"}")
			fact := describe(c, group, pod)
			if tc.barred != "" {
				contains(t, fact.Barred, tc.barred)
				return
			}
			if got := outline(fact); got != tc.homes || fact.Barred != "" {
				t.Fatalf("the homes are %q and Barred is %q, want %q", got, fact.Barred, tc.homes)
			}
			// Showing one home after another must leave the choice as it was.
			for _, home := range homesOf(fact) {
				group = WithHome(group, home)
				if again := describe(c, group, pod); tc.status == "" && !reflect.DeepEqual(again, fact) || !ShowsHome(group, home) {
					t.Errorf("after showing %v, the homes are %q", home, outline(again))
				}
			}
		})
	}
}

func TestEditedHomeIsANewRequest(t *testing.T) {
	c := New(settled(objects(t, organisation)))
	group := WithHome(parse[v2alpha2.PodGroup](t, "{metadata: {namespace: kai-vision}}"), model.Home{Queue: "vision-h100", Pool: "h100"})
	group.Labels[api.NodePoolLabel] = "t4"
	if got := outline(describe(c, group, nil)); got != "vision-t4@t4" {
		t.Errorf("the homes are %q", got)
	}
}

func TestParking(t *testing.T) {
	c := New(settled(objects(t, organisation)))
	refused := func(namespace, pool string) *v2alpha2.PodGroup {
		return parse[v2alpha2.PodGroup](t, "{metadata: {namespace: "+namespace+", labels: {kai.scheduler/node-pool: "+pool+"}}, "+
			"spec: {queue: team-h100, schedulingBackoff: 1, markUnschedulable: false}, status: {schedulingConditions: [{nodePool: "+pool+"}]}}")
	}
	if describe(c, refused("kai-vision", "h100"), nil).Parked || describe(c, refused("a", api.UnassignedNodePool), nil).Parked {
		t.Error("a group whose pool Allot chooses stays parked")
	}
	if !describe(c, refused("a", "h100"), nil).Parked {
		t.Error("a group that its own controller moves between pools is not parked")
	}
	if spec := WithHome(refused("a", api.UnassignedNodePool), model.Home{Queue: "team-h100", Pool: "h100"}).Spec; spec.SchedulingBackoff != nil || spec.MarkUnschedulable != nil {
		t.Errorf("an assigned group keeps %+v", spec)
	}
}

func TestPoolTopology(t *testing.T) {
	c := New(settled(objects(t, organisation)))
	const own = "topologyConstraint: {topology: mine, requiredTopologyLevel: zone}"
	preferred := model.Locality{Topology: "fabric", Preferred: "rack"}
	for _, tc := range []struct {
		annotations, spec string
		want              model.Locality
	}{
		{"wired", "", preferred},
		{"t4", "", model.Locality{}},
		{"wired", own, model.Locality{Topology: "mine", Required: "zone"}},
		{"wired", "subGroups: [{name: a, minMember: 1, " + own + "}]", model.Locality{}},
		{"wired, topology.kai/source: system", own, preferred},
		{"t4, topology.kai/source: system", own, model.Locality{}},
	} {
		group := parse[v2alpha2.PodGroup](t, "{metadata: {namespace: kai-vision, annotations: {kai.scheduler/node-pools: "+tc.annotations+"}}, spec: {"+tc.spec+"}}")
		if got := describe(c, group, nil).Locality; got != tc.want {
			t.Errorf("with %q and %q the locality is %+v, want %+v", tc.annotations, tc.spec, got, tc.want)
		}
	}
}

func TestLongListsAndNamesGetShortReasons(t *testing.T) {
	c := New(settled(objects(t, organisation)))
	listing := func(count int) *v2alpha2.PodGroup {
		var list strings.Builder
		for i := range count {
			fmt.Fprintf(&list, "%s%d t4 ", strings.Repeat("p", i%2*300), i)
		}
		group := &v2alpha2.PodGroup{}
		group.Namespace, group.Annotations = "kai-vision", map[string]string{api.NodePoolsAnnotation: list.String()}
		return group
	}
	if fact := describe(c, listing(maxPools-1), nil); outline(fact) != "vision-t4@t4" {
		t.Errorf("at the limit: %s %s", outline(fact), fact.Barred)
	}
	long := listing(35_000)
	if got, want := describe(c, long, nil).Barred, "There are too many node pools in the annotation kai.scheduler/node-pools; the limit is 256"; got != want {
		t.Errorf("got %.300q, want %q", got, want)
	}
	long.Status.ResourcesStatus.Allocated = corev1.ResourceList{corev1.ResourceCPU: {}}
	if fact := describe(c, long, nil); outline(fact) != "vision@" || fact.Barred != "" {
		t.Errorf("a running group lost its home: %s %s", outline(fact), fact.Barred)
	}

	homeless := listing(100)
	homeless.Namespace, homeless.Spec.Queue = "elsewhere", strings.Repeat("q", 1<<20)
	if got := describe(c, homeless, nil).Barred; len(got) > 4096 || !strings.HasSuffix(got, "Nor can 96 more be used") {
		t.Errorf("got %d bytes: %.5000s", len(got), got)
	}
}
