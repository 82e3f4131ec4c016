package chart

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/model"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return object
}

func add[T any, P interface {
	*T
	metav1.Object
}](t *testing.T, list *[]P, name, rest string, age int) {
	t.Helper()
	object := P(parse[T](t, "{"+rest+"}"))
	object.SetName(name)
	object.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(age), 0)))
	*list = append(*list, object)
}

// objects reads lines of the form "kind name rest-of-manifest". The first is the oldest.
func objects(t *testing.T, text string) (o Objects) {
	t.Helper()
	for age, line := range strings.Split(strings.TrimSpace(text), "\n") {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch name, rest, _ := strings.Cut(rest, " "); kind {
		case "project":
			add(t, &o.Projects, name, rest, age)
		case "department":
			add(t, &o.Departments, name, rest, age)
		case "pool":
			add(t, &o.Pools, name, rest, age)
		case "queue":
			add(t, &o.Queues, name, rest, age)
		case "namespace":
			add(t, &o.Namespaces, name, rest, age)
		case "topology":
			add(t, &o.Topologies, name, rest, age)
		default:
			t.Fatalf("unknown kind in %q", line)
		}
	}
	return o
}

// settled returns the objects once every wanted queue has been written.
func settled(o Objects) Objects {
	queues := byName(o.Queues)
	for _, owner := range New(o).Owners {
		for _, queue := range owner.Surplus {
			delete(queues, queue.Name)
		}
		for _, q := range owner.Queues {
			if q.Want != nil {
				queues[q.Name] = q.Want
			}
		}
	}
	o.Queues = slices.Collect(maps.Values(queues))
	return o
}

func contains(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want it to contain %q", got, part)
		}
	}
}

// plan lists each owner's queues as name<parent, with ! for one that is left as it is and - for one to delete.
func plan(c *Chart) string {
	var queues []string
	for _, owner := range c.Owners {
		for _, q := range owner.Queues {
			if q.Want == nil {
				queues = append(queues, q.Name+"!")
			} else {
				queues = append(queues, strings.TrimSuffix(q.Name+"<"+q.Want.Spec.ParentQueue, "<"))
			}
		}
		for _, queue := range owner.Surplus {
			queues = append(queues, "-"+queue.Name)
		}
	}
	slices.Sort(queues)
	return strings.Join(queues, " ")
}

const (
	h100     = "pool h100 spec: {labelKey: model, labelValue: H100}\n"
	t4       = "pool t4 spec: {labelKey: model, labelValue: T4}\n"
	ofVision = "ownerReferences: [{apiVersion: kai.resources/v1alpha1, kind: Project, name: vision}]"
	deleted  = "metadata: {deletionTimestamp: '2030-01-01T00:00:00Z'}"
)

