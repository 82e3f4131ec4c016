package inventory

import (
	"testing"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock/stocktest"
)

func TestDeclaredFeatures(t *testing.T) {
	loop := stocktest.NewLoop(t)
	features := newNodeFeatures(loop.Tracker, loop.Nodes)
	loop.DescribePod = features.describePod
	loop.Nodes.Set("old", "")
	loop.Pods.Set("plain", "spec: {containers: [{name: main}]}")
	loop.Pods.Set("p", "spec: {containers: [{name: main, restartPolicyRules: [{action: RestartAllContainers}]}]}")
	expect := func(pod model.PodID, node, want string) {
		t.Helper()
		if got := features.refusal(pod, node); got != want {
			t.Errorf("%s on %s: refusal is %q, want %q", pod, node, got, want)
		}
	}
	expect("p", "old", "")

	loop.Nodes.Set("new", "status: {declaredFeatures: [RestartAllContainersOnContainerExits]}")
	expect("p", "old", "node(s) did not declare the feature RestartAllContainersOnContainerExits")
	expect("p", "new", "")
	expect("plain", "old", "")
	if !loop.PodFacts["p"].Needs.Stocked || loop.PodFacts["plain"].Needs.Stocked || loop.Retries != 1 {
		t.Errorf("got %+v after %d retries", loop.PodFacts, loop.Retries)
	}
}
