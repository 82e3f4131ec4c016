package infiniband

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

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
		english.Plural(c.Hosts, "host", "hosts"), english.Plural(c.Adapters, "adapter", "adapters"), c.Unnamed,
		english.Plural(c.Switches, "switch", "switches"), english.Plural(c.Leaves, "leaf", "leaves"), english.Plural(c.Cables, "cable", "cables"))
}

// role is what a device is to the topology.
type role int

const (
	bystander role = iota // a router, or a SHARP aggregation node
	hostAdapter
	plainSwitch
	leafSwitch // one that an adapter has been found on
)

// fabric gathers dumps, which may overlap.
type fabric struct {
	names   topology.NameMap
	wiring  topology.Wiring
	counts  Counts
	earlier []*dump
	unnamed []string
}

// Read builds a model from the dumps of one fabric or several.
func Read(inputs []topology.Input, names topology.NameMap, warn topology.Warn) (*topology.Model, Counts, error) {
	f := &fabric{names: names}
	for _, in := range inputs {
		d, err := parse(in, warn)
		if err != nil {
			return nil, Counts{}, err
		}
		for _, found := range d.order {
			f.addDevice(found)
		}
		for _, l := range d.links {
			f.addCable(l.from.device, l.to.device)
		}
		f.earlier = append(f.earlier, d)
	}
	warn.List("adapters whose description names no host; a name map can name them", f.unnamed)
	m, err := f.wiring.Model(warn)
	if err != nil {
		return nil, Counts{}, err
	}
	f.counts.Hosts, f.counts.Unnamed = len(m.Hosts), len(f.unnamed)
	return m, f.counts, nil
}

func (f *fabric) addDevice(d *device) {
	for _, other := range f.earlier {
		if same := other.devices[d.id]; same != nil {
			d.role, d.name, d.repeated = same.role, same.name, true
		}
	}
	switch {
	case d.repeated:
	case d.kind == switchKind:
		f.counts.Switches++
		d.role, d.name = plainSwitch, d.String()
		f.wiring.Switch(d.name, cmp.Or(f.mapped(d), switchName(d.description)))
	case d.kind == adapterKind && !strings.Contains(d.description, "Aggregation Node"):
		f.counts.Adapters++
		d.role = hostAdapter
		if d.name, _ = cutWord(f.mapped(d)); d.name == "" {
			d.name = hostName(d.description)
		}
		if d.name == "" {
			f.unnamed = append(f.unnamed, d.String())
		} else {
			f.wiring.Host(d.name)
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

// addCable takes its ends in order, so an adapter comes before its switch.
func (f *fabric) addCable(from, to *device) {
	if from.repeated && to.repeated {
		return
	}
	f.counts.Cables++
	switch {
	case from.role == bystander || to.kind != switchKind:
	case from.kind == switchKind:
		f.wiring.Cable(from.name, to.name)
	default:
		if to.role != leafSwitch {
			to.role = leafSwitch
			f.counts.Leaves++
		}
		f.wiring.Plug(from.name, to.name)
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
