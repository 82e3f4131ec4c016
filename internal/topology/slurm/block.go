package slurm

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"allot.sh/allot/internal/topology"
)

const (
	maxSizes = 20
	maxSize  = 65536
)

// Blocks says how accelerator domains are cut into blocks. The zero value gives one block for each.
type Blocks struct {
	// Sizes are Slurm's BlockSizes.
	Sizes []int
	// A block is named Format, in which ${1} and so on are what Pattern finds in its hosts' names.
	Pattern *regexp.Regexp
	Format  string
}

// Check tells whether Slurm would take the sizes.
func (o Blocks) Check() error {
	if len(o.Sizes) > maxSizes {
		return fmt.Errorf("there can be at most %d block sizes", maxSizes)
	}
	for i, size := range o.Sizes {
		if size < 1 || size > maxSize {
			return fmt.Errorf("the block size %d is not between 1 and %d", size, maxSize)
		}
		if i == 0 {
			continue
		}
		if before := o.Sizes[i-1]; size <= before || size%before != 0 || bits.OnesCount(uint(size/before)) != 1 {
			return fmt.Errorf("the block size %d is not 2, 4, 8 or more such times the %d before it", size, before)
		}
	}
	return nil
}

type block struct {
	Name  string `yaml:"block"`
	Nodes string `yaml:"nodes,omitempty"`

	hosts []topology.Host // none in padding
}

// layout is in the order that matters to Slurm, which pairs neighbours up into larger blocks.
type layout struct {
	Sizes  []int   `yaml:"block_sizes"`
	Blocks []block `yaml:"blocks"`
}

// Conf returns a topology.conf for the plugin topology/block.
func (o Blocks) Conf(m *topology.Model, warn topology.Warn) (string, error) {
	l, err := o.layout(usable(m, warn), warn)
	if err != nil {
		return "", err
	}
	if l == nil {
		return "", errors.New("no host is in an accelerator domain or under a switch, so there are no blocks to write")
	}
	var text strings.Builder
	for _, b := range l.Blocks {
		if len(b.hosts) == 0 {
			fmt.Fprintf(&text, "BlockName=%s\n", b.Name)
		} else {
			fmt.Fprintf(&text, "%sBlockName=%s Nodes=%s\n", comment(b.Name+"="+b.hosts[0].Rack()), b.Name, b.Nodes)
		}
	}
	var sizes []string
	for _, size := range l.Sizes {
		sizes = append(sizes, strconv.Itoa(size))
	}
	return text.String() + "BlockSizes=" + strings.Join(sizes, ",") + "\n", nil
}

// layout returns nil if no host has a place.
func (o Blocks) layout(m *topology.Model, warn topology.Warn) (*layout, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	domains := orderedDomains(m, warn)
	if len(domains) == 0 {
		return nil, nil
	}
	l := &layout{Sizes: o.Sizes}
	switch {
	case len(o.Sizes) > 0:
		l.cut(domains)
	case m.HasSubDomains():
		l.Sizes = rackSizes(domains)
		l.cut(domains)
	default:
		l.Sizes = domainSizes(domains)
		for _, d := range domains {
			l.Blocks = append(l.Blocks, block{hosts: d[0]})
		}
	}
	if err := o.name(l.Blocks); err != nil {
		return nil, err
	}
	var short []string
	for _, b := range l.Blocks {
		if len(b.hosts) < l.Sizes[0] {
			short = append(short, fmt.Sprintf("%s has %d", b.Name, len(b.hosts)))
		}
	}
	warn.List(fmt.Sprintf("blocks below the base size of %d, which early versions of Slurm's block plugin refuse", l.Sizes[0]), short)
	return l, nil
}

// domain is the hosts of each of an accelerator domain's racks.
type domain [][]topology.Host

