package slurm_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
	"allot.sh/allot/internal/topology/infiniband"
	"allot.sh/allot/internal/topology/slurm"
)

const slurmPackages = "slurm-client slurm-wlm-basic-plugins gcc libc6-dev"

// realSlurm runs Debian's Slurm on files, with no daemon.
type realSlurm struct{ dir, plugins string }

func findSlurm(t *testing.T) realSlurm {
	fabrictest.Need(t, slurmPackages, "scontrol", "gcc")
	found, _ := filepath.Glob("/usr/lib/*/slurm-wlm/topology_tree.so")
	if found == nil {
		fabrictest.Missing(t, "Slurm's tree plugin", slurmPackages)
	}
	if version, _ := os.ReadFile(filepath.Join(filepath.Dir(found[0]), "libslurmfull.so")); !strings.Contains(string(version), "22.05.") {
		fabrictest.Missing(t, "version 22.05 of Slurm", slurmPackages)
	}
	return realSlurm{t.TempDir(), filepath.Dir(found[0])}
}

func (s realSlurm) run(t *testing.T, nodes []string, conf string, command ...string) (string, error) {
	t.Helper()
	var settings strings.Builder
	settings.WriteString("ClusterName=test\nSlurmctldHost=localhost\nAuthType=auth/none\nTopologyPlugin=topology/tree\nPluginDir=" + s.plugins + "\n")
	for _, node := range nodes {
		settings.WriteString("NodeName=" + node + " NodeAddr=127.0.0.1\n")
	}
	for name, text := range map[string]string{"slurm.conf": settings.String(), "topology.conf": conf} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "SLURM_CONF="+filepath.Join(s.dir, "slurm.conf"))
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func TestSlurmExpandsOurHostlists(t *testing.T) {
	s := findSlurm(t)
	var lists, want []string
	for seed := range uint64(100) {
		lists, want = append(lists, slurm.Compress(randomNames(seed))), append(want, randomNames(seed)...)
	}
	output, err := s.run(t, nil, "", "scontrol", "show", "hostnames", strings.Join(lists, ","))
	got := strings.Fields(output)
	slices.Sort(got)
	if slices.Sort(want); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v: Slurm has %d names, want %d: %.500s", err, len(got), len(want), output)
	}
}

func TestSlurmLoadsOurTrees(t *testing.T) {
	s := findSlurm(t)
	loader := filepath.Join(s.dir, "load")
	if output, err := s.run(t, nil, "", "gcc", "-o", loader, "testdata/load.c", "-L"+s.plugins, "-Wl,-rpath,"+s.plugins, "-lslurmfull"); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if output, err := s.run(t, []string{"n1"}, "SwitchName=a Switches=missing", loader); err == nil {
		t.Fatalf("the loader takes a bad file: %s", output)
	}
	for i, m := range oddModels(t) {
		conf, err := slurm.Tree(m, fabrictest.Ignore)
		if err != nil {
			t.Fatal(err)
		}
		var nodes []string
		for _, h := range m.Hosts {
			if !strings.Contains(h.Name, " ") {
				nodes = append(nodes, h.Name)
			}
		}
		output, err := s.run(t, nodes, conf, loader)
		if len(m.Pruned().Roots()) > 1 {
			output = strings.Join(slices.DeleteFunc(strings.SplitAfter(output, "\n"), func(line string) bool { return strings.Contains(line, "no switch can reach all nodes") }), "")
		}
		// Slurm also warns of nodes that are unknown, under two leaves or under none.
		if want := fmt.Sprintln(len(m.Pruned().Switches), "switches"); err != nil || output != want {
			t.Errorf("model %d: Slurm said %v, %s of\n%s", i, err, output, conf)
		}
	}
}

// oddModels are a fat tree, IDs that Slurm cannot take as they are, and fabrics cabled at random.
func oddModels(t *testing.T) []*topology.Model {
	awkward, err := topology.FromPaths([]topology.Placement{
		{Host: topology.Host{Name: "a"}, Path: []string{"ocid1.hpcisland.oc1.iad." + strings.Repeat("a", 60), "x,y[1] #z\\"}},
		{Host: topology.Host{Name: "b"}, Path: []string{"ocid1.hpcisland.oc1.iad." + strings.Repeat("a", 60), "123456789012345678901234567890"}},
		{Host: topology.Host{Name: "c"}, Path: []string{"ocid1.hpcisland.oc1.iad." + strings.Repeat("a", 60)}},
		{Host: topology.Host{Name: "d Nodes=e"}, Path: []string{"ocid1.hpcisland.oc1.iad." + strings.Repeat("a", 60)}},
	}, fabrictest.Ignore)
	if err != nil {
		t.Fatal(err)
	}
	models := []*topology.Model{awkward}
	fabrics := []*fabrictest.Fabric{fabrictest.Clos{Pods: 3, Racks: 4, Hosts: 12, Rails: 4, Spines: 4, Cores: 2}.Fabric()}
	for seed := range uint64(25) {
		random, f := rand.New(rand.NewPCG(seed, 0)), new(fabrictest.Fabric)
		name := func(count int) string { return fmt.Sprint("s", random.IntN(count)) }
		for range 20 {
			f.Cable(name(16), name(16))
			f.Host(fmt.Sprint("n", random.IntN(30)), name(8))
		}
		f.Adapter("localhost HCA-1", name(16))
		fabrics = append(fabrics, f)
	}
	for _, f := range fabrics {
		m, _, err := infiniband.Read([]topology.Input{fabrictest.Input(f.Dump())}, nil, fabrictest.Ignore)
		if err != nil {
			t.Fatal(err)
		}
		models = append(models, m)
	}
	return models
}
