package infiniband_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
	"allot.sh/allot/internal/topology/infiniband"
	"allot.sh/allot/internal/topology/slurm"
)

var small = fabrictest.Clos{Pods: 2, Racks: 2, Hosts: 2, Rails: 2, Spines: 2, Cores: 2}

const smallShape = "(((p1-r1-n1 p1-r1-n2) (p1-r2-n1 p1-r2-n2)) ((p2-r1-n1 p2-r1-n2) (p2-r2-n1 p2-r2-n2)))"

var smallCounts = infiniband.Counts{Hosts: 8, Adapters: 16, Switches: 14, Leaves: 8, Cables: 40}

func read(t testing.TB, names topology.NameMap, warn topology.Warn, texts ...string) (*topology.Model, infiniband.Counts) {
	t.Helper()
	var inputs []topology.Input
	for _, text := range texts {
		inputs = append(inputs, fabrictest.Input(text))
	}
	m, counts, err := infiniband.Read(inputs, names, warn)
	if err != nil {
		t.Fatal(err)
	}
	return m, counts
}

func TestEveryFormGivesOneModel(t *testing.T) {
	dump := small.Fabric().Dump()
	want, _ := read(t, nil, fabrictest.Ignore, dump)
	if got := fabrictest.Shape(want); got != smallShape || want.Switches[0].Name != "p1-r1-leaf1" {
		t.Fatalf("got %s, %v", got, want.Switches)
	}
	for name, texts := range map[string][]string{
		"ports":           {"DR path slid 0; dlid 0; 0 -> new Switch {0000000000a00000} portnum 0 lid 0-0 \"\"\n" + small.Fabric().Ports()},
		"Windows":         {"\ufeff" + strings.ReplaceAll(dump, "\n", "\r\n")},
		"pasted":          {strings.NewReplacer("\t", "    ", "\n\n", "\n  ").Replace(dump)},
		"twice in a file": {dump + dump},
		"the same twice":  {dump, dump},
	} {
		var warnings fabrictest.Warnings
		got, counts := read(t, nil, warnings.Warn, texts...)
		if !reflect.DeepEqual(got, want) || counts != smallCounts {
			t.Errorf("%s: got %s with %v", name, fabrictest.Shape(got), counts)
		}
		warnings.Expect(t, "8 leaf switches that share hosts are joined into 4 rail groups")
	}
}

func TestAGroupedDumpWithEverythingOdd(t *testing.T) {
	text, err := os.ReadFile("testdata/grouped.txt")
	if err != nil {
		t.Fatal(err)
	}
	var warnings fabrictest.Warnings
	m, counts := read(t, nil, warnings.Warn, string(text))
	if got, want := fabrictest.Shape(m), "((alpha) (beta)) loner"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := counts.String(), "3 hosts, 4 adapters (1 unnamed), 3 switches (2 leaves), 8 cables"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := m.Switches[0].Name, `Director #1 "east"; L101`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	warnings.Expect(t, "file: lines that are not part of a dump, skipped: 1", "names no host; a name map can name them: H-00000000000000c0")
}

func TestHostsAreNamed(t *testing.T) {
	f := new(fabrictest.Fabric)
	for _, description := range []string{
		"a HCA-1", "A mlx5_1", "b", "c.example.com ibp12s0 spare", "nvidia HCA-1",
		"MT4129 ConnectX7   Mellanox Technologies", "Mellanox Technologies", "localhost HCA-1", "localhost.localdomain mlx5_0", " HCA-1", "", "x,y HCA-1",
	} {
		f.Adapter(description, "leaf")
	}
	byNode, byPort := f.Adapter("MT4129 ConnectX7", "leaf"), f.Adapter("wrong HCA-1", "leaf")
	names, err := topology.ReadNameMap(fabrictest.Input(fmt.Sprintf("H-%016x d\n0x%x \"e HCA-1\"\n0xa00000 \"The leaf\"", byNode, byPort+1)))
	if err != nil {
		t.Fatal(err)
	}
	m, counts := read(t, names, fabrictest.Ignore, f.Dump())
	if got, want := fabrictest.Shape(m), "(a b c.example.com d e nvidia)"; got != want || counts.Unnamed != 7 || m.Switches[0].Name != "The leaf" {
		t.Errorf("got %s with %v and %v, want %s", got, counts, m.Switches, want)
	}
}

// A cut may go unnoticed only where nothing but the end of a comment is lost.
func TestEveryCutIsRefused(t *testing.T) {
	f := fabrictest.Clos{Pods: 1, Racks: 2, Hosts: 2, Rails: 1, Spines: 2}.Fabric()
	want, _ := read(t, nil, fabrictest.Ignore, f.Dump())
	for _, text := range []string{f.Dump(), f.Ports()} {
		lastLine := strings.LastIndex(strings.TrimSpace(text), "\n")
		for size := range len(text) {
			m, _, err := infiniband.Read([]topology.Input{fabrictest.Input(text[:size])}, nil, fabrictest.Ignore)
			if err != nil {
				fabrictest.ExpectError(t, err, "cut short")
			} else if size <= lastLine || !reflect.DeepEqual(m, want) {
				t.Fatalf("a cut after %q gave %s", text[max(size-60, 0):size], fabrictest.Shape(m))
			}
		}
	}
	dump := f.Dump()
	_, _, err := infiniband.Read([]topology.Input{fabrictest.Input(dump[:strings.LastIndex(dump, "vendid")])}, nil, fabrictest.Ignore)
	fabrictest.ExpectError(t, err, "file: the dump is cut short after line 60: line 37 has a cable to port 1 of H-000000000b00000c, whose end of it is missing")

	_, _, err = infiniband.Read([]topology.Input{fabrictest.Input("CA 1 1 0x1 4x QDR - SW 2 8 0x2 ( 'a' - 's' )\nSW 2 9 0x2 4x ??? 's'\nSW 2 8 0x2 4x QDR - CA 1 1 0x1 ( 's' - 'a' )")}, nil, fabrictest.Ignore)
	fabrictest.ExpectError(t, err, "line 3: the dump is cut short: the ports of S-0000000000000002 stop at 8")
}

