package engine

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

type group struct {
	// queue is where the group is charged: nil if it is unknown, or its queue is missing or invalid.
	queue   *queue
	known   bool // it has a fact, and not only pods that name it
	touched bool
	root    part

	counts           [states]int
	asked, allocated model.Amounts // by waiting pods, and by those whose state is allocated
	evicted          model.Amounts // by leaving pods whose eviction may yet be refused
	occupied         model.Amounts // by bound and leaving pods
	size             int           // all its pods
	fixed            int           // its bound pods that are not movable
	charged          charge        // what it adds to queue and to each queue above

	model.Group               // whose History the engine keeps current
	problem     string        // the fact's, or what is wrong with the subgroups
	fault       *model.Reason // why a group that is valid in itself may not start
	homes       []model.Home  // its own, and then its fallbacks
	home        model.Home    // where it is charged
	shownHome   model.Home    // as last reported
	visiting    model.Home    // the one being tried
	leaves      map[string]*part
	strays      *part // pods that belong to no leaf, and never start; nil until there is one

	terms
	plan *plan // in effect, if its History has one

	step step
	line *line
	turn groupTurn // its place in line

	firstBound     time.Time // protections count from it, if it is later than the recorded start
	backoff        backoff
	sparedUntil    time.Time // after an eviction was refused
	holdsTaken     bool      // its holds are victims in the current trial
	outbid         bool      // it has lost holds to a reclaim or a budget
	evicting       bool      // it has claimed evictions in the current pass
	holdsUnsettled bool      // it has changed since its holds were last checked
	wake           time.Time // of its alarm
	gist           string    // of the verdict last reported
}

// SetGroup adds or changes a group.
func (e *Engine) SetGroup(fact model.Group) {
	g := e.groupNamed(fact.ID)
	recorded := fact.History
	if g.known {
		// The record is mostly the engine's own, coming back: no reason to try anything again.
		g.History.Started = latest(g.History.Started, recorded.Started)
		g.History.Evicted = latest(g.History.Evicted, recorded.Evicted)
		if fact.Waited && !g.Waited && g.unplaced() == 0 {
			e.unreported[g] = struct{}{}
		}
		// A group that was known before it was stored keeps its first age.
		fact.History, fact.Created, g.Waited = g.History, g.Created, fact.Waited
		if same := fact; reflect.DeepEqual(&g.Group, &same) { // the copy keeps a new group's fact off the heap
			return
		}
	} else {
		fact.History.Moves = nil
		e.restoreMoves(g, recorded.Moves)
	}
	e.redefineGroup(g, fact, true)
	if g.plan == nil && !g.History.Plan.Due.IsZero() {
		e.adoptPlan(g)
	}
}

// RemoveGroup forgets a group. Its pods keep their room, and are charged to no queue.
func (e *Engine) RemoveGroup(id model.GroupID) {
	if g := e.groups[id]; g != nil && g.known {
		e.dropPlan(g)
		e.redefineGroup(g, model.Group{ID: id}, false)
	}
}

func (e *Engine) groupNamed(id model.GroupID) *group {
	g := e.groups[id]
	if g == nil {
		g = &group{Group: model.Group{ID: id}}
		e.groups[id] = g
	}
	return g
}

// redefineGroup takes the pods out, changes the group and puts them back.
func (e *Engine) redefineGroup(g *group, fact model.Group, known bool) {
	pods := slices.Collect(g.pods())
	for _, p := range pods {
		e.tally(p, -1)
	}
	if slices.ContainsFunc(pods, func(p *pod) bool { return p.node != nil }) {
		e.roomFreed = true // its pods may have become victims
	}
	for _, p := range e.plans {
		p.stale = p.stale || len(pods) > 0
	}
	g.Group, g.known, g.size = fact, known, 0
	e.buildParts(g)
	if g.listHomes(); len(g.homes) > 1 {
		e.roaming[g] = struct{}{}
	} else if len(e.roaming) > 0 {
		delete(e.roaming, g)
	}
	for _, p := range pods {
		g.admit(p)
		e.tally(p, +1)
		if s := p.stateAfter(p.state); s != p.state && (s == waiting || s == refused) {
			at := p.node
			e.setState(p, s, nil)
			if at != nil {
				e.forgetIfUnused(at)
			}
		}
	}
	e.touch(g)
}

// touch notes that the group must be refreshed before it is next used.
func (e *Engine) touch(g *group) {
	if !g.touched {
		g.touched, e.touched = true, append(e.touched, g)
	}
}

// refreshGroups brings everything that follows from each touched group up to date.
func (e *Engine) refreshGroups() {
	if len(e.moves) > 0 {
		slices.SortFunc(e.touched, compareGroups) // the first to come inherits a move
	}
	for done := 0; done < len(e.touched); { // a refresh may touch more groups
		e.refresh(e.touched[done])
		done++
	}
	clear(e.touched)
	e.touched = e.touched[:0]
}

