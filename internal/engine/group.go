package engine

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// group is the largest item in the scheduler's heap. At 2,296 bytes it just fits one of the allocator's sizes, and the next is 2,688.
type group struct {
	model.Group // whose History the engine keeps current

	known   bool // it has a fact, and not only pods that name it
	touched bool // it is in dirty.groups
	unread  bool // it is among the meters' unread
	// recordIsAhead says that the History's vacancies are newer than its stand-ins.
	recordIsAhead bool
	problem       string        // the fact's, or what is wrong with the subgroups
	fault         *model.Reason // why a group that is valid in itself may not start

	// Its pods.
	root      part
	leafParts map[string]*part
	strays    *part // pods that belong to no leaf, and never start; nil until there is one
	counts    [states]int
	size      int // all its pods
	fixed     int // its bound pods that are not movable

	// Its members that have no pod yet.
	standIns        []*pod // which are among its pods
	vacant          int    // how many of them are held
	labelTopologies []*labelTopology

	asked, allocated model.Amounts // by waiting pods, and by those whose state is allocated
	leaving          model.Amounts // by leaving pods
	evicted          model.Amounts // by those of them whose eviction may yet be refused
	occupied         model.Amounts // by bound and leaving pods

	// Where it is charged.
	homes     []model.Home // its own, and then its fallbacks
	home      model.Home
	shownHome model.Home // as last reported
	queue     *queue     // at its home; a ghost or nil if its queue is missing or invalid, and nil if the group is unknown
	filing    filing
	charge    charge // what it adds to that queue and to each above

	terms
	breach *model.Reason // why its queue's policies or budgets refuse it as it is written
	tenure
	bookedRun       *model.Terms // that its run began with, if this engine began it in a reservation. Began says so only later
	coreExposed     bool         // see core.go
	awaitsFirstBind bool         // of a run that has just begun
	wake            time.Time    // of its alarm

	// While it waits.
	step step
	line *line
	turn groupTurn // its place in line
	plan *plan     // in effect, if its History has one
	gist string    // of the verdict last reported

	// During a pass.
	visiting   model.Home // the one being tried
	holdsTaken bool       // its holds are victims in the current trial
	evicting   bool       // it has claimed evictions
}

// SetGroup adds or changes a group. Its History is taken over only when the group is new to the engine.
func (e *Engine) SetGroup(fact model.Group) {
	g := e.groupNamed(fact.ID)
	if !g.known {
		e.addGroup(g, fact)
		return
	}
	e.hearRecord(g, &fact.History)
	if hasStaleVerdict := fact.Waited && !g.Waited && g.unplaced() == 0; hasStaleVerdict {
		e.unreported.set(g, true)
	}
	g.Waited = fact.Waited
	fact.History = g.History
	fact.Created = g.Created // a group that was known before it was stored keeps its first age
	// Every start comes back with the terms of its run, which mostly change nothing.
	same := fact // the copy keeps the fact off the heap
	same.Began = g.Began
	switch {
	case !reflect.DeepEqual(&g.Group, &same) || !slices.Equal(homesOf(&same, fact.Began), g.homes):
		e.redefineGroup(g, fact, true)
	case !reflect.DeepEqual(g.Began, fact.Began):
		g.Began = fact.Began
		e.touch(g)
	}
}

func (e *Engine) addGroup(g *group, fact model.Group) {
	for _, m := range fact.History.Moves {
		e.addMove(&move{Move: m, group: g.ID})
	}
	fact.History.Moves = nil
	fact.History.Vacancies = slices.Clip(fact.History.Vacancies) // so that no append writes to the caller's
	e.redefineGroup(g, fact, true)
	if !g.History.Plan.Due.IsZero() {
		e.adoptPlan(g)
	}
}

// RemoveGroup forgets a group. Its pods keep their room, and are charged to no queue.
func (e *Engine) RemoveGroup(id model.GroupID) {
	if g := e.groups[id]; g != nil && g.known {
		e.dropPlan(g)
		e.dropMoves(func(m *move) bool { return m.group == id })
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
		e.countInSamples(p, -1)
	}
	if slices.ContainsFunc(pods, func(p *pod) bool { return p.node != nil }) {
		e.retryAll() // its pods may have become victims
	}
	g.Group, g.known, g.size, g.recordIsAhead = fact, known, 0, true
	e.buildParts(g)
	g.listHomes()
	e.roaming.set(g, len(g.homes) > 1)
	for _, p := range pods {
		g.admit(p)
		e.tally(p, +1)
		e.countInSamples(p, +1)
		if s := p.stateAfter(p.state); s != p.state && (s == waiting || s == refused) {
			e.unseat(p, s)
		}
	}
	e.touch(g)
}

