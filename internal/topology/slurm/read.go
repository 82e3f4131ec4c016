package slurm

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"allot.sh/allot/internal/topology"
)

// entry is a SwitchName or BlockName line.
type entry struct {
	name            string
	nodes, switches []string
	line            int
}

type conf struct {
	warn             topology.Warn
	switches, blocks []*entry
	defined          map[[2]string]*entry // by key and name
	names            int
}

// Read reads a topology.conf of switches, of blocks, or of both.
func Read(in topology.Input, warn topology.Warn) (*topology.Model, error) {
	c := &conf{warn: warn, defined: map[[2]string]*entry{}}
	var pending strings.Builder
	last := 0
	err := in.Lines(func(number int, line string) error {
		line, _, _ = strings.Cut(line, "#")
		line, continued := strings.CutSuffix(strings.TrimSpace(line), `\`)
		pending.WriteString(line)
		if last = number; continued || pending.Len() == 0 {
			return nil
		}
		defer pending.Reset()
		return c.read(number, pending.String())
	})
	switch {
	case err != nil:
		return nil, err
	case pending.Len() > 0:
		return nil, in.Errorf(last, "the file is cut short: it ends in a backslash")
	case len(c.defined) == 0:
		return nil, fmt.Errorf("%s: it has no SwitchName or BlockName line", in.Name)
	}
	if err := c.checkSwitches(in); err != nil {
		return nil, err
	}
	m, err := c.fabric()
	if err == nil {
		m, err = c.addBlocks(m)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	return m, nil
}

var setting = regexp.MustCompile(`^(\w+)\s*=\s*(?:"([^"]*)"|((?:[^\s,"]|,\s*)*))\s*`)

func (c *conf) read(number int, line string) error {
	values := map[string]string{}
	var first string
	for line != "" {
		found := setting.FindStringSubmatch(line)
		if found == nil {
			if word, _, _ := strings.Cut(line, " "); strings.EqualFold(word, "include") {
				return errors.New("an Include is not followed: join the files first")
			}
			return fmt.Errorf("%.40q is not of the form Key=value", line)
		}
		key := strings.ToLower(found[1])
		if _, twice := values[key]; twice {
			return fmt.Errorf("%s is given twice", found[1])
		}
		if first == "" {
			first = key
		}
		if !slices.Contains(keys[first], key) {
			return fmt.Errorf("%.40s is not expected here: a line is SwitchName= with Nodes= or Switches=, BlockName= with Nodes=, or BlockSizes=", found[1])
		}
		values[key], line = found[2]+strings.Join(strings.Fields(found[3]), ""), line[len(found[0]):]
	}
	if first == "blocksizes" {
		c.warn("BlockSizes=%.80s is not part of the model; --block-sizes sets it for the output", values[first])
		return nil
	}
	return c.define(number, first, values)
}

// keys lists what each kind of line may hold.
var keys = map[string][]string{
	"switchname": {"switchname", "nodes", "switches", "linkspeed"},
	"blockname":  {"blockname", "nodes"},
	"blocksizes": {"blocksizes"},
}

func (c *conf) define(number int, key string, values map[string]string) (err error) {
	e := &entry{name: values[key], line: number}
	if e.name == "" || e.name != topology.Printable(e.name) {
		return fmt.Errorf("%.80q cannot be a name", e.name)
	}
	if earlier := c.defined[[2]string{key, e.name}]; earlier != nil {
		return fmt.Errorf("%s is already defined on line %d", e.name, earlier.line)
	}
	if e.nodes, err = Expand(values["nodes"]); err != nil {
		return err
	}
	if e.switches, err = Expand(values["switches"]); err != nil {
		return err
	}
	if c.names += len(e.nodes) + len(e.switches); c.names > maxNames {
		return errTooMany
	}
	c.defined[[2]string{key, e.name}] = e
	switch {
	case key == "blockname":
		c.blocks = append(c.blocks, e)
	case len(e.nodes)+len(e.switches) == 0:
		return fmt.Errorf("switch %s has neither Nodes nor Switches", e.name)
	default:
		c.switches = append(c.switches, e)
	}
	return nil
}

// checkSwitches refuses children that are not defined, and cycles.
func (c *conf) checkSwitches(in topology.Input) error {
	const maxDepth = 1000
	done := map[*entry]bool{}
	var path []string
	var visit func(e *entry) error
	visit = func(e *entry) error {
		if path = append(path, e.name); len(path) > maxDepth {
			return in.Errorf(e.line, "more than the limit of %d tiers", topology.MaxTiers)
		}
		for _, name := range e.switches {
			child := c.defined[[2]string{"switchname", name}]
			if child == nil {
				return in.Errorf(e.line, "switch %s lists %.80q, which is not defined", e.name, name)
			}
			if done[child] {
				continue
			}
			if start := slices.Index(path, name); start >= 0 {
				return in.Errorf(e.line, "switches form a cycle: %s -> %s", strings.Join(path[start:], " -> "), name)
			}
			if err := visit(child); err != nil {
				return err
			}
		}
		path, done[e] = path[:len(path)-1], true
		return nil
	}
	for _, e := range c.switches {
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// fabric keeps a tree as it is written. Anything else is read as cables, and reduced to one.
func (c *conf) fabric() (*topology.Model, error) {
	parents, leaves := map[string]string{}, map[string]string{}
	isTree := true
	var hosts []topology.Host
	for _, e := range c.switches {
		for _, child := range e.switches {
			isTree = isTree && (parents[child] == "" || parents[child] == e.name)
			parents[child] = e.name
		}
		for _, node := range e.nodes {
			if leaves[node] == "" {
				leaves[node] = e.name
				hosts = append(hosts, topology.Host{Name: node, Leaf: e.name})
			}
			isTree = isTree && leaves[node] == e.name
		}
	}
	if !isTree {
		return c.wiring().Model(c.warn)
	}
	var switches []topology.Switch
	for _, e := range c.switches {
		switches = append(switches, topology.Switch{ID: e.name, Parent: parents[e.name]})
	}
	return topology.New(switches, hosts, c.warn)
}

func (c *conf) wiring() *topology.Wiring {
	c.warn("some switches or nodes have several parents; switches that serve the same ones are joined")
	w := new(topology.Wiring)
	for _, e := range c.switches {
		for _, child := range e.switches {
			w.Cable(e.name, child)
		}
		for _, node := range e.nodes {
			w.Plug(node, e.name)
		}
	}
	return w
}

func (c *conf) addBlocks(m *topology.Model) (*topology.Model, error) {
	domains := map[string]string{}
	for _, e := range c.blocks {
		for _, node := range e.nodes {
			if other := domains[node]; other != "" && other != e.name {
				return nil, fmt.Errorf("line %d: node %.80q is in the blocks %s and %s", e.line, node, other, e.name)
			}
			domains[node] = e.name
		}
	}
	return m.WithDomains(domains)
}
