package topology

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// NameMap gives names to adapters and switches by GUID, and to cloud instances by ID.
type NameMap map[string]string

var (
	mapEntry = regexp.MustCompile(`^["']?([\w.:/-]+)["']?(?:[\s,;|=]+(?:"([^"]*)"|'([^']*)'|([^"'#,;|\t]+)))?`)
	// fullID is what no host is called.
	fullID = regexp.MustCompile(`^(?i:(?:[hsri]-|0x)[0-9a-f]{8,17}|[0-9a-f]{16}|ocid1\..+)$`)
	guid   = regexp.MustCompile(`^(?:[hsr]-|0x)?0*([0-9a-f]{1,16})$`)
	// spreadsheetNumber is what a spreadsheet leaves of a long ID that has no letters.
	spreadsheetNumber = regexp.MustCompile(`^"?\d[.,]\d+[eE]\+\d+`)
)

// ReadNameMap reads lines of an ID and a name, which covers the node-name-map
// of the InfiniBand tools and a table of two columns with or without headings.
func ReadNameMap(in Input) (NameMap, error) {
	names := NameMap{}
	err := in.Lines(func(_ int, line string) error {
		if strings.HasPrefix(strings.TrimLeft(line, `"`), "#") || strings.Trim(line, ",;|\t\" ") == "" {
			return nil
		}
		if spreadsheetNumber.MatchString(line) {
			return fmt.Errorf("%.80q starts with a rounded number: store the IDs as text", line)
		}
		id, name := cutEntry(line)
		if len(names) == 0 && !fullID.MatchString(id) && (name == "" || !strings.ContainsAny(id, "0123456789")) {
			return nil // a title or headings
		}
		if id == "" || !isName(name) {
			return fmt.Errorf("%.80q is not an ID followed by a name", line)
		}
		key := mapKey(id)
		if earlier, twice := names[key]; twice && earlier != name {
			return fmt.Errorf("%s is named %q here and %q above", id, name, earlier)
		}
		names[key] = name
		return nil
	})
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s: no line has an ID followed by a name", in.Name)
	}
	return names, err
}

// cutEntry takes the columns in either order, where it is plain which is the ID.
func cutEntry(line string) (id, name string) {
	entry := mapEntry.FindStringSubmatch(line)
	if entry == nil {
		return "", ""
	}
	id, name = entry[1], strings.TrimSpace(entry[2]+entry[3]+entry[4])
	if fullID.MatchString(name) && !fullID.MatchString(id) {
		return name, id
	}
	return id, name
}

// mapKey is the same for every spelling of a GUID.
func mapKey(id string) string {
	id = strings.ToLower(id)
	if digits := guid.FindStringSubmatch(strings.ReplaceAll(id, ":", "")); digits != nil {
		return digits[1]
	}
	return id
}

// Name returns the name of an ID, or "".
func (names NameMap) Name(id string) string {
	if len(names) == 0 {
		return ""
	}
	return names[mapKey(id)]
}

// Match keeps the hosts that are among the nodes, under the nodes' names. Names
// match exactly, or else whatever their case, or else if one is the other's first
// label; a match that is not one to one is no match. Nodes without one are kept, with no data.
func (m *Model) Match(nodes []string, warn Warn) *Model {
	hosts := make(map[string]Host, len(m.Hosts))
	for _, h := range m.Hosts {
		hosts[h.Name] = h
	}
	waiting := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		waiting[node] = true
	}
	var kept []Host
	for _, key := range []func(string) string{func(name string) string { return name }, strings.ToLower, firstLabel} {
		hostsByKey := groupNames(hosts, key)
		for k, same := range groupNames(waiting, key) {
			found := hostsByKey[k]
			if len(same) != 1 || len(found) != 1 || inOtherDomains(same[0], found[0]) {
				continue
			}
			h := hosts[found[0]]
			h.Name = same[0]
			kept = append(kept, h)
			delete(hosts, found[0])
			delete(waiting, same[0])
		}
	}
	var ambiguous []string
	left := groupNames(hosts, firstLabel)
	for node := range waiting {
		kept = append(kept, Host{Name: node})
		if left[firstLabel(node)] != nil {
			ambiguous = append(ambiguous, node)
		}
	}
	warn.List("nodes whose short name fits a host, but not for certain; give full names in a name map", ambiguous)
	return m.WithHosts(kept)
}

func groupNames[V any](names map[string]V, key func(string) string) map[string][]string {
	groups := make(map[string][]string, len(names))
	for name := range names {
		k := key(name)
		groups[k] = append(groups[k], name)
	}
	return groups
}

func firstLabel(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	label, _, _ := strings.Cut(strings.ToLower(name), ".")
	return label
}

func inOtherDomains(a, b string) bool {
	return strings.Contains(a, ".") && strings.Contains(b, ".") && !strings.EqualFold(a, b)
}
