package workloadmap_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/workloadmap"
)

var withSubGroups = definition{children: twoRoles, gangs: `podGroup: {name: all, subGroups: [
	{componentName: leader}, {componentName: worker, topology: {topologyName: dc, requiredTopologyLevel: rack, preferredTopologyLevel: ""}}]}`}

// podsOf makes pods called 0, 1 and so on from their labels, such as "a=b c=d".
func podsOf(labelled ...string) (pods []*corev1.Pod) {
	for i, text := range labelled {
		set, err := labels.ConvertSelectorToLabelsMap(strings.ReplaceAll(text, " ", ","))
		check(err)
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Labels: set}})
	}
	return pods
}

func noSource(schema.GroupVersionKind, string) (*unstructured.Unstructured, error) {
	return nil, errors.New("no such object")
}

func render(groups []workloadmap.Group) string {
	var lines []string
	for _, g := range groups {
		var line strings.Builder
		line.WriteString(g.Name)
		if g.Spec.MinMember != nil {
			fmt.Fprint(&line, " min=", *g.Spec.MinMember)
		}
		for _, sub := range g.Spec.SubGroups {
			line.WriteString(strings.TrimSuffix(fmt.Sprintf(" %s=%d@%s", sub.Name, *sub.MinMember, sub.TopologyConstraint.RequiredTopologyLevel), "@"))
		}
		line.WriteString(":")
		for _, member := range g.Members {
			line.WriteString(strings.TrimSuffix(" "+member.Pod.Name+"/"+member.SubGroup, "/"))
		}
		lines = append(lines, line.String())
	}
	return strings.Join(lines, "; ")
}

func TestGroups(t *testing.T) {
	for _, c := range []struct {
		name     string
		d        definition
		workload *unstructured.Unstructured
		pods     []string // the last of which cannot be grouped
		want     string
		refusal  string
	}{
		{
			"one for each copy", sizeFirst, threeOfFour,
			[]string{"owner=it copy=0 role=leader", "owner=it copy=1 role=worker", "owner=it copy=0 role=worker", "owner=it role=worker"},
			"pg-u-it-0 min=4: 0 2; pg-u-it-1 min=4: 1", "groupByKeyPaths[1]: `.metadata.labels.copy`: gave no value",
		},
		{
			"the first pod already waits for every member", sharedKey, oneAndThree, []string{"owner=it role=leader", "owner=it role=other"},
			"pg-u-it min=4: 0", "matches no componentTypeSelector",
		},
		{
			"one for each instance", listed, twoJobs, []string{"job=a", "job=b", "job=c"},
			"pg-u-a min=1: 0; pg-u-b min=6: 1", `no job called "c"`,
		},
		{"a key that cannot be in a name", listed, twoJobs, []string{"job=a", "job=B"}, "pg-u-a min=1: 0", "not a DNS subdomain"},
		{
			"subgroups", withSubGroups, oneAndThree, []string{"role=worker", "role=leader", "role=other"},
			"pg-u-all leader=1 worker=3@rack: 0/worker 1/leader", "matches no componentTypeSelector",
		},
		{
			"an endless expression", definition{more: `grouping: {namePath: 'if .metadata.labels.loop then until(false; .) else null end'}`},
			oneAndThree, []string{"a=b", "loop=yes"}, "pg-it-u min=1: 0", "did not finish",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			pods := podsOf(c.pods...)
			groups, failed := c.d.parse(t).NewGrouping().Groups(c.workload, pods, noSource)
			if got := render(groups); got != c.want || len(failed) != 1 {
				t.Errorf("got %s and the errors %v, want %s", got, failed, c.want)
			}
			expectError(t, failed[pods[len(pods)-1]], c.refusal)
		})
	}
}

func TestASubgroupWhoseNameHasNothingLegalStillCounts(t *testing.T) {
	d := definition{more: `grouping: {shapePath: '{subGroups: [{name: "主", minMember: 1}, {name: "副", minMember: 2}]}'}`}
	if got := summary(d.parse(t), thing("")); got != "0 pods, 0 GPUs; 3" {
		t.Errorf("got %s", got)
	}
}

