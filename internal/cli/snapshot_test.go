package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/inspect/snapshot"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/sim/report"
)

func TestAPolicyIsTriedOnALiveClusterAndOnItsSnapshot(t *testing.T) {
	clustertest.SkipIfQuick(t)
	ctx, interrupt := context.WithCancel(t.Context())
	output, stdout := io.Pipe()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer stdout.Close()
		run(ctx, []string{"up"}, nil, stdout, t.Output())
	}()
	t.Cleanup(func() { <-stopped })
	defer interrupt()
	tour, _ := readTour(t, output)
	tour.await(t, "get pods", "Running", 11)
	tour.await(t, "get podgroups -o wide", "OverLimit", 1)
	kubeconfig := strings.TrimPrefix(tour[0], "export KUBECONFIG=")
	t.Chdir(t.TempDir())

	saved := func(args ...string) string {
		var text strings.Builder
		if status := run(ctx, append([]string{"snapshot", "--kubeconfig", kubeconfig}, args...), nil, &text, t.Output()); status != 0 {
			t.Fatalf("allot snapshot %s: status %d", args, status)
		}
		return text.String()
	}
	saved("now.json")
	if hidden := saved("--hide-names"); strings.Contains(hidden, "interns") || !strings.Contains(hidden, `"running"`) {
		t.Errorf("with hidden names: %s", hidden)
	}
	facts, err := snapshot.Read("-", strings.NewReader(saved()))
	if err != nil {
		t.Fatal(err)
	}
	interns := facts.Queues[slices.IndexFunc(facts.Queues, func(q model.Queue) bool { return q.Name == "interns" })]
	const unlimited = "{quota: -1, limit: -1}"
	proposal := fmt.Sprintf(`{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: interns},
  spec: {parentQueue: %q, resources: {gpu: {quota: 0, limit: -1, overQuotaWeight: 1}, cpu: %s, memory: %[2]s}}}`, interns.Parent, unlimited)
	if err := os.WriteFile("proposal.yaml", []byte(proposal), 0o600); err != nil {
		t.Fatal(err)
	}

	for _, source := range []string{"--snapshot now.json", "--from-cluster --kubeconfig " + kubeconfig} {
		status, text, stderr := simulate(ctx, source+" --policy given,proposal.yaml -o json", nil)
		var got report.Comparison
		if err := json.Unmarshal([]byte(text), &got); status != 0 || err != nil {
			t.Fatalf("%s: status %d, %v: %s", source, status, err, stderr)
		}
		before, after := got.Policies[0], got.Policies[1]
		if len(before.Changes) != 0 || len(before.NeverStarted) != 1 || before.NeverStarted[0].Reason != "OverLimit" ||
			len(after.Changes) != 1 || after.Changes[0].Action != "start" || after.Changes[0].Queue != "interns" {
			t.Errorf("%s: got %s", source, text)
		}
	}
}