func TestPlan(t *testing.T) {
	suffix := (&Owner{OwnerID: OwnerID{Project, "vision"}}).suffix(objects(t, "project p spec: {queues: [{nodepool: default}]}").Projects[0].Spec.Queues[0])
	for name, tc := range map[string]struct{ objects, plan, fault string }{
		"a parent in the same pool, or none": {objects: h100 + t4 + `department lab spec: {queues: [{nodepool: default}, {nodepool: h100, name: fast}]}
			project vision spec: {parent: lab, queues: [{nodepool: default}, {nodepool: h100}, {nodepool: t4}]}`,
			plan: "fast lab vision-h100<fast vision-t4 vision<lab"},
		"a hand-made queue keeps its name": {objects: "queue vision\nproject vision spec: {queues: [{nodepool: default}]}", plan: "vision" + suffix},
		"the older owner gets a name": {objects: `department vision spec: {queues: [{nodepool: default}]}
			project vision spec: {parent: vision, queues: [{nodepool: default}]}`, plan: "vision vision" + suffix + "<vision"},
		"a suffix outlives the clash": {objects: "queue a" + suffix + " metadata: {" + ofVision + "}\nproject vision spec: {queues: [{nodepool: default, name: a}]}",
			plan: "a" + suffix},
		"a long name fits a label": {objects: "project vision spec: {queues: [{nodepool: default, name: " + strings.Repeat("a", 80) + "}]}",
			plan: strings.Repeat("a", 52) + suffix},
		"renamed": {objects: "queue a metadata: {" + ofVision + "}\nproject vision spec: {queues: [{nodepool: default, name: b}]}", plan: "-a b"},
		"removed": {objects: "queue a metadata: {" + ofVision + "}\nproject vision", plan: "-a"},
		"moved":   {objects: h100 + "queue a metadata: {" + ofVision + "}\nproject vision spec: {queues: [{nodepool: h100, name: a}]}", plan: "a"},
		"missing pool": {"project vision spec: {queues: [{nodepool: default}, {nodepool: b200}]}",
			"vision vision-b200!", `there is no NodePool "b200"`},
		"missing department": {"project vision spec: {parent: lab, queues: [{nodepool: default}]}\nproject speech spec: {queues: [{nodepool: default}]}",
			"speech vision!", `department "lab", which does not exist`},
		"loop": {"department a spec: {parent: b}\ndepartment b spec: {parent: a}\nproject vision spec: {parent: a, queues: [{nodepool: default}]}",
			"vision!", "loop"},
		"pool twice": {"project vision spec: {queues: [{nodepool: default}, {nodepool: default, name: b}]}", "vision", "twice"},
		"bad duration": {"project vision spec: {queues: [{nodepool: default, minRuntime: {reclaimMinRuntime: soon}}]}",
			"vision!", `minRuntime.reclaimMinRuntime "soon" is not a duration`},
		"bad limit":             {"project vision spec: {queues: [{nodepool: default, resources: {gpu: {limit: -2}}}]}", "vision!", "gpu.limit is -2"},
		"default with no queue": {"project vision spec: {defaultNodePools: [t4]}", "", `spec.defaultNodePools names "t4"`},
	} {
		t.Run(name, func(t *testing.T) {
			o := objects(t, tc.objects)
			c := New(o)
			if got := plan(c); got != tc.plan {
				t.Errorf("the plan is %q, want %q", got, tc.plan)
			}
			if faults := strings.Join(c.Owners[OwnerID{Project, "vision"}].Faults, ";"); (faults == "") != (tc.fault == "") || !strings.Contains(faults, tc.fault) {
				t.Errorf("the faults are %q, want %q", faults, tc.fault)
			}
			rest := slices.DeleteFunc(strings.Fields(tc.plan), func(q string) bool { return q[0] == '-' })
			if got := plan(New(settled(o))); got != strings.Join(rest, " ") {
				t.Errorf("once it is carried out, the plan becomes %q", got)
			}
		})
	}
}

func TestEntryBecomesQueue(t *testing.T) {
	c := New(objects(t, h100+`project vision metadata: {uid: u1}, spec: {queues: [{nodepool: h100, priority: 7, `+
		`minRuntime: {preemptMinRuntime: "0", reclaimMinRuntime: 1d}, resources: {gpu: {deserved: 1.5, limit: 4, overQuotaWeight: 2}, cpu: {limit: -1}}}]}`))
	want := parse[v2.Queue](t, `{metadata: {name: vision-h100, labels: {project: vision, kai.resources/project-id: u1, kai.scheduler/node-pool: h100},
		ownerReferences: [{apiVersion: kai.resources/v1alpha1, kind: Project, name: vision, uid: u1, controller: true}]},
		spec: {priority: 7, preemptMinRuntime: 0s, reclaimMinRuntime: 24h0m0s, resources: {gpu: {quota: 1.5, limit: 4, overQuotaWeight: 2}, cpu: {limit: -1}}}}`)
	got, _ := yaml.Marshal(c.Owners[OwnerID{Project, "vision"}].Queues[0].Want)
	if wanted, _ := yaml.Marshal(want); string(got) != string(wanted) {
		t.Errorf("got\n%s\nwant\n%s", got, wanted)
	}
}

func TestDepartmentsNestSevenDeep(t *testing.T) {
	var text strings.Builder
	text.WriteString("department d1\nproject vision spec: {parent: d7}\n")
	for i := 2; i <= 8; i++ {
		fmt.Fprintf(&text, "department d%d spec: {parent: d%d}\n", i, i-1)
	}
	for id, owner := range New(objects(t, text.String())).Owners {
		if tooDeep := id.Name == "d8"; (len(owner.Faults) > 0) != tooDeep {
			t.Errorf("%s has the faults %q", id.Name, owner.Faults)
		}
	}
}

