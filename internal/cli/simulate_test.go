package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/sim/report"
)

const (
	simulatedJobs = "job,queue,submit,duration,pods,gpus\nsweep,red,0,7200,2,4\ntrain,blue,3600,1800,1,4\nhuge,blue,0,1,1,16\n"
	simulatedRed  = `apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: red}
spec: {resources: {gpu: {quota: 2, limit: -1, overQuotaWeight: 1}}}
`
)

// inSimulationFolder moves the test to a new folder with jobs.csv and red.yaml.
func inSimulationFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"jobs.csv": simulatedJobs, "red.yaml": simulatedRed} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func simulate(ctx context.Context, args string, stdin io.Reader) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	status = run(ctx, append([]string{"simulate"}, strings.Fields(args)...), stdin, &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestSimulateShowsBorrowingAndReclaimByDefault(t *testing.T) {
	status, stdout, stderr := simulate(t.Context(), "-o json", nil)
	var got report.Report
	if err := json.Unmarshal([]byte(stdout), &got); status != 0 || err != nil {
		t.Fatalf("status %d, %v: %s", status, err, stderr)
	}
	research := got.Queues[1]
	if got.Jobs.Finished != got.Jobs.Submitted || research.BorrowedGPUHours == 0 || research.Evictions["reclaim"] == 0 {
		t.Errorf("got %s", stdout)
	}
	if !strings.Contains(stderr, "generated example") {
		t.Errorf("the example is not labelled: %q", stderr)
	}
}

func TestSimulateReportsAndWritesRuns(t *testing.T) {
	inSimulationFolder(t)
	manifests := strings.NewReplacer("red", "blue", "quota: 2", "quota: 6").Replace(simulatedRed) +
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: red}}\n" +
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: blue}}\n"
	status, stdout, stderr := simulate(t.Context(),
		"--trace jobs.csv --nodes 1x8 -f red.yaml -f - --grace 6m --until 2h --runs runs.csv -o yaml", strings.NewReader(manifests))
	if want := "warning: some manifests are of no kind that is simulated; ignored 2 of kind Namespace\n"; status != 0 || stderr != want {
		t.Fatalf("status %d: %s", status, stderr)
	}

	var got report.Report
	if err := yaml.UnmarshalStrict([]byte(stdout), &got); err != nil || len(got.NeverStarted) != 1 || got.NeverStarted[0].ExampleJob != "huge" {
		t.Fatalf("got %v: %s", err, stdout)
	}
	// Programs rely on these names.
	const want = `deliveredGPUHours: 6
ending: until
evictions:
  reclaim: 1
gpus: 8
heldGPUHours: 14
jobs:
  expired: 0
  finished: 1
  neverStarted: 1
  requeued: 0
  running: 1
  submitted: 3
`
	const wantEnd = `- allocationGPUs: 2
  borrowedGPUHours: 9
  deliveredGPUHours: 4
  evictions:
    reclaim: 1
  heldGPUHours: 12
  jobs:
    expired: 0
    finished: 0
    neverStarted: 0
    requeued: 0
    running: 1
    submitted: 1
  name: red
  owedGPUHours: 4
  peakGPUs: 8
  quotaGPUs: 2
  sharePercent: 85.714
  waitSeconds:
    max: 0
    p50: 0
    p90: 0
  workGPUHours: 11.2
seconds: 7200
sizes:
- class: 2-7
  jobs: 1
  neverStarted: 0
  waitSeconds:
    max: 360
    p50: 360
    p90: 360
- class: 8-15
  jobs: 1
  neverStarted: 0
  waitSeconds:
    max: 0
    p50: 0
    p90: 0
- class: 16-63
  jobs: 1
  neverStarted: 1
  waitSeconds:
    max: 7200
    p50: 7200
    p90: 7200
waitSeconds:
  max: 360
  p50: 0
  p90: 360
workGPUHours: 13.2
`
	if !strings.HasPrefix(stdout, want) || !strings.Contains(stdout, "nodes: 1\noccupancyPercent: 87.5\nowedGPUHours: 16\nqueues:") || !strings.HasSuffix(stdout, wantEnd) {
		t.Errorf("got:\n%s", stdout)
	}

	const wantRuns = `job,start,end,outcome,placement
sweep,0,3960,evicted,node-0;node-0
sweep,5760,,running,node-0;node-0
train,3960,5760,finished,node-0
`
	if runs, err := os.ReadFile("runs.csv"); err != nil || string(runs) != wantRuns {
		t.Errorf("got %v:\n%s", err, runs)
	}
}

