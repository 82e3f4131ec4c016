package slurm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"allot.sh/allot/internal/topology"
)

var (
	// fitName is what a hostlist and a line of topology.conf carry unchanged.
	fitName = regexp.MustCompile(`^\w[\w.:+@-]*$`)
	// hugeNumber is a tail that Slurm would parse as a number, and overflow.
	hugeNumber = regexp.MustCompile(`\d{19}$`)
	unfit      = regexp.MustCompile(`[^\w.-]+`)
)

// maxSwitchName is the limit in Slurm's manual.
const maxSwitchName = 64

func isFit(name string, limit int) bool {
	return len(name) <= limit && fitName.MatchString(name) && !hugeNumber.MatchString(name)
}

// switchName is the ID if Slurm can take it. It never depends on other switches, so it lasts.
func switchName(id string) string {
	if isFit(id, maxSwitchName) {
		return id
	}
	return fmt.Sprintf("sw-%.24s-%.6xx", unfit.ReplaceAllString(id, "-"), sha256.Sum256([]byte(id)))
}

// usable leaves out the hosts that cannot be written, and switches with no host.
func usable(m *topology.Model, warn topology.Warn) *topology.Model {
	var bad []string
	hosts := slices.DeleteFunc(slices.Clone(m.Hosts), func(h topology.Host) bool {
		fit := isFit(h.Name, maxPattern)
		if !fit {
			bad = append(bad, fmt.Sprintf("%.80q", h.Name))
		}
		return !fit
	})
	warn.List("hosts whose names Slurm cannot take, left out", bad)
	return m.WithHosts(hosts)
}

// treeLine is one switch, with either children or nodes.
type treeLine struct {
	Switch   string `yaml:"switch"`
	Children string `yaml:"children,omitempty"`
	Nodes    string `yaml:"nodes,omitempty"`

	comment string
}

// treeLines lists the switches breadth first.
func treeLines(m *topology.Model) (lines []treeLine) {
	for queue := m.Roots(); len(queue) > 0; queue = queue[1:] {
		b := queue[0]
		var children []string
		for _, child := range b.Children {
			children = append(children, switchName(child.ID))
		}
		line := treeLine{Switch: switchName(b.ID), Children: Compress(children), Nodes: Compress(hostNames(b.Hosts))}
		if line.comment = b.Title(); line.comment == line.Switch {
			line.comment = ""
		}
		lines, queue = append(lines, line), append(queue, b.Children...)
	}
	return lines
}

func hostNames(hosts []topology.Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name
	}
	return names
}

// comment returns a comment line. Slurm would join the next line to one that ends in a backslash.
func comment(text string) string { return "# " + strings.ReplaceAll(text, `\`, "/") + "\n" }

// Tree returns a topology.conf for the plugin topology/tree.
func Tree(m *topology.Model, warn topology.Warn) (string, error) {
	lines := treeLines(usable(m, warn))
	if len(lines) == 0 {
		return "", errors.New("no host is under a switch, so there is no tree to write")
	}
	var text strings.Builder
	for _, line := range lines {
		if line.comment != "" {
			text.WriteString(comment(line.comment))
		}
		if line.Children != "" {
			fmt.Fprintf(&text, "SwitchName=%s Switches=%s\n", line.Switch, line.Children)
		} else {
			fmt.Fprintf(&text, "SwitchName=%s Nodes=%s\n", line.Switch, line.Nodes)
		}
	}
	return text.String(), nil
}