func TestNamespaces(t *testing.T) {
	c := New(objects(t, `project plain
		project first spec: {namespace: shared}
		project second spec: {namespace: shared}
		project rival spec: {namespace: held}
		project holder spec: {namespace: held}
		namespace held metadata: {labels: {kai/project: holder}}
		project old status: {namespace: runai-old}
		namespace runai-old metadata: {labels: {kai/project: old}}
		project a.b`))
	for name, want := range map[string]string{
		"plain": "kai-plain", "first": "shared", "holder": "held", "old": "runai-old",
		"second": `namespace "shared" belongs to project "first"`, "rival": `namespace "held" belongs to project "holder"`,
		"a.b": `"kai-a.b" cannot be the name of a namespace; choose another in spec.namespace`,
	} {
		if owner := c.Owners[OwnerID{Project, name}]; owner.Namespace+owner.NamespaceFault != want {
			t.Errorf("%s has the namespace %q and the fault %q, want %q", name, owner.Namespace, owner.NamespaceFault, want)
		}
	}
}

func TestPoolFor(t *testing.T) {
	c := New(objects(t, `pool west spec: {labelKey: zone, labelValue: west}
		`+h100+`pool a-copy spec: {labelKey: model, labelValue: H100}
		pool going `+deleted+`, spec: {labelKey: model, labelValue: V100}
		pool used `+deleted+`, spec: {labelKey: model, labelValue: A100}
		pool default
		project vision spec: {queues: [{nodepool: used}]}`))
	contains(t, c.Pool("a-copy").Fault, `node pool "h100" already has`)
	for labels, want := range map[string]string{
		"":                        "default",
		"model: H100":             "h100",
		"model: H100, zone: west": "h100",
		"model: H100, zone: west, kai.scheduler/node-pool: west": "west",
		"model: H100, kai.scheduler/node-pool: west":             "h100",
		"kai.scheduler/node-pool: west":                          "default",
		"model: H100, kai.scheduler/node-pool: by-hand":          "by-hand",
		"model: V100, kai.scheduler/node-pool: going":            "default",
		"model: A100, kai.scheduler/node-pool: used":             "used",
	} {
		if got := c.PoolFor(parse[corev1.Node](t, "{metadata: {labels: {"+labels+"}}}")); got != want {
			t.Errorf("a node with %q goes to %s, want %s", labels, got, want)
		}
	}
}

func TestPoolFaults(t *testing.T) {
	for line, want := range map[string]string{
		"default spec: {labelKey: a, labelValue: b}":                 "the default pool cannot",
		"p spec: {labelKey: 'a b', labelValue: b}":                   "spec.labelKey",
		"p spec: {labelKey: a}":                                      "spec.labelValue",
		"p spec: {labelKey: kai.scheduler/node-pool, labelValue: q}": `must be "p"`,
	} {
		contains(t, New(objects(t, "pool "+line)).Pools[0].Fault, want)
	}
}

func TestPoolSettings(t *testing.T) {
	c := New(objects(t, `pool default metadata: {annotations: {kai/gpu-network-acceleration-detection: Auto}}, spec: {preferredNetworkTopologyName: lost, `+
		`schedulingShardConfig: {placementStrategy: {gpu: spread, cpu: random}, minRuntime: {preemptMinRuntime: 1w, reclaimMinRuntime: soon}, `+
		`plugins: {numa: {enabled: true}}, actions: {reclaim: {}}, args: {v: "4"}, queueDepthPerAction: {allocate: 5}, timeBasedFairShare: {enabled: true}}}`))
	if s := c.Settings()[0]; s.Name != "" || *s.GPUStrategy != model.Spread || s.CPUStrategy != nil || *s.PreemptMinRuntime != 168*time.Hour || s.ReclaimMinRuntime != nil {
		t.Errorf("the settings are %+v", s)
	}
	contains(t, strings.Join(c.Pools[0].Ignored, ";"), "placementStrategy.cpu", "reclaimMinRuntime", "plugins (numa)", "actions (reclaim)",
		"args (v)", "queueDepthPerAction", "timeBasedFairShare", `Topology "lost"`, "gpu-network-acceleration")
}

func TestSameAnswers(t *testing.T) {
	const base = h100 + "project vision spec: {queues: [{nodepool: h100}]}\n"
	before := New(objects(t, base))
	for more, same := range map[string]bool{
		"queue plain": true, "namespace other": true, "topology unused": true, "department lab": true,
		"queue closed metadata: {annotations: {allot.sh/namespaces: a}}": false, "project speech": false, t4: false,
	} {
		if before.SameAnswers(New(objects(t, base+more))) != same {
			t.Errorf("with %q, SameAnswers is %t", more, !same)
		}
	}
}
