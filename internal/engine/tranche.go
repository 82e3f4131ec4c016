package engine

import (
	"cmp"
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

// refile moves the group from where its former queue and charge had it.
func (g *group) refile(from *queue, was *charge) {
	to, is := g.queue, &g.charge
	place := func(g *group) *int { return &g.startingPlace }
	if from != nil && (from != to || !is.starting) {
		from.starting.set(g, false, place)
	}
	if to != nil {
		to.starting.set(g, is.starting, place)
	}

	if from == to && was.evictable == is.evictable && was.tranche == is.tranche && was.created.Equal(is.created) {
		return
	}
	if from != nil && was.evictable {
		from.unfile(member{g, was.created, g.ID}, &was.tranche)
	}
	if to != nil && is.evictable {
		to.file(member{g, is.created, g.ID}, &is.tranche)
	}
}

func (q *queue) findTranche(k *trancheKey) (int, bool) {
	return slices.BinarySearchFunc(q.tranches, k, func(t *tranche, k *trancheKey) int { return compareKeys(&t.trancheKey, k) })
}

func (q *queue) file(m member, k *trancheKey) {
	i, found := q.findTranche(k)
	if !found {
		q.tranches = slices.Insert(q.tranches, i, &tranche{trancheKey: *k})
		q.listPriorities()
	}
	q.tranches[i].members.Add(m)
}

func (q *queue) unfile(m member, k *trancheKey) {
	i, _ := q.findTranche(k)
	q.tranches[i].members.Remove(m)
	if q.tranches[i].members.Len() == 0 {
		q.tranches = slices.Delete(q.tranches, i, i+1)
		q.listPriorities()
	}
}

func (q *queue) listPriorities() {
	q.priorities = q.priorities[:0]
	for _, t := range q.tranches {
		q.priorities = append(q.priorities, t.priority)
	}
	q.priorities = slices.Compact(q.priorities)
}
