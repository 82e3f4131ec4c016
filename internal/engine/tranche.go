package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/engine/sorted"
	"allot.sh/allot/internal/model"
)

// Each queue files the groups that it could lose now, so that a search need not look
// through the nodes for them. This is only an index: the law still rules on each piece.

// tranche is the groups of one queue that would cost the same to evict, but for their age.
type tranche struct {
	trancheKey
	members sorted.Set[member]
}

type trancheKey struct {
	priority int
	// The size of the group's only piece or, if it has several, what the least of them could be.
	pods  int
	gpus  int64
	whole bool

	least      int // hardship, whoever the claimant is
	contracted bool
	overtook   bool
}

func compareKeys(a, b *trancheKey) int {
	return cmp.Or(
		cmp.Compare(a.priority, b.priority), cmp.Compare(a.pods, b.pods), cmp.Compare(a.gpus, b.gpus), compareFlags(a.whole, b.whole),
		cmp.Compare(a.least, b.least), compareFlags(a.contracted, b.contracted), compareFlags(a.overtook, b.overtook),
	)
}

// member is a group, with what orders it as it was filed.
type member struct {
	group   *group
	created time.Time
	id      model.GroupID
}

// Compare puts the youngest first.
func (m member) Compare(other member) int {
	if order := other.created.Compare(m.created); order != 0 {
		return order
	}
	return cmp.Compare(other.id, m.id)
}

func (g *group) trancheKey() trancheKey {
	k := trancheKey{priority: g.priority, pods: 1, least: noRight, contracted: g.contract > 0, overtook: !g.History.Overtook.IsZero()}
	switch {
	case g.background:
		k.least = background
	case g.forsaken():
		k.least = forsaken
	}
	isOnePiece := len(g.root.children) == 0 && g.strays == nil && staying(&g.root) <= g.root.min
	switch {
	case g.counts[held] > 0:
		k.pods = 0
	case isOnePiece:
		k.pods, k.gpus, k.whole = g.counts[bound], g.root.running[model.GPU], true
	}
	return k
}

// filing is where a group's queue has it.
type filing struct {
	tranche  *tranche  // nil if it could not be evicted
	created  time.Time // by which that has it
	starting int       // its place on the roster of those being bound
}

// refile moves the group from where its former queue had it.
func (g *group) refile(from *queue) {
	to, f := g.queue, &g.filing
	place := func(g *group) *int { return &g.filing.starting }
	if from != nil && from != to {
		from.starting.set(g, false, place)
	}
	if to != nil {
		to.starting.set(g, g.counts[binding] > 0, place)
	}

	key, belongs := g.trancheKey(), to != nil && g.charge.evictable
	if f.tranche != nil {
		if stays := belongs && from == to && f.tranche.trancheKey == key && f.created.Equal(g.Created); stays {
			return
		}
		from.unfile(member{g, f.created, g.ID}, f.tranche)
		f.tranche = nil
	}
	if belongs {
		f.tranche, f.created = to.file(member{g, g.Created, g.ID}, &key), g.Created
	}
}

func (q *queue) findTranche(k *trancheKey) (int, bool) {
	return slices.BinarySearchFunc(q.tranches, k, func(t *tranche, k *trancheKey) int { return compareKeys(&t.trancheKey, k) })
}

func (q *queue) file(m member, k *trancheKey) *tranche {
	i, found := q.findTranche(k)
	if !found {
		q.tranches = slices.Insert(q.tranches, i, &tranche{trancheKey: *k})
		q.sumUpTranches()
	}
	q.tranches[i].members.Add(m)
	return q.tranches[i]
}

func (q *queue) unfile(m member, from *tranche) {
	from.members.Remove(m)
	if from.members.Len() == 0 {
		q.tranches = without(q.tranches, from)
		q.sumUpTranches()
	}
}

func (q *queue) sumUpTranches() {
	q.priorities, q.floor = q.priorities[:0], trancheKey{priority: math.MaxInt, pods: 1, least: noRight}
	for _, t := range q.tranches {
		q.priorities = append(q.priorities, t.priority)
		q.floor = trancheKey{priority: min(q.floor.priority, t.priority), pods: min(q.floor.pods, t.pods), least: min(q.floor.least, t.least)}
	}
	q.priorities = slices.Compact(q.priorities)
}