// segmented returns a PyTorchJob whose workers are in segments, and its pods.
func segmented(workers, segment int) (*unstructured.Unstructured, []*corev1.Pod) {
	var labelled []string
	for i := range workers {
		labelled = append(labelled, fmt.Sprint("training.kubeflow.org/replica-type=worker training.kubeflow.org/replica-index=", i))
	}
	return object(fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: big, uid: u}, spec: {pytorchReplicaSpecs: {
		Worker: {replicas: %d, template: {metadata: {annotations: {kai.scheduler/segment-size: "%d"}}}}}}}`, workers, segment)), podsOf(labelled...)
}

func TestTheLargestShapesAreWithinTheBoundsOfAnExpression(t *testing.T) {
	pyTorchJob, _ := segmented(10000, 1)
	for _, workload := range []*unstructured.Unstructured{
		pyTorchJob,
		object("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {replicatedJobs: [{name: a, replicas: 10000}]}}"),
		object(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
			spec: {leaderWorkerTemplate: {size: 10000, subGroupPolicy: {subGroupSize: 1}, workerTemplate: {}}}}`),
	} {
		if got := summary(workloadmap.Builtin().For(workload.GroupVersionKind()), workload); got != "10000 pods, 0 GPUs; 10000" {
			t.Errorf("%s: got %s", workload.GetKind(), got)
		}
	}
}

func TestAWorkloadIsEvaluatedOncePerChange(t *testing.T) {
	workload, pods := segmented(40, 8)
	evaluations := 0
	grouping := workloadmap.Builtin().For(workload.GroupVersionKind()).Counting(&evaluations).NewGrouping()
	for i := range pods {
		grouping.Groups(workload, pods[:i+1], noSource)
	}
	changed, _ := segmented(40, 20)
	changed.SetResourceVersion("2")
	groups, _ := grouping.Groups(changed, pods, noSource)
	if last := groups[0].Members[39].SubGroup; evaluations != 2 || last != "worker-1" {
		t.Errorf("%d evaluations of 2 versions, and the last pod is in %s", evaluations, last)
	}
}

// BenchmarkGroups groups a PyTorchJob of 1,000 pods, in segments of 8.
func BenchmarkGroups(b *testing.B) {
	for _, c := range []struct {
		name        string
		evaluations int
		change      func(g *workloadmap.Grouping, workload, pod metav1.Object, version string)
	}{
		{"first", 1, func(g *workloadmap.Grouping, _, _ metav1.Object, _ string) { g.Groups(nil, nil, nil) }}, // forgets all
		{"workload-changed", 1, func(_ *workloadmap.Grouping, workload, _ metav1.Object, version string) {
			workload.SetResourceVersion(version)
		}},
		{"pod-changed", 0, func(_ *workloadmap.Grouping, _, pod metav1.Object, version string) { pod.SetResourceVersion(version) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			workload, pods := segmented(1000, 8)
			evaluations, changes := 0, 0
			grouping := workloadmap.Builtin().For(workload.GroupVersionKind()).Counting(&evaluations).NewGrouping()
			groups, _ := grouping.Groups(workload, pods, noSource)
			want := slices.Clone(groups[0].Members)
			evaluations = 0
			for b.Loop() {
				changes++
				c.change(grouping, workload, pods[0], strconv.Itoa(changes))
				groups, _ = grouping.Groups(workload, pods, noSource)
			}
			if len(want) != 1000 || want[999].SubGroup != "worker-124" || !slices.Equal(groups[0].Members, want) || evaluations != changes*c.evaluations {
				b.Fatalf("%d evaluations for %d changes, and %d members", evaluations, changes, len(groups[0].Members))
			}
			b.ReportMetric(float64(evaluations)/float64(changes), "evaluations/op")
		})
	}
}
