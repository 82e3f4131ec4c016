package inventory

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/scheduler/inventory/stock/stocktest"
)

func TestRequiredConfigMaps(t *testing.T) {
	loop := stocktest.NewLoop(t)
	names := stocktest.NewSource[*metav1.PartialObjectMetadata](loop)
	loop.DescribePod = newConfigMaps(loop.Tracker, names).describePod
	loop.Pods.Set("p", `metadata: {annotations: {runai/shared-gpu-configmap: p-shared-gpu}}, spec: {
		initContainers: [{name: init, envFrom: [{configMapRef: {name: a}}, {configMapRef: {name: p-shared-gpu-0-evar}}]}],
		containers: [{name: main, volumeMounts: [{name: plain}, {name: projected}], env: [
			{name: B, valueFrom: {configMapKeyRef: {name: b, key: k}}},
			{name: C, valueFrom: {configMapKeyRef: {name: optional, key: k, optional: true}}}]}],
		volumes: [{name: plain, configMap: {name: a}}, {name: unmounted, configMap: {name: unread}},
			{name: projected, projected: {sources: [{configMap: {name: c}}, {configMap: {name: kube-root-ca.crt}}]}}]}`)
	expect := func(want string) {
		t.Helper()
		if got := loop.PodFacts["p"].Problem; got != want {
			t.Errorf("problem is %q, want %q", got, want)
		}
	}
	expect("ConfigMap: Missing required configmaps: [a b c]")
	for _, name := range []string{"a", "b", "c"} {
		names.Set(name, "")
	}
	expect("")
	names.Remove("b")
	expect("ConfigMap: Missing required configmaps: [b]")

	var many strings.Builder
	for i := range maxConfigMaps + 1 {
		fmt.Fprintf(&many, "{configMapRef: {name: m%d}}, ", i)
	}
	loop.Pods.Set("p", "spec: {containers: [{name: main, envFrom: [%s]}]}", &many)
	expect("ConfigMap: it needs 1025 ConfigMaps; the limit is 1024")
}
