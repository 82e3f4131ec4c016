// Package infiniband reads a fabric from the output of ibnetdiscover.
package infiniband

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"allot.sh/allot/internal/topology"
)

// kind is the letter that starts an ID.
type kind byte

const (
	adapterKind kind = 'H'
	switchKind  kind = 'S'
	routerKind  kind = 'R'
)

type id struct {
	kind kind
	guid uint64
}

func (i id) String() string { return fmt.Sprintf("%c-%016x", i.kind, i.guid) }

// device is a switch, an adapter or a router.
type device struct {
	id
	description string
	portGUIDs   []uint64
	line        int    // where it is described; 0 if it has only been mentioned
	peers       []port // by the number of its own port

	// Set as it is added to a fabric.
	role     role
	name     string // a switch's ID, or an adapter's host if it has one
	repeated bool   // an earlier dump had it too
}

// maxPort is the highest number that a real port can have.
const maxPort = 255

type port struct {
	device *device
	number int
}

// link is one end's word that a cable exists.
type link struct {
	from, to port
	line     int
}

// dump is one output of ibnetdiscover, in any of its forms.
type dump struct {
	devices map[id]*device
	order   []*device // as described
	links   []link
	// highPorts has the peers of ports above maxPort, which only made-up fabrics have.
	highPorts map[port]port
	noise     []int // lines that were not understood

	current *device // whose record is being read
	opening int     // the first line of a record whose header has not come yet
	// In the ports form, which has no records: the last two ports listed.
	previous, last port
}

func parse(in topology.Input, warn topology.Warn) (*dump, error) {
	d := &dump{devices: map[id]*device{}, highPorts: map[port]port{}}
	end := 0
	if err := in.Lines(func(number int, line string) error {
		end = number
		return d.read(number, line)
	}); err != nil {
		return nil, err
	}
	if len(d.order) == 0 {
		return nil, fmt.Errorf("%s: no switch or adapter is in it: it is cut short, or not the output of ibnetdiscover", in.Name)
	}
	if err := d.checkEnd(); err != nil {
		return nil, in.Errorf(end, "the dump is cut short: %w", err)
	}
	if err := d.pairLinks(warn); err != nil {
		return nil, fmt.Errorf("%s: the dump is cut short after line %d: %w", in.Name, end, err)
	}
	var noise []string
	for _, line := range d.noise {
		noise = append(noise, strconv.Itoa(line))
	}
	warn.List(in.Name+": lines that are not part of a dump, skipped", noise)
	return d, nil
}

// headings start the lines that say nothing about cables.
var headings = []string{"#", "DR path ", "Chassis ", "Non-Chassis Nodes", "Hostname:"}

// preamble starts the lines of a record that come before its header.
var preamble = []string{"vendid=", "devid=", "sysimgguid=", "switchguid=", "caguid=", "rtguid="}

func (d *dump) read(number int, line string) error {
	if len(line) > 1 && line[0] == '[' && '0' <= line[1] && line[1] <= '9' {
		return d.readPort(number, line)
	}
	word, rest := cutWord(line)
	numbered := rest != "" && '0' <= rest[0] && rest[0] <= '9'
	switch {
	case numbered && (word == "Switch" || word == "Ca" || word == "Rt"):
		return d.readHeader(number, rest)
	case numbered && portKinds[word] != 0:
		return d.readReport(number, line)
	case hasPrefix(line, preamble):
		d.current, d.opening = nil, cmp.Or(d.opening, number)
	case !hasPrefix(line, headings):
		d.noise = append(d.noise, number)
	}
	return nil
}

func hasPrefix(line string, prefixes []string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(line, prefix) {
			return true
		}
	}
	return false
}

func cutWord(text string) (word, rest string) {
	for i := range len(text) {
		if text[i] == ' ' || text[i] == '\t' {
			return text[:i], strings.TrimSpace(text[i:])
		}
	}
	return text, ""
}

func (d *dump) device(i id) *device {
	found := d.devices[i]
	if found == nil {
		found = &device{id: i}
		d.devices[i] = found
	}
	return found
}

func (d *dump) describe(found *device, line int, description string) {
	if found.line == 0 {
		found.line, found.description = line, description
		d.order = append(d.order, found)
	}
}

// link notes a cable, unless the port already has one, as when a file holds the same dump twice.
func (d *dump) link(from, to port, line int) {
	if d.peer(from).device != nil {
		return
	}
	d.links = append(d.links, link{from, to, line})
	if from.number > maxPort {
		d.highPorts[from] = to
		return
	}
	peers := &from.device.peers
	for len(*peers) <= from.number {
		*peers = append(*peers, port{})
	}
	(*peers)[from.number] = to
}

// peer is the zero port if p has no cable.
func (d *dump) peer(p port) port {
	if p.number < len(p.device.peers) {
		return p.device.peers[p.number]
	}
	return d.highPorts[p]
}

// checkEnd looks for the signs of a cut that leave no cable dangling.
func (d *dump) checkEnd() error {
	switch last := d.order[len(d.order)-1]; {
	case d.opening != 0:
		return fmt.Errorf("the record that starts on line %d has no Switch, Ca or Rt line", d.opening)
	case len(d.links) == 0 && last.kind == switchKind:
		return fmt.Errorf("%s has no cables", last.id)
	case d.last.number > 1 && d.previous == port{d.last.device, d.last.number + 1}:
		// The ports form counts each switch's ports down to 1, in use or not.
		return fmt.Errorf("the ports of %s stop at %d", d.last.device.id, d.last.number)
	}
	return nil
}

// pairLinks leaves one link for each cable. A whole dump lists each from both ends.
func (d *dump) pairLinks(warn topology.Warn) error {
	var lopsided []string
	cables := d.links[:0]
	for _, l := range d.links {
		switch {
		case d.peer(l.to) == l.from:
			if l.from.before(l.to) {
				cables = append(cables, l)
			}
		case l.to.device.line == 0 || l.to.device == d.current || d.last.device != nil:
			return fmt.Errorf("line %d has a cable to port %d of %s, whose end of it is missing", l.line, l.to.number, l.to.device.id)
		default:
			// The other end's record is whole, so no cut explains this.
			lopsided = append(lopsided, fmt.Sprintf("%s port %d (line %d)", l.from.device.id, l.from.number, l.line))
		}
	}
	d.links = cables
	warn.List("cables that only one end reports, taken for dead", lopsided)
	return nil
}

func (p port) before(q port) bool {
	return cmp.Or(cmp.Compare(p.device.kind, q.device.kind), cmp.Compare(p.device.guid, q.device.guid), cmp.Compare(p.number, q.number)) <= 0
}

func malformed(what string) error {
	return errors.New("this " + what + " is cut short or malformed")
}
