package topology_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
)

// wire reads lines of "switch: things", in which a switch starts with a capital and ? is an unnamed adapter.
func wire(lines []string) *topology.Wiring {
	w := new(topology.Wiring)
	for _, line := range lines {
		id, things, _ := strings.Cut(strings.TrimSpace(line), ":")
		for thing := range strings.FieldsSeq(things) {
			if thing == strings.ToLower(thing) {
				w.Plug(strings.Trim(thing, "?"), id)
			} else {
				w.Cable(id, thing)
			}
		}
	}
	return w
}

func TestWiringBecomesATree(t *testing.T) {
	for _, c := range []struct {
		name, wiring, want string
		warnings           []string
	}{
		{"fat tree", "L1: a b S1 S2; L2: c d S1 S2", "((a b) (c d))", nil},
		{"three tiers", "L1: a S1 S2; L2: b S1 S2; L3: c S3; L4: d S3; C1: S1 S2 S3; C2: S1 S2 S3", "(((a) (b)) ((c) (d)))", nil},
		{"two fabrics", "L1: a S1; L2: b S1; L3: c", "((a) (b)) (c)", nil},
		{"a spine over one leaf", "L1: a b S1", "(a b)", nil},
		{"a pod of one leaf", "L1: a S1; L2: b S1; L3: c S2; C: S1 S2", "(((a) (b)) (c))", nil},
		{"unnamed adapters make a leaf", "L1: a S1; L2: ? S1", "(() (a))", nil},
		{"dead uplink", "L1: a S1 S2; L2: b S1 S2; L3: c S1", "((a) (b) (c))", []string{"dead cable: L3 has 1 of 2"}},
		{"one of two parallel cables dead", "L1: a S1 S1; L2: b S1", "((a) (b))", []string{"L2 has 1 of 2"}},
		{"rails", "L1: a b S1; L2: a b S2; L3: c d S1; L4: c d S2", "((a b) (c d))", []string{"4 leaf switches that share hosts are joined into 2 rail groups"}},
		{"a dead rail", "L1: a b c S; L2: a b S; L3: d S", "((a b c) (d))", []string{"1 rail group", "c has 1 of 2"}},
		{"a rail that is mostly dead", "L1: a b c d e S; L2: a S; L3: f S", "((a b c d e) (f))", []string{"2 leaf switches"}},
		{"a miscabled adapter", "L1: a b c S; L2: a b c S; L3: a d e f S", "((a b c) (d e f))", []string{"1 rail group", "unrelated leaves, placed where most of their adapters are: a"}},
		{"hosts on a spine", "L1: a b S1 S2; L2: c d S1 S2; S1: m", "((a b) (c d) (m))", []string{"hosts on a spine, given a leaf of their own under it: m on S1"}},
		{"hosts on every spine", "L1: a b c S1 S2; L2: d e f S1 S2; L3: g S1 S2; S1: m n; S2: o p", "((a b c) (d e f) (g) (m n) (o p))", []string{"m on S1, n on S1, o on S2, p on S2"}},
		{"chained leaves", "L1: a S; L2: b S; L3: c L2; L4: d L3", "((a) (b) (c) (d))", []string{"leaves cabled to each other: L2 to L3, L3 to L4"}},
		{"only leaves", "L1: a L2; L2: b L3; L3: c L1", "((a) (b) (c))", []string{"leaves cabled to each other"}},
		{"a stray cable between pods", "L1: a S1; L2: b S1 L3; L3: c S2; L4: d S2; C: S1 S2", "(((a) (b)) ((c) (d)))", []string{"L2 to L3"}},
		{"spines cabled to each other", "L1: a S1; L2: b S1; L3: c S2; L4: d S2; S1: S2", "(((a) (b)) ((c) (d)))", nil},
		{"an idle leaf", "L1: a S1 S2; L2: b S1 S2; Idle: S1 S2", "((a) (b))", []string{"connect nothing new, left out: Idle"}},
		{"a loop", "L1: a L1", "(a)", []string{"cabled to themselves: L1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var warnings fabrictest.Warnings
			m, err := wire(strings.Split(c.wiring, ";")).Model(warnings.Warn)
			if err != nil {
				t.Fatal(err)
			}
			if got := fabrictest.Shape(m); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			warnings.Expect(t, c.warnings...)
		})
	}
}

func TestADefaultHostNameJoinsNothing(t *testing.T) {
	var lines []string
	for i := range 65 {
		lines = append(lines, fmt.Sprintf("L%d: ubuntu h%[1]d", i))
	}
	var warnings fabrictest.Warnings
	m, err := wire(lines).Model(warnings.Warn)
	if err != nil || len(m.Switches) != 65 || m.Hosts[65] != (topology.Host{Name: "ubuntu"}) {
		t.Errorf("got %v, %v", m, err)
	}
	warnings.Expect(t, "defaults that many machines share: ubuntu")
}

// Whatever the cabling: no host is lost, hosts whose switches are cabled together
// share a root, and the order of the input does not matter.
func TestRandomWiringsAreSound(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		lines, hosts, single := randomWiring(random)
		m, err := wire(lines).Model(fabrictest.Ignore)
		if err != nil || len(m.Hosts) != hosts {
			t.Fatalf("seed %d: %v, %v", seed, m, err)
		}
		depth, paths := m.Tiers()
		roots := map[int]string{}
		for _, h := range m.Hosts {
			if paths[h.Leaf] == nil {
				t.Fatalf("seed %d: %s is under no leaf", seed, h.Name)
			}
			if i, is := single[h.Name]; is {
				if root := paths[h.Leaf][depth-1]; roots[i] == "" {
					roots[i] = root
				} else if roots[i] != root {
					t.Fatalf("seed %d: connected hosts are apart in %s, from %q", seed, fabrictest.Shape(m), lines)
				}
			}
		}
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		if again, _ := wire(lines).Model(fabrictest.Ignore); !reflect.DeepEqual(m, again) {
			t.Fatalf("seed %d: the order matters:\n%v\n%v", seed, m, again)
		}
	}
}

// randomWiring also returns, for each host with one adapter, which island of connected switches it is on.
func randomWiring(random *rand.Rand) (lines []string, hosts int, single map[string]int) {
	switches, hosts := 1+random.IntN(14), 1+random.IntN(20)
	island := make([]int, switches) // the naive twin of the grouping
	for i := range island {
		island[i] = i
	}
	for range random.IntN(2 * switches) {
		a, b := random.IntN(switches), random.IntN(switches)
		lines = append(lines, fmt.Sprintf("S%d: S%d", a, b))
		from, to := island[a], island[b]
		for i := range island {
			if island[i] == from {
				island[i] = to
			}
		}
	}
	single = map[string]int{}
	for h := range hosts {
		rails := 1 + random.IntN(3)
		for range rails {
			leaf := random.IntN(1 + switches/2)
			lines = append(lines, fmt.Sprintf("S%d: h%d", leaf, h))
			if rails == 1 {
				single[fmt.Sprint("h", h)] = island[leaf]
			}
		}
	}
	return lines, hosts, single
}
