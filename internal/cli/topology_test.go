package cli

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology/fabrictest"
)

// twoRacks has the hosts p1-r1-n1 to p1-r2-n3.
var twoRacks = fabrictest.Clos{Pods: 1, Racks: 2, Hosts: 3, Rails: 2, Spines: 2}

// inTopologyFolder moves to a folder of inputs, with no cluster configured.
func inTopologyFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	dump := twoRacks.Fabric().Dump()
	writeTopologyFile(t, "fabric.txt", dump)
	writeTopologyFile(t, "cut.txt", dump[:len(dump)*3/4])
	writeTopologyFile(t, "names.csv", "guid,host\n0xb000000,first\n0xb000004,first\n")
}

func writeTopologyFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name+".new", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(name+".new", name); err != nil {
		t.Fatal(err)
	}
}

// discoverTopology runs the command, expects its status and some parts of all that it says, and returns its standard output.
func discoverTopology(t *testing.T, args, stdin string, status int, parts ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := run(t.Context(), strings.Fields("topology discover "+args), strings.NewReader(stdin), &stdout, &stderr)
	said := stdout.String() + stderr.String()
	if got != status {
		t.Fatalf("%s: status %d, want %d:\n%s", args, got, status, said)
	}
	for _, part := range parts {
		if !strings.Contains(said, part) {
			t.Errorf("%s: %q is not in\n%s", args, part, said)
		}
	}
	return stdout.String()
}

const fromFabric = "--provider infiniband --input fabric.txt "

func TestTopologyNeedsNoCluster(t *testing.T) {
	inTopologyFolder(t)
	tree := discoverTopology(t, fromFabric+"-o slurm-tree", "", 0, "fabric: 6 hosts, 12 adapters (0 unnamed), 6 switches (4 leaves), 20 cables", "topology: 6 hosts, 2 leaves, 2 tiers")
	if want := `# S-0000000000a00002 (p1-spine1 and 1 more)
SwitchName=S-0000000000a00002 Switches=S-0000000000a[00000,00004]
# S-0000000000a00000 (p1-r1-leaf1 and 1 more)
SwitchName=S-0000000000a00000 Nodes=p1-r1-n[1-3]
# S-0000000000a00004 (p1-r2-leaf1 and 1 more)
SwitchName=S-0000000000a00004 Nodes=p1-r2-n[1-3]
`; tree != want {
		t.Errorf("got\n%swant\n%s", tree, want)
	}
	model := discoverTopology(t, "--provider infiniband --input - -o json", twoRacks.Fabric().Ports(), 0)
	discoverTopology(t, "--provider json --input - -o slurm-tree", model, 0, tree)
	discoverTopology(t, "--provider slurm --input -", tree, 0, "└── S-0000000000a00004: 3 hosts\n    └── p1-r2-n[1-3]")
	for args, part := range map[string]string{
		"--name-map names.csv":            "first,p1-r1-n[2-3]",
		"--nodes p1-r2-n[1-2],ghost":      "knows nothing about: ghost",
		"-o svg":                          "<svg",
		"-o slurm-block --block-sizes 3":  "BlockName=block002 Nodes=p1-r2-n[1-3]\nBlockSizes=3\n",
		"-o slurm-yaml":                   "- topology: tree\n",
		"-o slinky-yaml -n hpc":           "  topology.yaml: |\n    - topology: tree\n",
		"-o nfd":                          "name: fabric-tier-1 equals S-0000000000a00002",
		"-o labels --tier-labels=a.io/up": "  labels:\n    a.io/up: S-0000000000a00004\n  name: p1-r2-n3\n",
		"-o labels":                       "kueue.x-k8s.io/v1beta2",
	} {
		discoverTopology(t, fromFabric+args, "", 0, part)
	}

	var stdout strings.Builder
	args := []string{"topology", "discover", "--provider=infiniband", "--command=cat 'fabric.txt'", "-o=slurm-tree"}
	if run(t.Context(), args, nil, &stdout, io.Discard); stdout.String() != tree {
		t.Errorf("--command gave %s", &stdout)
	}
}

func TestTopologyRefusesBadInput(t *testing.T) {
	inTopologyFolder(t)
	for args, part := range map[string]string{
		"":                                           "--provider must be one of infiniband, nvlink",
		"--provider infiniband --input cut.txt":      "cut.txt: line ",
		"--provider infiniband --input missing":      "missing: no such file",
		"--provider json":                            "needs one --input",
		"--provider nvlink":                          "no cluster is configured",
		fromFabric + "--region x":                    "--region does not apply to --provider infiniband",
		fromFabric + "-o pdf":                        "--output must be one of",
		fromFabric + "-o json --block-sizes 2":       "--block-sizes does not apply to --output json",
		fromFabric + "-o slurm-block --block-name x": "REGEXP=FORMAT",
		fromFabric + "-o json --apply":               "only printed",
		fromFabric + "--watch":                       "needs --apply",
		fromFabric + "--watch --apply --input -":     "standard input",
		fromFabric + "--apply --tier-labels a,a":     "would stand for two things",
		fromFabric + "--apply --domain-label a/b/c":  "cannot be a label's key",
		fromFabric + "--apply --name X":              "lower-case",
		fromFabric + "-o labels --nodes ghost":       "nothing to label",
		fromFabric + "-o slurm-tree --nodes ghost":   "no tree to write",
	} {
		if stdout := discoverTopology(t, args, "", 1, part); stdout != "" {
			t.Errorf("%s printed %s", args, stdout)
		}
	}
}

func TestTopologyCanBeInterruptedWhileStdinIsSilent(t *testing.T) {
	stdin, silent := io.Pipe()
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var stderr strings.Builder
	if status := run(ctx, strings.Fields("topology discover --provider slurm --input -"), stdin, io.Discard, &stderr); status != 1 || !strings.Contains(stderr.String(), "canceled") {
		t.Errorf("status %d: %s", status, &stderr)
	}
}