// touch notes that the group must be refreshed before it is next used.
func (e *Engine) touch(g *group) {
	if !g.touched {
		g.touched = true
		e.dirty.groups = append(e.dirty.groups, g)
	}
}

// refreshGroups brings everything that follows from each touched group up to date.
func (e *Engine) refreshGroups() {
	if len(e.moves) > 0 {
		slices.SortFunc(e.dirty.groups, compareGroups) // the first to come inherits a move
	}
	for done := 0; done < len(e.dirty.groups); { // a refresh may touch more groups
		e.refresh(e.dirty.groups[done])
		done++
	}
	clear(e.dirty.groups)
	e.dirty.groups = e.dirty.groups[:0]
}

func (e *Engine) refresh(g *group) {
	e.leaveLine(g)
	e.countFinished(g)
	wake := e.reviewVacancies(g)
	e.inheritMoves(g)
	g.touched = false

	before := g.queue
	e.recharge(g)
	if len(g.homes) > 1 && g.home != g.shownHome {
		g.shownHome = g.home
		e.historyChanged(g)
	}
	e.holding.set(g, g.counts[held] > 0)
	e.homeless.set(g, g.known && (g.queue == nil || g.queue.ghost))
	e.followHeldDevices(g)
	e.limitMoves(g)
	e.forgiveFailedBinds(g)
	e.noteMinimums(g)
	e.tellReservationsOf(g)

	wake = model.Sooner(wake, model.Sooner(e.watchGang(g), e.watchTenure(g)))
	for _, t := range [...]time.Time{g.History.Respite, g.History.Backoff.Until} {
		if t.After(e.now) {
			wake = model.Sooner(wake, t)
		}
	}
	e.queueUp(g)
	if g.line != nil && g.delayEnds().After(e.now) {
		wake = model.Sooner(wake, g.delayEnds())
	}
	e.clock.setAlarm(g, wake)

	if before != nil && before.senior == g {
		e.reviewOffice(before)
	}
	isGone := g.size == 0 && !g.known
	e.unreported.set(g, !isGone && (g.unplaced() > 0 || g.gist != "" || g.Waited))
	if isGone {
		delete(e.groups, g.ID)
	}
}

// queueUp works out the group's next step and, if it has one, puts it in line.
func (e *Engine) queueUp(g *group) {
	g.step = step{}
	if g.counts[waiting] == 0 || !g.schedulable() || e.now.Before(g.History.Backoff.Until) {
		return
	}
	g.step = g.waitingStep()
	if len(g.step.pods) > 0 {
		e.joinLine(g)
	}
}

// valid reports whether the group has a fact from which its parts could be built.
func (g *group) valid() bool { return g.known && g.problem == "" }

func (g *group) schedulable() bool {
	inLeaf := g.queue != nil && len(g.queue.children) == 0 && !g.forsaken()
	sound := g.problem == "" && g.fault == nil && !g.classIsClosed()
	mayRun := g.placed() > 0 || (!g.Parked && g.breach == nil)
	return inLeaf && sound && mayRun && !g.expired
}

// placed counts the pods that are bound, or about to be, and are staying.
func (g *group) placed() int { return g.counts[binding] + g.counts[bound] }

// unplaced counts the real pods that have yet to be given a node.
func (g *group) unplaced() int {
	return g.counts[gated] + g.counts[refused] + g.counts[waiting] + g.counts[held] - len(g.standIns)
}

// delayEnds returns when the group may first evict others; zero if it has no delay.
func (g *group) delayEnds() time.Time {
	if g.PreemptionDelay <= 0 {
		return time.Time{}
	}
	return g.waitingSince().Add(g.PreemptionDelay)
}

func (g *group) pods() iter.Seq[*pod] { return func(yield func(*pod) bool) { g.eachPod(yield) } }

// eachPod calls yield with each pod, until that returns false. It reports whether it never did.
func (g *group) eachPod(yield func(*pod) bool) bool {
	return g.root.eachPod(yield) && (g.strays == nil || g.strays.eachPod(yield))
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
	if p.standIn {
		leaf.standIns += sign
	}
	if p.standIn && p.state == held {
		leaf.vacant, g.vacant = leaf.vacant+sign, g.vacant+sign
	}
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
		if sign > 0 {
			p.fixed = !p.movable()
		}
		if p.fixed {
			g.fixed += sign
		}
	case leaving:
		g.leaving = g.leaving.Plus(amounts)
		if p.Deadline.IsZero() {
			g.evicted = g.evicted.Plus(amounts)
		}
	}
}
