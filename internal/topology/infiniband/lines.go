package infiniband

import (
	"errors"
	"strconv"
	"strings"
)

// readHeader reads what follows the first word of
//
//	Switch 36 "S-0002c90000000010" # "description" enhanced port 0 lid 9 lmc 0
func (d *dump) readHeader(number int, line string) error {
	named, rest, ok := cutID(line)
	// A description may hold anything, quotes included.
	first, last := strings.IndexByte(rest, '"'), strings.LastIndexByte(rest, '"')
	if !ok || first >= 0 && first == last {
		return malformed("header")
	}
	var description string
	if first >= 0 {
		description = rest[first+1 : last]
	}
	d.current, d.opening = d.device(named), 0
	d.describe(d.current, number, description)
	return nil
}

// readPort reads a line of a switch's record, or of an adapter's:
//
//	[4][ext 2] "H-0002c90000000020"[1](2c90000000021) # "description" lid 72 4xNDR
//	[1](2c90000000021) "S-0002c90000000010"[4] # lid 72 lmc 0 "description" lid 9 4xNDR
func (d *dump) readPort(number int, line string) error {
	if d.current == nil {
		return errors.New("a port with no Switch, Ca or Rt line before it")
	}
	own, rest, ok1 := cutPort(line)
	if guid, found := strings.CutPrefix(rest, "("); found {
		guid, _, _ = strings.Cut(guid, ")")
		if n, err := strconv.ParseUint(guid, 16, 64); err == nil {
			d.current.portGUIDs = append(d.current.portGUIDs, n)
		}
	}
	peer, rest, ok2 := cutID(rest)
	theirs, _, ok3 := cutPort(rest)
	if !ok1 || !ok2 || !ok3 {
		return malformed("port line")
	}
	d.link(port{d.current, own}, port{d.device(peer), theirs}, number)
	return nil
}

// cutID reads the first quoted word, which must be an ID.
func cutID(text string) (named id, rest string, ok bool) {
	_, text, _ = strings.Cut(text, `"`)
	text, rest, ok = strings.Cut(text, `"`)
	if !ok || len(text) < 3 || text[1] != '-' {
		return id{}, "", false
	}
	guid, err := strconv.ParseUint(text[2:], 16, 64)
	k := kind(text[0])
	return id{k, guid}, rest, err == nil && (k == adapterKind || k == switchKind || k == routerKind)
}

// cutPort reads a leading number in square brackets.
func cutPort(text string) (number int, rest string, ok bool) {
	text, opened := strings.CutPrefix(text, "[")
	text, rest, closed := strings.Cut(text, "]")
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), rest, opened && closed && err == nil
}

var portKinds = map[string]kind{"CA": adapterKind, "SW": switchKind, "RT": routerKind}

// readReport reads a line of the ports form, for a port that is connected or one that is not:
//
//	CA 72 1 0x0002c90000000021 4x NDR - SW 9 4 0x0002c90000000010 ( 'description' - 'description' )
//	SW 9 5 0x0002c90000000010 4x ??? 'description'
func (d *dump) readReport(number int, line string) error {
	head, text, _ := strings.Cut(line, "'")
	near, far, connected := strings.Cut(head, " - ")
	from, ok := d.reportedPort(near)
	if connected {
		text = strings.TrimSpace(strings.TrimSuffix(text, ")"))
	}
	text, closed := strings.CutSuffix(text, "'")
	if !ok || !closed {
		return malformed("port line")
	}
	if connected {
		to, ok := d.reportedPort(far)
		var both bool
		if text, _, both = strings.Cut(text, "' - '"); !ok || !both {
			return malformed("port line")
		}
		d.link(from, to, number)
	}
	d.describe(from.device, number, text)
	d.previous, d.last = d.last, from
	return nil
}

// reportedPort reads a kind, a LID, a port and a GUID.
func (d *dump) reportedPort(text string) (port, bool) {
	words := strings.Fields(text)
	if len(words) < 4 || portKinds[words[0]] == 0 {
		return port{}, false
	}
	number, err1 := strconv.ParseUint(words[2], 10, 31)
	guid, err2 := strconv.ParseUint(strings.TrimPrefix(words[3], "0x"), 16, 64)
	if err1 != nil || err2 != nil {
		return port{}, false
	}
	return port{d.device(id{portKinds[words[0]], guid}), int(number)}, true
}
