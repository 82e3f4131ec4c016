package translate

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/model"
)

func parse[T any](t *testing.T, manifest string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestPodSizeIsTheKubelets(t *testing.T) {
	for name, c := range map[string]struct {
		pod   string
		cores int64
	}{
		"a sidecar runs beside the main container, and overhead is on top": {`spec: {overhead: {cpu: 1},
			initContainers: [{resources: {requests: {cpu: 3}}}, {restartPolicy: Always, resources: {requests: {cpu: 2}}}],
			containers: [{resources: {requests: {cpu: 4}}}]}`, 7},
		"an init container runs beside the sidecars before it": {`spec: {
			initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 2}}}, {resources: {requests: {cpu: 6}}}],
			containers: [{resources: {requests: {cpu: 1}}}]}`, 8},
		"the pod's own request replaces its containers'": {`spec: {resources: {requests: {cpu: 5}}, containers: [{resources: {requests: {cpu: 1}}}]}`, 5},
		"a container being resized down still has its old size": {`{spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]},
			status: {containerStatuses: [{name: a, resources: {requests: {cpu: 3}}}]}}`, 3},
	} {
		if got := Pod(parse[corev1.Pod](t, c.pod), Membership{}).Needs.Size.Amounts[model.CPU]; got != 1000*c.cores {
			t.Errorf("%s: got %d millicores, want %d cores", name, got, c.cores)
		}
	}
}

func TestGPUsOfEitherVendorShareAQuotaButNotANode(t *testing.T) {
	got := Pod(parse[corev1.Pod](t, `spec: {containers: [{resources: {requests: {amd.com/gpu: 2, rdma/hca: 1, memory: 1Ki}}}]}`), Membership{}).Needs.Size
	want := model.Size{
		Amounts: model.Amounts{model.Memory: 1024, model.GPU: 2 * model.OneGPU},
		Named:   []model.NamedAmount{{Name: "amd.com/gpu", Amount: 2, IsGPU: true}, {Name: "rdma/hca", Amount: 1}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOddPodsHaveAProblem(t *testing.T) {
	for manifest, want := range map[string]string{
		`spec: {containers: [{resources: {requests: {nvidia.com/gpu: "9223372036854775807"}}}]}`: "nvidia.com/gpu is out of range",
		`spec: {containers: [{resources: {requests: {memory: 1e30}}}]}`:                          "memory is out of range",
		`metadata: {labels: {training.kubeflow.org/replica-index: "-1"}}`:                        `training.kubeflow.org/replica-index is "-1"`,
	} {
		p := Pod(parse[corev1.Pod](t, manifest), Membership{Group: "g"})
		if !strings.Contains(p.Problem, want) || p.Needs.Size.Amounts[model.GPU] < 0 || p.Needs.Size.Amounts[model.Memory] < 0 {
			t.Errorf("%s: got the problem %q and the size %v", manifest, p.Problem, p.Needs.Size)
		}
	}
}

func TestOnlyLongRunningContainersHoldHostPorts(t *testing.T) {
	got := Pod(parse[corev1.Pod](t, `spec: {
		initContainers: [{ports: [{hostPort: 1}]}, {restartPolicy: Always, ports: [{hostPort: 2, hostIP: 0.0.0.0}]}],
		containers: [{ports: [{containerPort: 3}, {hostPort: 4, hostIP: 127.0.0.1, protocol: UDP}]}]}`), Membership{}).Needs.Ports
	if diff := cmp.Diff([]model.Port{{Protocol: "TCP", Number: 2}, {IP: "127.0.0.1", Protocol: "UDP", Number: 4}}, got); diff != "" {
		t.Error(diff)
	}
}

// The engine matches nodes itself, so it is compared with the library that the kubelet uses.
func TestNodeRulesAgreeWithKubernetes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	one := func(of ...string) string { return of[random.IntN(len(of))] }
	key, value := func() string { return one("a", "b") }, func() string { return one("1", "2", "x") }
	requirement := func() corev1.NodeSelectorRequirement {
		r := corev1.NodeSelectorRequirement{Key: key(), Operator: corev1.NodeSelectorOperator(one("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))}
		if !strings.Contains(string(r.Operator), "Exist") {
			r.Values = []string{value()}
		}
		return r
	}
	admitted := 0
	for range 5000 {
		node, pod := &corev1.Node{}, &corev1.Pod{}
		node.Name, node.Labels = value(), map[string]string{key(): value(), key(): value()}
		for range random.IntN(2) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key(), Value: value(), Effect: corev1.TaintEffect(one("NoSchedule", "NoExecute", "PreferNoSchedule"))})
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: one("", key()), Value: value(), Operator: corev1.TolerationOperator(one("", "Equal", "Exists")), Effect: corev1.TaintEffect(one("", "NoSchedule")),
			})
		}
		if random.IntN(4) == 0 {
			pod.Spec.NodeSelector = map[string]string{key(): value()}
		}
		required := &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, random.IntN(3))}
		for i := range required.NodeSelectorTerms {
			term := &required.NodeSelectorTerms[i]
			for range random.IntN(3) {
				term.MatchExpressions = append(term.MatchExpressions, requirement())
			}
			if random.IntN(4) == 0 {
				term.MatchFields = []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOperator(one("In", "NotIn")), Values: []string{value()}}}
			}
		}
		if random.IntN(4) > 0 {
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
		}

		selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		_, barred := corev1helpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations,
			func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, false)
		got := new(nodeRules(&pod.Spec)).Admits(new(Node(node)))
		if got != (selected && !barred) {
			t.Fatalf("got %t for the pod %v on the node %v", got, pod.Spec, node)
		}
		if got {
			admitted++
		}
	}
	if admitted < 500 || admitted > 4500 {
		t.Errorf("%d of 5000 were admitted, so one answer is hardly tested", admitted)
	}
}

