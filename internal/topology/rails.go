package topology

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
)

// maxRails is more leaves than any one machine is cabled to.
const maxRails = 64

// joinRails makes the leaves of the forest, and puts each host under one.
func (f *forest) joinRails() []Host {
	machines := slices.SortedFunc(maps.Values(f.wiring.hosts), func(a, b *machine) int { return Compare(a.name, b.name) })
	f.countHosts(machines)
	joinSharers(machines)
	adoptStrays(machines)

	members := map[*device][]*device{}
	leaves := f.wiring.sorted(func(d *device) bool { return d.adapters > 0 })
	for _, d := range leaves {
		members[d.group()] = append(members[d.group()], d)
	}
	rails, groups := 0, 0
	for _, d := range leaves {
		if group := members[d]; group != nil {
			d.top = f.add(group)
			if len(group) > 1 {
				rails, groups = rails+len(group), groups+1
			}
		}
	}
	if groups > 0 {
		f.warn("rail-optimised hosts: %d leaf switches that share hosts are joined into %s", rails, english.Plural(groups, "rail group", "rail groups"))
	}
	return f.placeHosts(machines)
}

func (f *forest) countHosts(machines []*machine) {
	var common []string
	for _, m := range machines {
		slices.SortFunc(m.leaves, byID)
		if m.leaves = slices.Compact(m.leaves); len(m.leaves) > maxRails {
			common, m.leaves = append(common, m.name), nil
		}
		for _, d := range m.leaves {
			d.hosts++
		}
	}
	f.warn.List(fmt.Sprintf("host names on more than %d leaves, taken for defaults that many machines share", maxRails), common)
}

// joinSharers joins two leaves if each has at least half of its hosts on the other.
// Sharing just any host would let one miscabled adapter, or a management host, fuse two racks.
func joinSharers(machines []*machine) {
	shared := map[[2]*device]int{}
	for _, m := range machines {
		for i, a := range m.leaves {
			for _, b := range m.leaves[:i] {
				shared[[2]*device{a, b}]++
			}
		}
	}
	for pair, count := range shared {
		if 2*count >= max(pair[0].hosts, pair[1].hosts) {
			join(pair[0], pair[1])
		}
	}
}

// adoptStrays joins a leaf whose hosts are all at home elsewhere, such as a rail
// with most of its cables out, to the group where most of them are.
func adoptStrays(machines []*machine) {
	homes := map[*device]bool{}
	votes := map[*device]map[*device]int{}
	for _, m := range machines {
		home, _ := m.home()
		homes[home] = true
		for _, d := range m.leaves {
			if group := d.group(); group != home {
				if votes[group] == nil {
					votes[group] = map[*device]int{}
				}
				votes[group][home]++
			}
		}
	}
	for stray, counts := range votes {
		if !homes[stray] {
			join(stray, slices.MinFunc(slices.Collect(maps.Keys(counts)), func(a, b *device) int {
				return cmp.Or(cmp.Compare(counts[b], counts[a]), byID(a, b))
			}))
		}
	}
}

// home returns the group that has the most of a host's leaves, and how many it has.
// A tie goes to the fuller leaf.
func (m *machine) home() (home *device, rails int) {
	hosts := 0
	for _, d := range m.leaves {
		group, count := d.group(), 0
		for _, other := range m.leaves {
			if other.group() == group {
				count++
			}
		}
		if count > rails || count == rails && d.hosts > hosts {
			home, rails, hosts = group, count, d.hosts
		}
	}
	return home, rails
}

func (f *forest) placeHosts(machines []*machine) []Host {
	hosts := make([]Host, len(machines))
	rails := make([]int, len(machines))
	byLeaf := map[string][]int{}
	var straddling, short []string
	for i, m := range machines {
		hosts[i].Name = m.name
		var home *device
		if home, rails[i] = m.home(); home == nil {
			continue
		}
		hosts[i].Leaf = f.switches[home.top].ID
		byLeaf[hosts[i].Leaf] = append(byLeaf[hosts[i].Leaf], rails[i])
		if rails[i] < len(m.leaves) {
			straddling = append(straddling, m.name)
		}
	}
	expected := map[string]int{}
	for leaf, counts := range byLeaf {
		expected[leaf] = usual(counts)
	}
	for i, h := range hosts {
		if rails[i] < expected[h.Leaf] {
			short = append(short, fmt.Sprintf("%s has %d of %d", h.Name, rails[i], expected[h.Leaf]))
		}
	}
	f.warn.List("hosts cabled to unrelated leaves, placed where most of their adapters are", straddling)
	f.warn.List("hosts on fewer rails than their neighbours, as with a dead cable or an unnamed adapter", short)
	return hosts
}

// usual returns the commonest of some numbers; of several, the largest.
func usual(numbers []int) (commonest int) {
	counts := map[int]int{}
	for _, n := range numbers {
		counts[n]++
		if cmp.Or(cmp.Compare(counts[n], counts[commonest]), cmp.Compare(n, commonest)) > 0 {
			commonest = n
		}
	}
	return commonest
}