func TestSimulateComparesPolicies(t *testing.T) {
	inSimulationFolder(t)
	status, stdout, stderr := simulate(t.Context(), "--trace jobs.csv --nodes 1x8 --policy quota,budgets,red.yaml --report page.html -o json", nil)
	var got report.Comparison
	if err := json.Unmarshal([]byte(stdout), &got); status != 0 || err != nil || len(got.Policies) != 3 {
		t.Fatalf("status %d, %v: %s", status, err, stderr)
	}
	quota, budgets, onlyRed := got.Policies[0], got.Policies[1], got.Policies[2]
	if quota.Evictions["reclaim"] != 1 || budgets.Evictions["budget"] != 1 || onlyRed.Policy != "red.yaml" || onlyRed.Jobs.NeverStarted != 2 {
		t.Errorf("got %s", stdout)
	}
	if page, err := os.ReadFile("page.html"); err != nil || strings.Count(string(page), "<polyline") != 3 {
		t.Errorf("got %v: %s", err, page)
	}
}

func TestSimulateGPUStrategy(t *testing.T) {
	inSimulationFolder(t)
	for strategy, want := range map[string]string{"binpack": "node-0;node-0", "spread": "node-0;node-1"} {
		_, _, stderr := simulate(t.Context(), "--trace jobs.csv --nodes 2x8 --runs runs.csv --gpu-strategy "+strategy, nil)
		if runs, err := os.ReadFile("runs.csv"); err != nil || !strings.Contains(string(runs), "sweep,0,7200,finished,"+want) {
			t.Errorf("%s: got %v %s%s", strategy, err, stderr, runs)
		}
	}
}

func TestSimulateRefusesBadInputInOneLine(t *testing.T) {
	inSimulationFolder(t)
	changed := func(old, replacement string) string { return strings.Replace(simulatedRed, old, replacement, 1) }
	for _, test := range []struct{ args, stdin, want string }{
		{"--trace jobs.csv", "", "--nodes must"},
		{"--trace= --nodes 1x8", "", "--trace must"},
		{"--format helios", "", "--trace must"},
		{"--trace gone.csv --nodes 1x8", "", "gone.csv"},
		{"--trace jobs.csv --nodes 1x8 --format xml", "", "use one of csv, helios, sacct"},
		{"--trace jobs.csv --nodes 1x8 --format helios", "", "jobs.csv: found no header"},
		{"--trace jobs.csv --nodes 1x8 --runs ./jobs.csv", "", "would overwrite"},
		{"--trace - --nodes 1x8", simulatedJobs + "a,b,soon,1,1,1", "standard input: line 5, column submit"},
		{"--trace - --nodes -", "", "only one input"},
		{"--nodes 8", "", "neither a file nor COUNTxGPUS"},
		{"--until 0", "", "--until must"},
		{"--grace -1s", "", "--grace must"},
		{"--gpu-strategy best", "", "use binpack or spread"},
		{"-o xml", "", "use table, json or yaml"},
		{"--runs -", "", "--runs must"},
		{"--runs gone/runs.csv", "", "gone/runs.csv"},
		{"--report -", "", "--report must"},
		{"--trace jobs.csv --nodes 1x8 --report jobs.csv", "", "would overwrite"},
		{"--policy quota,budgets --runs runs.csv", "", "one --policy"},
		{"--policy fair", "", "neither a file nor one of given"},
		{"--shares some", "", "use equal or demand"},
		{"--until 1h --warm-up 1h", "", "--warm-up must"},
		{"--snapshot jobs.csv", "", "jobs.csv: line 1: not a whole snapshot"},
		{"--snapshot jobs.csv --nodes 1x8", "", "--nodes cannot"},
		{"--context other", "", "are for --from-cluster"},
		{"-f -", "", "found no Queue"},
		{"-f red.yaml -f -", simulatedRed, "already defined in red.yaml"},
		{"-f -", changed("quota", "qouta"), `document 1 (Queue red): unknown field "spec.resources.gpu.qouta"`},
		{"-f -", changed("quota: 2", "quota: -2"), "document 1 (Queue red): "},
		{"-f -", changed("/v2", "/v1"), "apiVersion must be"},
		{"-f -", changed("name: red", ""), "metadata.name is missing"},
	} {
		status, stdout, stderr := simulate(t.Context(), test.args, strings.NewReader(test.stdin))
		if status != 1 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, test.want) {
			t.Errorf("%s: status %d, stdout %q, stderr %q; want %s", test.args, status, stdout, stderr, test.want)
		}
	}
}

func TestSimulateCanBeInterruptedWhileStdinIsSilent(t *testing.T) {
	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if status, _, stderr := simulate(ctx, "--trace - --nodes 1x8", stdin); status != 1 || !strings.Contains(stderr, "interrupted") {
		t.Errorf("status %d: %s", status, stderr)
	}
}