func TestACableThatOneEndReportsIsDead(t *testing.T) {
	dump := fabrictest.Clos{Pods: 1, Racks: 3, Hosts: 1, Rails: 1, Spines: 2}.Fabric().Dump()
	var warnings fabrictest.Warnings
	m, _ := read(t, nil, warnings.Warn, strings.Replace(dump, "[2]\t\"S-", "# ", 1))
	if got, want := fabrictest.Shape(m), "((p1-r1-n1) (p1-r2-n1) (p1-r3-n1))"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	warnings.Expect(t, "only one end reports, taken for dead: S-0000000000a00001 port 1", "(p1-r1-leaf1) has 1 of 2")
}

// The real ibnetdiscover sweeps a fabric that ibsim simulates, in each of its forms.
func TestTheRealIbnetdiscover(t *testing.T) {
	fabrictest.Need(t, "infiniband-diags ibsim-utils", "ibnetdiscover", "ibsim", "ibsim-run")
	dir := t.TempDir()
	t.Chdir(dir)                                                 // the simulator's client makes a folder there
	t.Setenv("IBSIM_SOCKNAME", fmt.Sprint("allot", os.Getpid())) // of Unix sockets
	t.Setenv("SIM_HOST", "H-000000000b000000")
	file := filepath.Join(dir, "fabric")
	if err := os.WriteFile(file, []byte(small.Fabric().Dump()), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	simulator := exec.CommandContext(t.Context(), "ibsim", "-s", "-n", file)
	simulator.Stdout, simulator.Stderr = log, log
	if err := simulator.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = simulator.Wait() })
	clustertest.Eventually(t, func() error {
		if sockets, _ := os.ReadFile("/proc/net/unix"); !strings.Contains(string(sockets), os.Getenv("IBSIM_SOCKNAME")+":ctl") {
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("ibsim is not listening: %s", said)
		}
		return nil
	})
	for _, flags := range []string{"", "-g", "-p", "-s -p"} {
		output, err := infiniband.Run(t.Context(), strings.Fields("ibsim-run ibnetdiscover -t 60000 "+flags), fabrictest.Ignore)
		if err != nil {
			t.Fatal(err)
		}
		var warnings fabrictest.Warnings
		m, counts, err := infiniband.Read([]topology.Input{output}, nil, warnings.Warn)
		if err != nil || fabrictest.Shape(m) != smallShape || counts != smallCounts {
			t.Fatalf("with %q: %v, %v, %v", flags, m, counts, err)
		}
		warnings.Expect(t, "4 rail groups")
	}
}

func TestAFailedCommandIsAnError(t *testing.T) {
	_, err := infiniband.Run(t.Context(), []string{"sh", "-c", "echo Switch; echo no UMAD port >&2; exit 3"}, fabrictest.Ignore)
	fabrictest.ExpectError(t, err, "failed (exit status 3): no UMAD port")
	t.Setenv("PATH", t.TempDir())
	_, err = infiniband.Run(t.Context(), []string{"ibnetdiscover"}, fabrictest.Ignore)
	fabrictest.ExpectError(t, err, "comes with infiniband-diags")
}

func FuzzRead(f *testing.F) {
	tiny := fabrictest.Clos{Pods: 1, Racks: 2, Hosts: 1, Rails: 1, Spines: 1}.Fabric()
	f.Add(tiny.Dump())
	f.Add(tiny.Ports())
	f.Fuzz(func(t *testing.T, text string) {
		m, counts, err := infiniband.Read([]topology.Input{fabrictest.Input(text)}, nil, fabrictest.Ignore)
		if err != nil || !m.HasFabric() {
			return
		}
		if counts.Hosts > counts.Adapters-counts.Unnamed {
			t.Errorf("hosts were invented: %v", counts)
		}
		if tree, err := slurm.Tree(m, fabrictest.Ignore); err == nil {
			if _, err := slurm.Read(fabrictest.Input(tree), fabrictest.Ignore); err != nil {
				t.Errorf("%v in\n%s", err, tree)
			}
		}
	})
}

// BenchmarkDumpToTree goes from the text of a four-rail, three-tier fabric to a topology.conf.
func BenchmarkDumpToTree(b *testing.B) {
	for _, hosts := range []int{2_000, 20_000} {
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			c := fabrictest.Clos{Pods: hosts / 200, Racks: 10, Hosts: 20, Rails: 4, Spines: 16, Cores: 16}
			dump := c.Fabric().Dump()
			b.SetBytes(int64(len(dump)))
			start := cpuTime(b)
			for b.Loop() {
				m, counts := read(b, nil, fabrictest.Ignore, dump)
				tree, err := slurm.Tree(m, fabrictest.Ignore)
				if err != nil || counts.Hosts != hosts || strings.Count(tree, "-n[1-20]\n") != hosts/20 || strings.Count(tree, "Switches=") != c.Pods+1 {
					b.Fatalf("%v, %v", counts, err)
				}
			}
			b.ReportMetric((cpuTime(b)-start).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

// cpuTime counts all threads, and says more than the clock on a busy machine.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