func TestNodeConditions(t *testing.T) {
	const ready = `{type: Ready, status: "True"}`
	for manifest, want := range map[string]string{
		`status: {conditions: [` + ready + `, {type: DiskPressure, status: "False"}, {type: Other, status: "True"}]}`: "",
		`status: {conditions: [` + ready + `, {type: DiskPressure, status: "True"}]}`:                                 "node has DiskPressure condition",
		`status: {conditions: [{type: Ready, status: Unknown}]}`:                                                      "node has NotReady condition",
		`status: {}`: "node has NotReady condition",
		`{spec: {unschedulable: true}, status: {conditions: [` + ready + `]}}`: "node is unschedulable",
	} {
		if got := new(Node(parse[corev1.Node](t, manifest))).Closed(); got != want {
			t.Errorf("%s: got %q, want %q", manifest, got, want)
		}
	}
}

func TestACordonYieldsToATolerationUnlessTheNodeIsChangingPools(t *testing.T) {
	const cordoned = "spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: 'True'}]}"
	for _, c := range []struct {
		labels, tolerations string
		want                bool
	}{
		{"", "", false},
		{"", "{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}", true},
		{"kai.scheduler/unschedulable: 'true'", "{operator: Exists}", false},
	} {
		node := Node(parse[corev1.Node](t, "{metadata: {labels: {"+c.labels+"}}, "+cordoned+"}"))
		pod := Pod(parse[corev1.Pod](t, "spec: {tolerations: ["+c.tolerations+"]}"), Membership{Group: "g"})
		if got := node.Unusable == "" && pod.Needs.Nodes.Admits(&node); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestTolerationsThatCompareNumbersAreKubernetes(t *testing.T) {
	for _, operator := range []corev1.TolerationOperator{corev1.TolerationOpGt, corev1.TolerationOpLt} {
		for _, value := range []string{"-1", "900", "950", "990", "high"} {
			toleration := corev1.Toleration{Key: "sla", Operator: operator, Value: "950"}
			taint := corev1.Taint{Key: "sla", Value: value, Effect: corev1.TaintEffectNoSchedule}
			rules := nodeRules(&corev1.PodSpec{Tolerations: []corev1.Toleration{toleration}})
			got := rules.BarredBy(Node(&corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{taint}}}).Taints) == nil
			if want := toleration.ToleratesTaint(klog.Logger{}, &taint, true); got != want {
				t.Errorf("%s 950 on %s: got %t", operator, value, got)
			}
		}
	}
}
