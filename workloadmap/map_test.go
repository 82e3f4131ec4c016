package workloadmap_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"allot.sh/allot/workloadmap"
)

// definition is a map of the kind Thing. Each part is YAML in flow style, without its brackets.
type definition struct{ root, status, children, gangs, more string }

func (d definition) text() []byte {
	return fmt.Appendf(nil, `{apiVersion: run.ai/v1alpha1, kind: Karta, spec: {
		structureDefinition: {
			rootComponent: {name: root, kind: {group: example.com, version: v1, kind: Thing}, statusDefinition: {%s}, %s},
			childComponents: [%s]},
		optimizationInstructions: {gangScheduling: {%s}}, %s}}`, d.status, d.root, d.children, d.gangs, d.more)
}

func (d definition) parse(t testing.TB) *workloadmap.Map {
	t.Helper()
	m, err := workloadmap.Parse(d.text())
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func thing(fields string) *unstructured.Unstructured {
	return object("{apiVersion: example.com/v1, kind: Thing, metadata: {name: it, uid: u}, " + fields + "}")
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestAnInvalidDefinitionIsReportedByField(t *testing.T) {
	for want, d := range map[string]definition{
		"rootComponent.ownerRef: the root has no owner":        {root: "ownerRef: a"},
		"replicasPath: `.a = 1`: the operator = is not":        {root: "scaleDefinition: {replicasPath: .a = 1}"},
		"replicasPath: expected a string, found number":        {root: "scaleDefinition: {replicasPath: 1}"},
		"specDefinition: may have only one of":                 {root: "specDefinition: {podSpecPath: .a, podTemplateSpecPath: .b}"},
		"need each other":                                      {root: "instanceIdPath: .a"},
		"componentTypeSelector: needs keyPath":                 {root: "podSelector: {componentTypeSelector: {value: a}}"},
		"resumeActions: needs at least one action":             {root: `suspendDefinition: {suspendActions: [{path: .a, value: "1"}]}`},
		`suspendActions[0].value: "paused" is not JSON`:        {root: "suspendDefinition: {suspendActions: [{path: .a, value: paused}]}"},
		"statusMappings.running[0].byExpression.expression: `": {status: `statusMappings: {running: [{byExpression: {expression: "("}}]}`},
		"childComponents[0].name: is required":                 {children: "{ownerRef: root}"},
		`childComponents[0].name: "root" is used twice`:        {children: "{name: root, ownerRef: root}"},
		`childComponents[0].ownerRef: "b" is not a component`:  {children: "{name: a, ownerRef: b}"},
		`childComponents[1].ownerRef: "a" makes a cycle`:       {children: "{name: a, ownerRef: b}, {name: b, ownerRef: a}"},
		"has 257 components; the limit is 256":                 {children: strings.Repeat("{name: a},", 257)},
		`members[0].componentName: "a" is not a component`:     {gangs: "podGroups: [{name: g, members: [{componentName: a}]}]"},
		"podGroup.name: is required":                           {gangs: "podGroup: {}"},
		"spec.grouping.source.namePath: is required":           {more: "grouping: {source: {}}"},
	} {
		_, err := workloadmap.Parse(d.text())
		expectError(t, err, want)
	}
}

func TestEveryProblemIsReported(t *testing.T) {
	_, err := workloadmap.Parse([]byte("{apiVersion: run.ai/v1alpha1, kind: Karta, spec: {}}"))
	expectError(t, err, "rootComponent.name: is required\n", "rootComponent.kind: needs a group", "statusDefinition: is required")
	_, err = workloadmap.Parse([]byte(jobSet))
	expectError(t, err, "not a workload map")
}

func TestWhatTheFormatAllowsIsOnlyWarnedOf(t *testing.T) {
	d := definition{root: "scaleDefinition: {replicasPath: gpu}, colour: red", status: "statusMappings: {dozing: [{}]}"}
	expectError(t, fmt.Errorf("%q", d.parse(t).Warnings()), "function not defined: gpu/0", "rootComponent.colour", "dozing")
	for _, m := range workloadmap.Builtin().Maps() {
		if warnings := m.Warnings(); len(warnings) > 0 {
			t.Errorf("%s: %q", m.Definition().Name, warnings)
		}
	}
}

func TestTheFormerKindLoads(t *testing.T) {
	text := strings.NewReplacer("run.ai", "optimization.nvidia.com", "Karta", "ResourceInterface").Replace(string(definition{}.text()))
	m, err := workloadmap.Parse([]byte(text))
	if err != nil || m.Definition().Kind != "Karta" || m.Kind().Kind != "Thing" {
		t.Errorf("got %v, %v", m, err)
	}
}

func TestAMapReplacesAllButTheGroupingOfAnother(t *testing.T) {
	first := definition{more: "grouping: {shapePath: '{minMember: 5}'}"}.parse(t)
	second := definition{root: "scaleDefinition: {replicasPath: '7'}", gangs: "podGroup: {name: all}"}.parse(t)
	third := definition{root: "scaleDefinition: {replicasPath: '9'}", more: "grouping: {}"}.parse(t)
	for want, maps := range map[string][]*workloadmap.Map{
		"7 pods, 0 GPUs; 7": {second}, "7 pods, 0 GPUs; 5": {first, second}, "9 pods, 0 GPUs; 1": {first, third},
	} {
		if got := summary(workloadmap.Builtin().With(maps...).For(first.Kind()), thing("")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if workloadmap.Builtin().For(first.Kind()) != nil {
		t.Error("With changed the built-in catalog")
	}
}

// summary gives a workload's totals and then the minimum of each gang, or else the error.
func summary(m *workloadmap.Map, workload *unstructured.Unstructured) string {
	d, err := m.Describe(workload)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d pods, %v GPUs;", d.Totals.Pods, d.Totals.GPUs)
	for _, gang := range d.Gangs {
		fmt.Fprint(&text, " ", gang.MinPods)
	}
	return text.String()
}

const gpuPod = "{spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}}}]}}"

func role(name, owner, replicas string) string {
	return fmt.Sprintf(`{name: %s, ownerRef: %s, scaleDefinition: {replicasPath: %q},
		specDefinition: {podTemplateSpecPath: .spec.%[1]s.template},
		podSelector: {componentTypeSelector: {keyPath: .metadata.labels.role, value: %[1]s}}},`, name, owner, replicas)
}

// replicated has copies of a leader and its workers, counted by the three expressions.
func replicated(copies, leaders, workers string) definition {
	return definition{
		children: fmt.Sprintf("{name: copy, ownerRef: root, scaleDefinition: {replicasPath: %q}, podSelector: {replicaSelector: {keyPath: .metadata.labels.copy}}},", copies) +
			role("leader", "copy", leaders) + role("worker", "copy", workers),
		gangs: "podGroups: [{name: g, members: [{componentName: copy, groupByKeyPaths: [.metadata.labels.owner, .metadata.labels.copy]}]}]",
	}
}

var (
	threeOfFour = thing("spec: {copies: 3, size: 4, leader: {template: " + gpuPod + "}, worker: {template: " + gpuPod + "}}")
	sizeFirst   = replicated(".spec.size", ".spec.copies", ".spec.copies * (.spec.size - 1)")
	twoRoles    = role("leader", "root", ".spec.leader.replicas // 1") + role("worker", "root", ".spec.worker.replicas // 1")
	sharedKey   = definition{children: twoRoles, gangs: `podGroups: [{name: g, members: [
		{componentName: leader, groupByKeyPaths: [.metadata.labels.owner]}, {componentName: worker, groupByKeyPaths: [.metadata.labels.owner]}]}]`}
	sharedCount = definition{
		children: strings.ReplaceAll(role("leader", "root", ".spec.copies")+role("worker", "root", ".spec.copies"), ".template}", "}"),
		gangs:    sharedKey.gangs,
	}
	oneAndThree = thing("spec: {leader: {template: " + gpuPod + "}, worker: {replicas: 3, template: " + gpuPod + "}}")
	listed      = definition{
		children: `{name: job, ownerRef: root, instanceIdPath: ".spec.jobs[].name", specDefinition: {podTemplateSpecPath: ".spec.jobs[].template"},
			scaleDefinition: {replicasPath: ".spec.jobs[] | .replicas * .parallelism"}, podSelector: {componentInstanceSelector: {idPath: .metadata.labels.job}}}`,
		gangs: "podGroups: [{name: g, members: [{componentName: job, groupByKeyPaths: [.metadata.labels.job]}]}]",
	}
	twoJobs = thing("spec: {jobs: [{name: a, template: " + gpuPod + "}, {name: b, replicas: 2, parallelism: 3, template: " + gpuPod + "}]}")
)

func TestCounts(t *testing.T) {
	plain := definition{
		root:  "specDefinition: {podTemplateSpecPath: .spec.template}, scaleDefinition: {replicasPath: .spec.count, minReplicasPath: .spec.min}",
		gangs: "podGroup: {name: all}",
	}
	for _, c := range []struct {
		name     string
		d        definition
		workload *unstructured.Unstructured
		want     string
	}{
		{"children count one copy", replicated(".spec.copies", "1", ".spec.size - 1"), threeOfFour, "12 pods, 24 GPUs; 4"},
		{"children count all copies", replicated(".spec.copies", ".spec.copies", ".spec.copies * (.spec.size - 1)"), threeOfFour, "12 pods, 24 GPUs; 4"},
		{"the parent counts one copy's pods", sizeFirst, threeOfFour, "12 pods, 24 GPUs; 4"},
		{"members that share a key", sharedKey, oneAndThree, "4 pods, 8 GPUs; 4"},
		{"a role that is left out", sharedKey, thing("spec: {leader: {template: " + gpuPod + "}}"), "1 pods, 2 GPUs; 1"},
		{"a role that is left out, and reads another's count", sharedCount, thing("spec: {copies: 2, leader: " + gpuPod + "}"), "2 pods, 4 GPUs; 2"},
		{"two roles with one count", sharedCount, thing("spec: {copies: 2, leader: " + gpuPod + ", worker: " + gpuPod + "}"), "4 pods, 8 GPUs; 4"},
		{"factors that are not yet defaulted", listed, twoJobs, "7 pods, 14 GPUs; 1 6"},
		{"elastic, in strings", plain, thing(`spec: {count: "5", min: "2"}`), "5 pods, 0 GPUs; 2"},
		{"shares", plain, thing(`spec: {count: 3, template: {metadata: {annotations: {gpu-fraction: "0.1"}}}}`), "3 pods, 0.3 GPUs; 3"},
		{"a negative count", plain, thing(`spec: {count: -1}`), "replicasPath: `.spec.count`: gave \"-1\", which is not a number of replicas"},
		{"an instance with no name", listed, thing("spec: {jobs: [{}]}"), "instance 1 has no name"},
		{"a template of the wrong type", plain, thing("spec: {template: {spec: {containers: 1}}}"), "spec.containers: expected a list"},
		{"a vast quantity", plain, thing(`spec: {template: {spec: {overhead: {cpu: "1e999999999"}}}}`), `"1e999999999" is not a quantity`},
	} {
		if got := summary(c.d.parse(t), c.workload); !strings.Contains(got, c.want) || strings.Contains(c.want, "GPUs") && got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPhases(t *testing.T) {
	m := definition{status: `phaseDefinition: {path: .status.phase}, conditionsDefinition: {path: .status.checks, typeFieldName: of},
		statusMappings: {
			degraded: [{byExpression: {expression: .status.lost > 0, expectedResult: "true"}}],
			running: [{byPhase: Up}, {byConditions: [{type: Ready, status: "True"}]}],
			failed: [{byPhase: Down, byConditions: [{type: Ready, status: "False", reason: Crash}]}]}`}.parse(t)
	for status, want := range map[string]string{
		"":                   "Undefined",
		"phase: Up, lost: 1": "Running Degraded",
		"phase: Down":        "Undefined",
		`phase: Down, checks: [{of: Ready, status: "False", reason: Crash}]`:  "Failed",
		`phase: Down, checks: [{of: Ready, status: "False", reason: Asked}]`:  "Undefined",
		`checks: [{of: Ready, status: "False"}, {of: Ready, status: "True"}]`: "Running",
	} {
		d, err := m.Describe(thing("status: {" + status + "}"))
		if got := strings.Join(cmp.Or(d, &workloadmap.Description{}).Phases, " "); got != want {
			t.Errorf("%s: got %q, %v; want %q", status, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, d := range []definition{sizeFirst, sharedKey, listed, withSubGroups, fragmented} {
		f.Add(d.text())
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := workloadmap.Parse(text)
		if err != nil {
			return
		}
		for _, workload := range []*unstructured.Unstructured{threeOfFour, oneAndThree, twoJobs} {
			if d, err := m.Describe(workload); err == nil && d.Totals.Pods < 0 {
				t.Errorf("%d pods", d.Totals.Pods)
			}
			groups, failed := m.NewGrouping().Groups(workload, podsOf("owner=it role=worker copy=0 job=a"), noSource)
			if len(groups)+len(failed) != 1 {
				t.Errorf("one pod gave the groups %v and the errors %v", groups, failed)
			}
		}
	})
}
