package translate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/model"
)

func TestAPlacedPodRepelsOnlyItsOwnNamespace(t *testing.T) {
	for _, c := range []struct{ scope, node, want string }{
		{"namespaceSelector: {}", "", "own other "},
		{"namespaceSelector: {}", "n", "own "},
		{"namespaces: [own, other]", "n", "own "},
		{"namespaces: [other]", "n", ""},
		{"", "n", "own "},
	} {
		pod := parse[corev1.Pod](t, `{metadata: {namespace: own}, spec: {affinity: {podAntiAffinity: {
			requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}, `+c.scope+`}]}}}}`)
		pod.Spec.NodeName = c.node
		term, got := Pod(pod, Membership{Group: "g"}).Needs.Pods[0].Pods, ""
		for _, namespace := range []string{"own", "other"} {
			if term.Matches(&model.PodInfo{Namespace: namespace}) {
				got += namespace + " "
			}
		}
		if got != c.want {
			t.Errorf("%+v: it repels %q", c, got)
		}
	}
}
