// Package fabrictest makes up InfiniBand fabrics, and prints them as ibnetdiscover would.
package fabrictest

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/topology"
)

// Fabric is a set of devices and their cables. The zero value is empty.
type Fabric struct {
	switches, adapters []*device
	named              map[string]*device
}

type device struct {
	letter      string
	guid        int
	description string
	peers       []peer // on ports 1, 2 and so on
}

type peer struct {
	*device
	port int
}

func (f *Fabric) switchNamed(name string) *device {
	if f.named[name] == nil {
		if f.named == nil {
			f.named = map[string]*device{}
		}
		f.named[name] = &device{letter: "S", guid: 0xa00000 + len(f.switches), description: "MF0;" + name + ":MQM9700/U1"}
		f.switches = append(f.switches, f.named[name])
	}
	return f.named[name]
}

func connect(a, b *device) {
	a.peers = append(a.peers, peer{})
	own := len(a.peers)
	b.peers = append(b.peers, peer{a, own})
	a.peers[own-1] = peer{b, len(b.peers)}
}

// Cable connects a switch to each of some others. Switches exist once they are named.
func (f *Fabric) Cable(name string, others ...string) {
	for _, other := range others {
		connect(f.switchNamed(name), f.switchNamed(other))
	}
}

// Adapter plugs an adapter into a switch, and returns the adapter's GUID.
func (f *Fabric) Adapter(description, leaf string) int {
	adapter := &device{letter: "H", guid: 0xb000000 + 4*len(f.adapters), description: description}
	f.adapters = append(f.adapters, adapter)
	connect(adapter, f.switchNamed(leaf))
	return adapter.guid
}

// Host gives a host one adapter on each of some switches.
func (f *Fabric) Host(name string, leaves ...string) {
	for rail, leaf := range leaves {
		f.Adapter(fmt.Sprint(name, " mlx5_", rail), leaf)
	}
}

// Clos is a rail-optimised fat tree. Host n of rack r in pod p is "p<p>-r<r>-n<n>",
// counted from 1. There are cores only if there are several pods.
type Clos struct{ Pods, Racks, Hosts, Rails, Spines, Cores int }

// Fabric builds the tree.
func (c Clos) Fabric() *Fabric {
	f := new(Fabric)
	names := func(prefix string, count int) (all []string) {
		for i := range count {
			all = append(all, fmt.Sprint(prefix, i+1))
		}
		return all
	}
	for _, pod := range names("p", c.Pods) {
		spines := names(pod+"-spine", c.Spines)
		for _, rack := range names(pod+"-r", c.Racks) {
			leaves := names(rack+"-leaf", c.Rails)
			for _, host := range names(rack+"-n", c.Hosts) {
				f.Host(host, leaves...)
			}
			for _, leaf := range leaves {
				f.Cable(leaf, spines...)
			}
		}
		for _, spine := range spines {
			f.Cable(spine, names("core", c.Cores)...)
		}
	}
	return f
}

// Dump is the default form.
func (f *Fabric) Dump() string {
	var text strings.Builder
	text.WriteString("#\n# Topology file: generated on Thu Jan  1 00:00:00 2026\n#\n")
	for _, d := range f.switches {
		fmt.Fprintf(&text, "\nvendid=0x2c9\ndevid=0xd2f2\nsysimgguid=0x%x\nswitchguid=0x%[1]x(%[1]x)\n", d.guid)
		fmt.Fprintf(&text, "Switch\t%d \"S-%016x\"\t\t# \"%s\" enhanced port 0 lid 0 lmc 0\n", len(d.peers)+1, d.guid, d.description)
		for i, p := range d.peers {
			fmt.Fprintf(&text, "[%d]\t\"%s-%016x\"[%d]", i+1, p.letter, p.guid, p.port)
			if p.letter == "H" {
				fmt.Fprintf(&text, "(%x) ", p.guid+1)
			}
			fmt.Fprintf(&text, "\t\t# \"%s\" lid 0 4xQDR\n", p.description)
		}
	}
	for _, d := range f.adapters {
		p := d.peers[0]
		fmt.Fprintf(&text, "\nvendid=0x2c9\ndevid=0x1021\nsysimgguid=0x%x\ncaguid=0x%[1]x\nCa\t1 \"H-%016[1]x\"\t\t# \"%s\"\n", d.guid, d.description)
		fmt.Fprintf(&text, "[1](%x) \t\"S-%016x\"[%d]\t\t# lid 0 lmc 0 \"%s\" lid 0 4xQDR\n", d.guid+1, p.guid, p.port, p.description)
	}
	return text.String()
}

// Ports is the form of ibnetdiscover -p. Each switch's last port is not in use.
func (f *Fabric) Ports() string {
	var text strings.Builder
	end := func(d *device, port int) string {
		if d.letter == "H" {
			return fmt.Sprintf("CA %5d %2d 0x%016x", 0, port, d.guid+1)
		}
		return fmt.Sprintf("SW %5d %2d 0x%016x", 0, port, d.guid)
	}
	for _, d := range slices.Concat(f.adapters, f.switches) {
		if d.letter == "S" {
			fmt.Fprintf(&text, "%s 4x ???%36s'%s'\n", end(d, len(d.peers)+1), "", d.description)
		}
		for i, p := range slices.Backward(d.peers) {
			fmt.Fprintf(&text, "%s 4x QDR - %s ( '%s' - '%s' )\n", end(d, i+1), end(p.device, p.port), d.description, p.description)
		}
	}
	return text.String()
}

// Input is a file called "file".
func Input(text string) topology.Input {
	return topology.Input{Name: "file", Reader: strings.NewReader(text)}
}

// Warnings collects warnings, one on each line.
type Warnings struct{ strings.Builder }

// Warn is a [topology.Warn].
func (w *Warnings) Warn(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

// Expect fails the test unless there is one warning for each part, in order, that contains it.
func (w *Warnings) Expect(t testing.TB, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(slices.Collect(strings.Lines(w.String())), parts, strings.Contains) {
		t.Errorf("the warnings are\n%swant them to have %q", w, parts)
	}
}

// Ignore is a [topology.Warn] that does nothing.
func Ignore(string, ...any) {}

// ExpectError fails the test unless the error has the text in it.
func ExpectError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want one with %q", err, text)
	}
}

// Shape writes a model's forest without its IDs, such as "((a b) (c)) d".
func Shape(m *topology.Model) string {
	var list func(branches []*topology.Branch, hosts []topology.Host) string
	list = func(branches []*topology.Branch, hosts []topology.Host) string {
		var items []string
		for _, b := range branches {
			items = append(items, "("+list(b.Children, b.Hosts)+")")
		}
		for _, h := range hosts {
			items = append(items, h.Name)
		}
		slices.Sort(items)
		return strings.Join(items, " ")
	}
	return list(m.Roots(), slices.DeleteFunc(slices.Clone(m.Hosts), func(h topology.Host) bool { return h.Leaf != "" }))
}

// Need skips the test if a program is missing, or fails it if CI is set.
func Need(t testing.TB, packages string, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, program, packages)
		}
	}
}

// Missing skips the test, or fails it if CI is set.
func Missing(t testing.TB, what, packages string) {
	t.Helper()
	stop := t.Skipf
	if os.Getenv("CI") != "" {
		stop = t.Fatalf
	}
	stop("%s is missing; on Debian 12: apt-get install %s", what, packages)
}