// orderedDomains puts domains that are close in the fabric next to each other.
func orderedDomains(m *topology.Model, warn topology.Warn) []domain {
	hosts := slices.Clone(m.Hosts)
	if !m.HasDomains() && m.HasFabric() {
		warn("no accelerator domains are known, so each leaf is taken for one")
		for i := range hosts {
			hosts[i].Domain = hosts[i].Leaf
		}
	}
	position := map[string]int{"": len(m.Switches)}
	topology.Walk(m.Roots(), func(b *topology.Branch, _ []*topology.Branch) { position[b.ID] = len(position) - 1 })

	racks := map[string]map[string][]topology.Host{}
	first := map[string]int{}
	var outside []string
	for _, h := range hosts {
		if h.Domain == "" {
			outside = append(outside, h.Name)
			continue
		}
		if racks[h.Domain] == nil {
			racks[h.Domain], first[h.Domain] = map[string][]topology.Host{}, position[h.Leaf]
		}
		racks[h.Domain][h.Rack()] = append(racks[h.Domain][h.Rack()], h)
		first[h.Domain] = min(first[h.Domain], position[h.Leaf])
	}
	warn.List("hosts in no accelerator domain, left out of the blocks", outside)

	names := slices.SortedFunc(maps.Keys(racks), topology.Compare)
	slices.SortStableFunc(names, func(a, b string) int { return first[a] - first[b] })
	domains := make([]domain, len(names))
	for i, name := range names {
		for _, rack := range slices.SortedFunc(maps.Keys(racks[name]), topology.Compare) {
			domains[i] = append(domains[i], racks[name][rack])
		}
	}
	return domains
}

// domainSizes doubles up from the smallest domain. One below half of the median
// does not count, so that a rack being filled does not shrink every block.
func domainSizes(domains []domain) []int {
	var counts []int
	for _, d := range domains {
		counts = append(counts, len(d[0]))
	}
	slices.Sort(counts)
	base := counts[slices.IndexFunc(counts, func(n int) bool { return 2*n >= counts[len(counts)/2] })]
	sizes := []int{min(base, maxSize)}
	for n := 2; n <= len(domains) && n*base <= maxSize; n *= 2 {
		sizes = append(sizes, n*base)
	}
	return sizes
}

// rackSizes are one that holds any rack, and one that holds any domain.
func rackSizes(domains []domain) []int {
	base, racks := 0, 0
	for _, d := range domains {
		racks = max(racks, len(d))
		for _, rack := range d {
			base = max(base, len(rack))
		}
	}
	return slices.Compact([]int{base, base * powerOfTwo(racks)})
}

// powerOfTwo returns the least one that is at least n.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

// cut makes base blocks. With several sizes it pads them, so that no domain lies across a larger block's edge.
func (l *layout) cut(domains []domain) {
	base := l.Sizes[0]
	pieces := make([][]block, len(domains))
	slot := 1
	for i, d := range domains {
		for _, rack := range d {
			for hosts := range slices.Chunk(rack, base) {
				pieces[i] = append(pieces[i], block{hosts: hosts})
			}
		}
		slot = max(slot, powerOfTwo(len(pieces[i])))
	}
	padTo := func(multiple int) {
		for len(l.Sizes) > 1 && len(l.Blocks)%multiple != 0 {
			l.Blocks = append(l.Blocks, block{})
		}
	}
	for _, blocks := range pieces {
		l.Blocks = append(l.Blocks, blocks...)
		padTo(slot)
	}
	padTo(l.Sizes[len(l.Sizes)-1] / base)
}

func (o Blocks) name(blocks []block) error {
	taken := map[string]bool{}
	for i := range blocks {
		b := &blocks[i]
		b.Name, b.Nodes = fmt.Sprintf("block%03d", i+1), Compress(hostNames(b.hosts))
		if o.Pattern != nil && len(b.hosts) > 0 {
			var err error
			if b.Name, err = o.nameOf(b.hosts); err != nil {
				return err
			}
		}
		if taken[b.Name] {
			return fmt.Errorf("two blocks would be named %s", b.Name)
		}
		taken[b.Name] = true
	}
	return nil
}

func (o Blocks) nameOf(hosts []topology.Host) (name string, err error) {
	for i, h := range hosts {
		match := o.Pattern.FindStringSubmatchIndex(h.Name)
		if match == nil {
			return "", fmt.Errorf("the block name pattern %s does not match %s", o.Pattern, h.Name)
		}
		own := string(o.Pattern.ExpandString(nil, o.Format, h.Name, match))
		if !isFit(own, maxSwitchName) {
			return "", fmt.Errorf("%s gives the block name %.80q, which Slurm cannot take", h.Name, own)
		}
		if i > 0 && own != name {
			return "", fmt.Errorf("%s and %s are in one block, but name it %s and %s", hosts[0].Name, h.Name, name, own)
		}
		name = own
	}
	return name, nil
}
