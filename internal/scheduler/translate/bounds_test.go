package translate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

func longSelector(size int) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k", Operator: "In", Values: make([]string, size-1)}}}
}

func TestEachListOfAPodIsBounded(t *testing.T) {
	required := func(terms ...corev1.NodeSelectorTerm) *corev1.Affinity {
		return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
	}
	away := func(terms ...corev1.PodAffinityTerm) *corev1.Affinity {
		return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	}
	for _, c := range []struct {
		what string
		most int
		fill func(spec *corev1.PodSpec, n int)
	}{
		{"tolerations", maxTolerations, func(s *corev1.PodSpec, n int) { s.Tolerations = make([]corev1.Toleration, n) }},
		{"terms of node", maxNodeTerms, func(s *corev1.PodSpec, n int) { s.Affinity = required(make([]corev1.NodeSelectorTerm, n)...) }},
		{"keys and values", maxNodeValues, func(s *corev1.PodSpec, n int) {
			s.Affinity = required(corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Values: make([]string, n-1)}}})
		}},
		{"rules of pod", maxPodRules, func(s *corev1.PodSpec, n int) { s.Affinity = away(make([]corev1.PodAffinityTerm, n)...) }},
		{"rules of pod", maxPodRules, func(s *corev1.PodSpec, n int) {
			s.TopologySpreadConstraints = make([]corev1.TopologySpreadConstraint, n)
		}},
		{"keys, values", maxPodValues, func(s *corev1.PodSpec, n int) {
			s.Affinity = away(corev1.PodAffinityTerm{LabelSelector: longSelector(n - 1)})
		}},
		{"host ports", maxPorts, func(s *corev1.PodSpec, n int) {
			s.Containers[0].Ports = slices.Repeat([]corev1.ContainerPort{{HostPort: 1}}, n)
		}},
		{"kinds of", maxResources, func(s *corev1.PodSpec, n int) {
			for i := range n - 1 {
				s.Containers[0].Resources.Requests[corev1.ResourceName(fmt.Sprint("example.com/r", i))] = resource.MustParse("1")
			}
		}},
		{"volumes", maxVolumes, func(s *corev1.PodSpec, n int) {
			s.Volumes = slices.Repeat([]corev1.Volume{{VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}, n)
		}},
		{"init containers", maxInits, func(s *corev1.PodSpec, n int) { s.InitContainers = make([]corev1.Container, n) }},
		{"resource claims", maxClaims, func(s *corev1.PodSpec, n int) { s.ResourceClaims = make([]corev1.PodResourceClaim, n) }},
	} {
		fact := func(n int, node string, in Membership) (model.Pod, *corev1.Pod) {
			requests := corev1.ResourceList{NvidiaGPU: resource.MustParse("2")}
			pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}}}
			c.fill(&pod.Spec, n)
			return Pod(pod, in), pod
		}
		ours := Membership{Group: "g"}
		if p, _ := fact(c.most, "", ours); p.Problem != "" {
			t.Errorf("%s, at the limit: %s", c.what, p.Problem)
		}
		if p, _ := fact(c.most+1, "", ours); !strings.HasPrefix(p.Problem, fmt.Sprintf("it has %d %s", c.most+1, c.what)) {
			t.Errorf("%s, past the limit: got the problem %q", c.what, p.Problem)
		}
		for _, in := range []Membership{ours, {}} {
			p, pod := fact(2*c.most, "node", in)
			n, container := &p.Needs, &pod.Spec.Containers[0]
			whole := n.Size.Amounts[model.GPU] == 2*model.OneGPU && len(n.Size.Named) == len(container.Resources.Requests) && len(n.Ports) == len(container.Ports)
			short := len(n.Nodes.Tolerations) <= maxTolerations && len(n.Nodes.Required) <= maxNodeTerms && nodeValues(&n.Nodes) <= maxNodeValues &&
				len(n.Pods)+len(n.Spread) <= maxPodRules && podValues(n) <= maxPodValues
			if p.Problem != "" || !whole || !short {
				t.Errorf("%s, on a node: problem %q, counted in full %t, bounded %t", c.what, p.Problem, whole, short)
			}
		}
	}
}

func TestManySidecarsAreSizedInFull(t *testing.T) {
	const count = 1000
	pod := &corev1.Pod{}
	for i := range count {
		requests := corev1.ResourceList{NvidiaGPU: resource.MustParse("1"), corev1.ResourceName(fmt.Sprint("example.com/r", i)): resource.MustParse("1")}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers,
			corev1.Container{RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Resources: corev1.ResourceRequirements{Requests: requests}})
	}
	requests := Requests(pod)
	if gpus := requests[NvidiaGPU]; !isSlowToSize(pod) || gpus.Value() != count || len(requests) != count+1 {
		t.Errorf("got %s GPUs among %d resources", &gpus, len(requests))
	}
}

func TestALongSelectorGuardsItsWholeNamespace(t *testing.T) {
	b := DisruptionBudget(&policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: longSelector(maxPodValues + 1)}})
	if len(b.Pods) > 0 {
		t.Errorf("it has %d values", valuesIn(b.Pods))
	}
}

func TestAGroupIsBounded(t *testing.T) {
	long := strings.Repeat("é", 1<<19)
	for want, spec := range map[string]v2alpha2.PodGroupSpec{
		"it has 16385 subgroups; the limit is 16384": {SubGroups: make([]v2alpha2.SubGroup, maxSubgroups+1)},
		"or non-preemptible":                         {Preemptibility: v2alpha2.Preemptibility(long)},
	} {
		g := Group(&v2alpha2.PodGroup{Spec: spec}, nil)
		if !strings.HasSuffix(g.Problem, want) || len(g.Problem) > MaxProblem || !utf8.ValidString(g.Problem) || len(g.Subgroups) > 0 {
			t.Errorf("got %d subgroups and %.2000q, want %q", len(g.Subgroups), g.Problem, want)
		}
	}
}

func TestCostlyMovesAreLeftOut(t *testing.T) {
	ports := strings.Repeat(`{"number":1},`, maxPorts) + `{"number":1}`
	moves := readHistory(map[string]string{api.MovesAnnotation: `{"version":1,"moves":[{"node":"a","requests":{"cpu":"1e-2147483647"}},
		{"node":"b","ports":[` + ports + `]}, {"node":"c","requests":{"cpu":"1500m","memory":"1Gi"}}]}`}).Moves
	if len(moves) != 1 || moves[0].Size.Amounts != (model.Amounts{1500, 1 << 30, 0}) {
		t.Errorf("got %+v", moves)
	}
}
