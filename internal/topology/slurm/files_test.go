package slurm_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
	"allot.sh/allot/internal/topology/slurm"
)

const tree = `SwitchName=spine Switches=leaf[1-2]
SwitchName=leaf1 Nodes=n[01-04]
SwitchName=leaf2 Nodes=n[05-06,09]
`

func read(t *testing.T, text string) *topology.Model {
	t.Helper()
	m, err := slurm.Read(fabrictest.Input(text), fabrictest.Ignore)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func expectText(t *testing.T, got string, err error, want string) {
	t.Helper()
	if err != nil || got != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
}

func TestTreesAreReadAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{
		tree,
		"\ufeff# site\r\nswitchname = leaf2\tNODES=\"n09,n05,n06\" LinkSpeed=400 # new\r\n\r\nSwitchName=leaf1 Nodes=n01, n02,\\\r\n  n[03-04]\r\nSwitchName=spine Switches=leaf2,leaf1",
	} {
		got, err := slurm.Tree(read(t, text), fabrictest.Ignore)
		expectText(t, got, err, tree)
	}
	for text, want := range map[string]string{
		tree + "SwitchName=spine2 Switches=leaf[1-2]":                    "((n01 n02 n03 n04) (n05 n06 n09))",
		"SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[1-2]":           "(n1 n2)",
		"SwitchName=top Switches=a Nodes=login\nSwitchName=a Nodes=n1":   "((login) (n1))",
		"SwitchName=top Switches=a\nSwitchName=a Nodes=n1\nBlockName=b0": "((n1))",
	} {
		if got := fabrictest.Shape(read(t, text)); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		tree + "SwitchName=a Switches=spine,b\nSwitchName=b Switches=c\nSwitchName=c Switches=a": "file: line 6: switches form a cycle: a -> b -> c -> a",
		"SwitchName=a Switches=a":                    "cycle: a -> a",
		"SwitchName=a Switches=b":                    `line 1: switch a lists "b", which is not defined`,
		tree + "SwitchName=leaf1 Nodes=x":            "line 4: leaf1 is already defined on line 2",
		"SwitchName=a":                               "neither Nodes nor Switches",
		"SwitchName=a Nodes=n[1-":                    "line 1: hostlist",
		"SwitchName=a Nodes=n1,\\":                   "line 1: the file is cut short",
		"SwitchName=a Node=n1":                       "Node is not expected here",
		"SwitchName=a Nodes=n1 nodes=n2":             "nodes is given twice",
		"- topology: a":                              "not of the form Key=value",
		"Include more.conf":                          "not followed",
		"# nothing":                                  "no SwitchName or BlockName line",
		"BlockName=a Nodes=n1\nBlockName=b Nodes=n1": `line 2: node "n1" is in the blocks a and b`,
	} {
		_, err := slurm.Read(fabrictest.Input(text), fabrictest.Ignore)
		fabrictest.ExpectError(t, err, want)
	}
}

// racks makes a domain of each size, named a, b and so on, whose hosts are a1, a2 and so on.
func racks(t *testing.T, sizes ...int) *topology.Model {
	t.Helper()
	var text strings.Builder
	for i, size := range sizes {
		fmt.Fprintf(&text, "BlockName=%c Nodes=%[1]c[1-%d]\n", 'a'+i, size)
	}
	return read(t, text.String())
}

func TestBlocks(t *testing.T) {
	divided := racks(t, 5, 2)
	for i := range 5 {
		divided.Hosts[i].SubDomain = fmt.Sprint("a.", i/2)
	}
	for _, c := range []struct {
		name     string
		model    *topology.Model
		sizes    []int
		want     string
		warnings []string
	}{
		{"a block for each domain", racks(t, 18, 18, 18), nil, "a[1-18] b[1-18] c[1-18] 18,36", nil},
		{"a host is out", racks(t, 18, 17), nil, "a[1-18] b[1-17] 17,34", nil},
		{"a nearly empty rack", racks(t, 18, 2, 18, 18), nil, "a[1-18] b[1-2] c[1-18] d[1-18] 18,36,72", []string{"base size of 18, which early versions of Slurm's block plugin refuse: block002 has 2"}},
		{"one size", racks(t, 20), []int{18}, "a[1-18] a[19-20] 18", []string{"block002 has 2"}},
		{"several sizes", racks(t, 6, 3, 4), []int{4, 16}, "a[1-4] a[5-6] b[1-3] - c[1-4] - - - 4,16", []string{"and 1 more"}},
		{"sub-domains", divided, nil, "a[1-2] a[3-4] a5 - b[1-2] - - - 2,8", []string{"block003 has 1"}},
		{"leaves", read(t, tree), nil, "n[01-04] n[05-06,09] 3,6", []string{"each leaf is taken for one"}},
		{"the fabric's order", read(t, tree+"BlockName=z Nodes=n[01-02]\nBlockName=a Nodes=n[05-06]"), nil, "n[01-02] n[05-06] 2,4", []string{"left out of the blocks: n03, n04, n09"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var warnings fabrictest.Warnings
			text, err := slurm.Blocks{Sizes: c.sizes}.Conf(c.model, warnings.Warn)
			text = regexp.MustCompile(`#.*\n|BlockName=\w+ Nodes=|BlockSizes=`).ReplaceAllString(text, "")
			expectText(t, strings.Join(strings.Fields(regexp.MustCompile(`BlockName=\w+`).ReplaceAllString(text, "-")), " "), err, c.want)
			warnings.Expect(t, c.warnings...)
		})
	}
	for _, sizes := range [][]int{{0}, {4, 4}, {4, 12}, {4, 9}, {8, 4}, {70000}} {
		fabrictest.ExpectError(t, slurm.Blocks{Sizes: sizes}.Check(), "the block size")
	}
}

