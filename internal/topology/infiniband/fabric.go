package infiniband

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"allot.sh/allot/internal/topology"
)

// Counts describe the fabric as it is cabled, before any switches are joined.
type Counts struct {
	// Adapters leaves out SHARP's aggregation nodes; Unnamed are those of no known host.
	Hosts, Adapters, Unnamed int
	// Leaves are the switches with an adapter on them.
	Switches, Leaves, Cables int
}

func (c Counts) String() string {
	return fmt.Sprintf("%s, %s (%d unnamed), %s (%s), %s",
		topology.Count(c.Hosts, "host", "hosts"), topology.Count(c.Adapters, "adapter", "adapters"), c.Unnamed,
		topology.Count(c.Switches, "switch", "switches"), topology.Count(c.Leaves, "leaf", "leaves"), topology.Count(c.Cables, "cable", "cables"))
}

// fabric gathers dumps, which may overlap.
type fabric struct {
	names   topology.NameMap
	wiring  topology.Wiring
	counts  Counts
	known   map[id]string // a switch's ID as text, or an adapter's host, or ""; nothing else is in it
	leaves  map[id]bool
	cables  map[end]bool
	unnamed []string
}

type end struct {
	id
	port int
}

// Read builds a model from the dumps of one fabric or several.
func Read(inputs []topology.Input, names topology.NameMap, warn topology.Warn) (*topology.Model, Counts, error) {
	f := &fabric{names: names, known: map[id]string{}, leaves: map[id]bool{}, cables: map[end]bool{}}
	for _, in := range inputs {
		d, err := parse(in, warn)
		if err != nil {
			return nil, Counts{}, err
		}
		for _, found := range d.order {
			f.addDevice(found)
		}
		for _, l := range d.links {
			f.addCable(l)
		}
	}
	warn.List("adapters whose description names no host; a name map can name them", f.unnamed)
	m, err := f.wiring.Model(warn)
	if err != nil {
		return nil, Counts{}, err
	}
	f.counts.Hosts, f.counts.Unnamed, f.counts.Leaves, f.counts.Cables = len(m.Hosts), len(f.unnamed), len(f.leaves), len(f.cables)
	return m, f.counts, nil
}

func (f *fabric) addDevice(d *device) {
	if _, twice := f.known[d.id]; twice {
		return
	}
	switch {
	case d.kind == switchKind:
		f.counts.Switches++
		f.known[d.id] = d.id.String()
		name := f.mapped(d)
		if name == "" {
			name = switchName(d.description)
		}
		f.wiring.Switch(f.known[d.id], name)
	case d.kind == adapterKind && !strings.Contains(d.description, "Aggregation Node"):
		f.counts.Adapters++
		host, _ := cutWord(f.mapped(d))
		if host == "" {
			host = hostName(d.description)
		}
		if f.known[d.id] = host; host == "" {
			f.unnamed = append(f.unnamed, d.id.String())
		} else {
			f.wiring.Host(host)
		}
	}
}

// mapped looks a device up by its own GUID, and then by those of its ports.
func (f *fabric) mapped(d *device) string {
	if len(f.names) == 0 {
		return ""
	}
	for _, guid := range append([]uint64{d.guid}, d.portGUIDs...) {
		if name := f.names.Name(strconv.FormatUint(guid, 16)); name != "" {
			return name
		}
	}
	return ""
}

// addCable takes a link whose ends are in order, so an adapter comes before its switch.
func (f *fabric) addCable(l link) {
	from, to := l.from.device.id, l.to.device.id
	if f.cables[end{from, l.from.number}] {
		return
	}
	f.cables[end{from, l.from.number}] = true
	name, matters := f.known[from]
	switch {
	case !matters || to.kind != switchKind:
	case from.kind == switchKind:
		f.wiring.Cable(name, f.known[to])
	default:
		f.leaves[to] = true
		f.wiring.Plug(name, f.known[to])
	}
}

var (
	managedSwitch = regexp.MustCompile(`^MF\d+;([^:]+):`)
	deviceWord    = regexp.MustCompile(`^(?i:HCA-\d+|mlx\d_\w+|hfi\d_\d+|qib\d+|mthca\d+|ib[a-z]?\d\w*)$`)
	vendorWord    = regexp.MustCompile(`(?i)(^| )(MT\d{4,}|ConnectX\S*|BlueField\S*|InfiniHost|Mellanox|NVIDIA|QLogic|Intel|Cornelis|Voltaire)( |$)`)
	hostWord      = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,252}$`)
)

func switchName(description string) string {
	if name := managedSwitch.FindStringSubmatch(description); name != nil {
		return name[1]
	}
	return description
}

// hostName returns the host in a description such as "gpu-01 mlx5_0", or "" if it is a factory default.
func hostName(description string) string {
	host, rest := cutWord(strings.TrimSpace(description))
	second, more := cutWord(rest)
	label, _, _ := strings.Cut(host, ".")
	switch {
	case strings.EqualFold(label, "localhost") || !hostWord.MatchString(host):
		return ""
	case deviceWord.MatchString(second):
		return host
	case more != "" || deviceWord.MatchString(host) || vendorWord.MatchString(description):
		return ""
	}
	return host
}