func (e *Engine) refresh(g *group) {
	e.leaveLine(g)
	e.inheritMoves(g)
	g.touched = false
	home := g.queue
	if e.recharge(g); len(g.homes) > 1 && g.home != g.shownHome {
		g.shownHome, e.out.Changed = g.home, append(e.out.Changed, g.ID)
	}
	if g.counts[held] > 0 {
		e.holding[g], g.holdsUnsettled = struct{}{}, true
	} else if len(e.holding) > 0 {
		delete(e.holding, g)
	}
	if g.placed() == 0 {
		g.firstBound = time.Time{}
	}
	if g.unplaced() == 0 && g.counts[binding] == 0 && g.counts[bound] > 0 {
		g.backoff = backoff{}
	}

	wake := model.Sooner(e.watchGang(g), e.watchTerms(g))
	switch {
	case g.counts[waiting] == 0 || !g.schedulable():
		g.step = step{}
	case e.now.Before(g.backoff.until):
		g.step, wake = step{}, model.Sooner(wake, g.backoff.until)
	default:
		if g.step = g.nextStep(waitingPods); len(g.step.pods) > 0 {
			e.joinLine(g)
		}
		if e.now.Before(g.delayEnds()) {
			wake = model.Sooner(wake, g.delayEnds())
		}
	}
	e.clock.setAlarm(g, wake)
	if home != nil && home.senior == g && (g.line == nil || g.queue != home || g.running || g.counts[held] > 0) {
		e.resign(home)
	}

	switch {
	case g.size == 0 && !g.known:
		delete(e.groups, g.ID)
		delete(e.unreported, g)
	case g.unplaced() > 0 || g.gist != "" || g.Waited:
		e.unreported[g] = struct{}{}
	default:
		delete(e.unreported, g)
	}
}

func (g *group) schedulable() bool {
	return g.queue != nil && len(g.queue.children) == 0 && g.problem == "" && g.fault == nil && !g.expired &&
		(!g.Parked && !g.overlong || g.placed() > 0)
}

// placed counts the pods that are bound, or about to be, and are staying.
func (g *group) placed() int { return g.counts[binding] + g.counts[bound] }

// unplaced counts the pods that have yet to be given a node.
func (g *group) unplaced() int {
	return g.counts[gated] + g.counts[refused] + g.counts[waiting] + g.counts[held]
}

func (g *group) started() time.Time { return latest(g.History.Started, g.firstBound) }

// delayEnds returns when the group may first evict others; zero if it has no delay.
func (g *group) delayEnds() time.Time {
	if g.PreemptionDelay <= 0 {
		return time.Time{}
	}
	return latest(g.Created, g.History.Evicted).Add(g.PreemptionDelay)
}

func (g *group) pods() iter.Seq[*pod] {
	return func(yield func(*pod) bool) {
		_ = g.root.eachPod(yield) && g.strays != nil && g.strays.eachPod(yield)
	}
}

func (g *group) podsInOrder() []*pod { return slices.SortedFunc(g.pods(), (*pod).Compare) }

func (e *Engine) groupsInOrder() []*group {
	return slices.SortedFunc(maps.Values(e.groups), compareGroups)
}

func (g *group) admit(p *pod) {
	p.part = g.leafFor(p.Subgroup)
	p.partSlot, p.part.pods = len(p.part.pods), append(p.part.pods, p)
	g.size++
}

func (g *group) dismiss(p *pod) {
	p.part.pods = removeAt(p.part.pods, p.partSlot, func(moved *pod) *int { return &moved.partSlot })
	p.part = nil
	g.size--
}

// tally adds the pod to the counts of its group and leaf, or with a negative sign takes it out.
func (g *group) tally(p *pod, sign int) {
	leaf, amounts := p.part, p.charge.Times(sign)
	g.counts[p.state] += sign
	leaf.counts[p.state] += int32(sign)
	if p.state.allocated() {
		g.allocated = g.allocated.Plus(amounts)
	}
	if p.state == bound || p.state == leaving {
		g.occupied = g.occupied.Plus(amounts)
	}
	switch p.state {
	case waiting:
		g.asked = g.asked.Plus(amounts)
		if sign > 0 {
			leaf.waiting.Add(p)
		} else {
			leaf.waiting.Remove(p)
		}
	case bound:
		leaf.running = leaf.running.Plus(amounts)
		if !p.movable() {
			g.fixed += sign
		}
	case leaving:
		if p.Deadline.IsZero() {
			g.evicted = g.evicted.Plus(amounts)
		}
	}
}

// History returns what must be recorded about a group for a later engine.
func (e *Engine) History(id model.GroupID) model.History {
	g := e.groups[id]
	if g == nil {
		return model.History{}
	}
	h := g.History
	for _, m := range e.moves {
		if m.group == id {
			h.Moves = append(h.Moves, m.Move)
		}
	}
	return h
}

// Core returns the pods that are protected as a semi-preemptible group's minimum, in the order in which they start.
func (e *Engine) Core(id model.GroupID) (core []model.PodID) {
	if g := e.groups[id]; g != nil && g.Preemptibility == model.SemiPreemptible {
		for _, p := range slices.SortedFunc(g.pods(), (*pod).Compare) {
			if p.core {
				core = append(core, p.ID)
			}
		}
	}
	return core
}