func TestBlocksAreNamedAfterTheirHosts(t *testing.T) {
	named := func(pattern, format string) (string, error) {
		return slurm.Blocks{Sizes: []int{2, 8}, Pattern: regexp.MustCompile(pattern), Format: format}.Conf(racks(t, 2, 2, 2), fabrictest.Ignore)
	}
	text, err := named(`(\D)`, "rack-${1}")
	expectText(t, text, err, `# rack-a=a
BlockName=rack-a Nodes=a[1-2]
# rack-b=b
BlockName=rack-b Nodes=b[1-2]
# rack-c=c
BlockName=rack-c Nodes=c[1-2]
BlockName=block004
BlockSizes=2,8
`)
	for _, c := range [][3]string{{`a`, "x", "does not match b1"}, {`(\d)`, "r$1", "name it r1 and r2"}, {`.`, "x", "two blocks would be named x"}, {`.`, "$9", `the block name ""`}} {
		_, err := named(c[0], c[1])
		fabrictest.ExpectError(t, err, c[2])
	}
}

func TestYAML(t *testing.T) {
	var named []slurm.Named
	for _, text := range []string{"all=tree", "007=block:n[01-02]", "new=tree:n99", "cpu=flat"} {
		n, err := slurm.ParseNamed(text)
		if err != nil {
			t.Fatal(err)
		}
		named = append(named, n)
	}
	m := read(t, tree+"BlockName=nvl Nodes=n[01-04]")
	var warnings fabrictest.Warnings
	text, err := slurm.YAML(m, named, slurm.Blocks{}, warnings.Warn)
	expectText(t, text, err, `- topology: all
  cluster_default: true
  tree:
    switches:
      - switch: spine
        children: leaf[1-2]
      - switch: leaf1
        nodes: n[01-04]
      - switch: leaf2
        nodes: n[05-06,09]
- topology: "007"
  cluster_default: false
  block:
    block_sizes:
      - 2
    blocks:
      - block: block001
        nodes: n[01-02]
- topology: new
  cluster_default: false
  flat: true
- topology: cpu
  cluster_default: false
  flat: true
`)
	warnings.Expect(t, "the topology new, so it is flat")

	text, err = slurm.YAML(m, nil, slurm.Blocks{}, fabrictest.Ignore)
	expectText(t, strings.Join(regexp.MustCompile(`topology: .*`).FindAllString(text, -1), ", "), err, "topology: tree, topology: block")
	_, err = slurm.YAML(m, append(named, named[0]), slurm.Blocks{}, fabrictest.Ignore)
	fabrictest.ExpectError(t, err, "two topologies are named all")
	_, err = slurm.ParseNamed("a=ring")
	fabrictest.ExpectError(t, err, "is not NAME=tree")
}

func FuzzRead(f *testing.F) {
	f.Add(tree + "SwitchName=other Switches=leaf1 \\\n Nodes=\"x\"\nBlockName=b Nodes=n01\nBlockSizes=1")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := slurm.Read(fabrictest.Input(text), fabrictest.Ignore)
		if err != nil || len(m.Hosts) > 1000 {
			return
		}
		for _, write := range []func(*topology.Model, topology.Warn) (string, error){slurm.Tree, slurm.Blocks{}.Conf} {
			if written, err := write(m, fabrictest.Ignore); err == nil {
				read(t, written)
			}
		}
	})
}
