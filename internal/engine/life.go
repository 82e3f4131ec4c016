package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// The pods that exist say too little about a gang. Its minimum moves, the pods of
// members that have finished are deleted, and some members have no pod yet (vacancy.go).
// This file keeps what each part must remember of the first two.

// life is what the History has on one part.
type life struct {
	// met is the minimum that the part last met in this run, if it hasMet one.
	met    int
	hasMet bool
	// Of a leaf's members that have finished, so many still had a pod when they were last counted, and so many had none.
	listed, gone int
}

// recallLife gives new parts what the History has on them.
func (g *group) recallLife() {
	h := &g.History
	if len(h.Met)+len(h.Finished) == 0 {
		return
	}
	parts := g.partsByName()
	for _, m := range h.Met {
		if x := parts[m.Subgroup]; x != nil {
			x.met, x.hasMet = m.Min, true
		}
	}
	for _, f := range h.Finished {
		if x := parts[f.Subgroup]; x != nil && len(x.children) == 0 {
			x.listed, x.gone = f.Listed, f.Gone
		}
	}
}

// finished is the census of members that have succeeded, whether or not their pods are still there.
func finished(x *part) int { return x.count(done) + x.gone }

// living is the census of members that have a pod which runs, or is yet to.
func living(x *part) int { return x.count(gated, refused, waiting, held, binding, bound) - x.standIns }

// countFinished lets a finished member keep its place in the minimum once its pod has gone, until another pod takes that place.
func (e *Engine) countFinished(g *group) {
	if !g.valid() || g.counts[done]+len(g.History.Finished) == 0 {
		return
	}
	isGang := len(g.root.children) > 0 || g.root.min > 1
	var record []model.Finished
	g.root.eachLeaf(func(x *part) {
		places := 0
		if isGang {
			places = x.min
		}
		listed := min(x.count(done), places)
		gone := x.gone + max(0, x.listed-listed)
		x.listed, x.gone = listed, max(0, min(gone, places-listed-living(x)))
		if x.listed+x.gone > 0 {
			record = append(record, model.Finished{Subgroup: x.name, Listed: x.listed, Gone: x.gone})
		}
	})
	if isOver := g.size == len(g.standIns) && g.root.satisfied(finished); isOver {
		record = nil // whatever pods come next are a new gang
		g.root.eachLeaf(func(x *part) { x.gone = 0 })
	}
	if !slices.Equal(record, g.History.Finished) {
		g.History.Finished = record
		e.historyChanged(g)
	}
}

// runningMinimum is what the part must keep. A minimum that is raised counts once it has been met, and followers once they are made.
func (x *part) runningMinimum() int {
	switch {
	case x.hasMet:
		return min(x.min, x.met)
	case x.followers != nil:
		return min(x.min, x.ownLeaders())
	}
	return x.min
}

// intact reports whether the part has its running minimum. A leaf with a member that has succeeded is finishing, and needs no more.
func (x *part) intact(have census) bool {
	if len(x.children) == 0 {
		return finished(x) > 0 || have(x) >= x.runningMinimum()
	}
	lacking := x.runningMinimum()
	for _, child := range x.children {
		if lacking > 0 && child.intact(have) {
			lacking--
		}
	}
	return lacking == 0
}

// noteMinimums records each minimum that a running group meets.
func (e *Engine) noteMinimums(g *group) {
	if !g.valid() || g.placed() == 0 {
		return
	}
	// A run's first minimums are stored in the same write as its start. A later one is not met by a bind that may yet fail.
	// Followers are due as soon as they have all been made.
	isFirst := len(g.History.Met) == 0
	have := func(x *part) int {
		switch {
		case x.followers != nil && !x.hasMet && !g.awaitsLeader(x):
			return living(x) + finished(x)
		case isFirst:
			return staying(x)
		}
		return x.count(bound) + finished(x)
	}
	changed := false
	g.root.eachPart(func(x *part) {
		isNew := !x.hasMet || x.met != x.min
		switch {
		case g.awaitsLeader(x): // its followers will have to be made again
			x.hasMet, changed = false, changed || x.hasMet
		case isNew && x.satisfied(have):
			x.met, x.hasMet, changed = x.min, true, true
		}
	})
	if !changed {
		return
	}
	g.History.Met = nil
	g.root.eachPart(func(x *part) {
		if x.hasMet {
			g.History.Met = append(g.History.Met, model.Minimum{Subgroup: x.name, Min: x.met})
		}
	})
	e.historyChanged(g)
}

func (g *group) forgetMinimums() {
	g.History.Met = nil
	g.root.eachPart(func(x *part) { x.met, x.hasMet = 0, false })
}
