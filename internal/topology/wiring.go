package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Wiring is a fabric as it is cabled, which is seldom a tree. The zero value is empty.
type Wiring struct {
	switches map[string]*device
	hosts    map[string]*machine // by name in lower case
}

// device is a real switch.
type device struct {
	id, name string
	cables   map[*device]int // parallel cables to each other switch
	adapters int             // named or not
	looped   bool            // cabled to itself

	// The rest is worked out by [Wiring.Model].
	invented bool    // the leaf of the hosts on a spine
	distance int     // from the nearest leaf; -1 if none can be reached
	hosts    int     // distinct named ones
	joined   *device // towards the device that stands for its group; nil if it is that one
	top      int     // on that one: the index of the group's switch in the model
}

type machine struct {
	name   string
	leaves []*device
}

// Switch adds a switch, or names one that is there.
func (w *Wiring) Switch(id, name string) { w.device(id).name = name }

// Cable connects two switches. Call it once for each cable.
func (w *Wiring) Cable(from, to string) { connect(w.device(from), w.device(to)) }

// Host adds a host that need not be plugged in.
func (w *Wiring) Host(name string) { w.machine(name) }

// Plug connects an adapter to a switch. The host is "" if the adapter has no name.
func (w *Wiring) Plug(host, id string) {
	d := w.device(id)
	d.adapters++
	if host != "" {
		m := w.machine(host)
		m.leaves = append(m.leaves, d)
	}
}

func connect(a, b *device) {
	if a == b {
		a.looped = true
		return
	}
	a.cables[b]++
	b.cables[a]++
}

func (w *Wiring) device(id string) *device {
	if w.switches == nil {
		w.switches = map[string]*device{}
	}
	d := w.switches[id]
	if d == nil {
		d = &device{id: id, cables: map[*device]int{}, distance: -1}
		w.switches[id] = d
	}
	return d
}

func (w *Wiring) machine(name string) *machine {
	if w.hosts == nil {
		w.hosts = map[string]*machine{}
	}
	key := strings.ToLower(name)
	m := w.hosts[key]
	if m == nil {
		m = &machine{name: name}
		w.hosts[key] = m
	}
	m.name = max(m.name, name) // whatever the order of the adapters
	return m
}

// Model reduces the wiring to a forest, and uses it up. Leaves that serve the same
// hosts become one leaf; then, tier by tier, so do the switches that connect the same groups.
func (w *Wiring) Model(warn Warn) (*Model, error) {
	w.warnOfLoops(warn)
	w.lowerSpineHosts(warn)
	f := &forest{wiring: w, warn: warn}
	hosts := f.joinRails()
	f.climb()
	return New(f.switches, hosts, warn)
}

func (w *Wiring) warnOfLoops(warn Warn) {
	var looped []string
	for _, d := range w.switches {
		if d.looped {
			looped = append(looped, d.String())
		}
	}
	warn.List("switches cabled to themselves", looped)
}

// lowerSpineHosts finds the spines that have adapters on them, and moves those to invented leaves.
func (w *Wiring) lowerSpineHosts(warn Warn) {
	loaded := w.sorted(func(d *device) bool { return d.adapters > 0 })
	reach := map[*device]int{}
	for _, d := range loaded {
		for peer := range d.cables {
			reach[d] += min(peer.adapters, 1)
		}
	}
	// Widest first: once the spines are known, a nearly empty leaf under them no longer looks like one.
	slices.SortStableFunc(loaded, func(a, b *device) int { return cmp.Compare(reach[b], reach[a]) })
	leaves := map[*device]*device{}
	var spines []*device
	for _, d := range loaded {
		if d.isSpine() {
			leaf := w.device(unused(d.id+spineHostsSuffix, w.switches))
			leaf.adapters, d.adapters = d.adapters, 0
			leaves[d], spines = leaf, append(spines, d)
		}
	}
	var moved []string
	for _, m := range w.hosts {
		for i, d := range m.leaves {
			if leaf := leaves[d]; leaf != nil {
				m.leaves[i] = leaf
				moved = append(moved, m.name+" on "+d.String())
			}
		}
	}
	for _, spine := range spines {
		connect(spine, leaves[spine])
		leaves[spine].invented = true
	}
	warnOfSpineHosts(moved, warn)
}

// isSpine tells whether a switch does more for several fuller switches than for adapters of its own.
func (d *device) isSpine() bool {
	fuller, cables := 0, 0
	for peer, count := range d.cables {
		if peer.adapters > 0 {
			cables += count
		}
		if peer.adapters > d.adapters {
			fuller++
		}
	}
	return fuller >= 2 && cables >= d.adapters
}

func (w *Wiring) sorted(keep func(*device) bool) []*device {
	devices := slices.DeleteFunc(slices.Collect(maps.Values(w.switches)), func(d *device) bool { return !keep(d) })
	slices.SortFunc(devices, byID)
	return devices
}

func byID(a, b *device) int { return strings.Compare(a.id, b.id) }

func (d *device) String() string {
	if d.name == "" || d.name == d.id {
		return d.id
	}
	return fmt.Sprintf("%s (%s)", d.id, d.name)
}

// group returns the device that stands for all that d has been joined with.
func (d *device) group() *device {
	root := d
	for root.joined != nil {
		root = root.joined
	}
	for d != root {
		d, d.joined = d.joined, root
	}
	return root
}

// join makes one group of two. The lowest ID stands for it, so that the order of joins does not matter.
func join(a, b *device) *device {
	a, b = a.group(), b.group()
	if byID(b, a) < 0 {
		a, b = b, a
	}
	if a != b {
		b.joined = a
	}
	return a
}
