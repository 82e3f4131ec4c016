package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/engine/sorted"
)

// line is the waiting groups of one queue whose steps are alike in every way
// that matters. If its head cannot start then none can, so a thousand equal jobs
// cost one try, and a job that joins a blocked line costs none.
//
// A line is open, and so in its queue's open set, or blocked until a change could help it.
type line struct {
	queue   *queue
	members sorted.Set[*group]
	blocked bool
	key     string

	// What its members have in common, kept here since blocked lines are looked over often.
	step        step // without pods
	priority    int
	options     bool // other steps or homes could stand in for this one
	contract    time.Duration
	free, first bool
	user        *user     // under UserFairness
	debugger    *debugger // if its members may use the debug lane
	turn        lineTurn

	searched bool // victims have been looked for before
	// owed says that the last search was put off, or met pods that were not bound yet.
	owed      bool
	outranks  int // how many priorities were below its own when it was blocked
	obstacles obstacles

	diagnosis diagnosis
}

func (l *line) head() *group { return l.members.First() }

func (e *Engine) joinLine(g *group) {
	k := e.key[:0].count(g.queue.serial).count(g.Priority).flag(g.step.protected).flag(g.NeverPreempts)
	var u *user
	if e.settings.UserFairness {
		u = g.charged.user
	}
	debug := !g.running && g.History.Started.IsZero() && g.isDebugJob()
	if k = k.number(int64(g.contract)).flag(g.free).number(int64(g.RunLimit - g.History.Ran)).flag(debug).flag(g.goesFirst()); u != nil || debug {
		k = k.text(g.User)
	}
	// What else the group has, or could do instead, is its own affair.
	alone := g.placed()+g.counts[held] > 0 || g.root.hasOptions() || e.now.Before(g.delayEnds()) ||
		g.root.located && len(g.Subgroups) > 0 || slices.ContainsFunc(g.step.pods, func(p *pod) bool { return p.shape.stocked })
	if k = k.flag(alone); alone {
		k = k.text(string(g.ID))
	} else {
		k = k.text(g.Locality.Topology).text(g.Locality.Required).text(g.Locality.Preferred).count(len(g.homes))
		for _, home := range g.homes {
			k = k.text(home.Queue).text(home.Pool)
		}
		for run := range alike(g.step.pods) {
			k = k.count(len(run)).count(run[0].shape.serial).count(len(run[0].matches))
			for _, t := range run[0].matches {
				k = k.count(t.serial)
			}
		}
	}
	e.key = k
	l := e.lines[string(k)]
	if l == nil {
		l = &line{queue: g.queue, key: string(k), step: g.step, priority: g.Priority, options: g.root.hasOptions() || g.roams()}
		l.step.pods, l.contract, l.free, l.first = nil, g.contract, g.free, g.goesFirst()
		if l.user = u; u != nil {
			u.lines = append(u.lines, l)
		}
		if debug {
			l.debugger = e.debuggerOf(g)
			l.debugger.lines = append(l.debugger.lines, l)
		}
		l.turn, e.lines[l.key] = l.currentTurn(), l
	}
	g.line, g.turn = l, g.currentTurn()
	l.withdraw()
	l.members.Add(g)
	l.enter()
}

func (e *Engine) leaveLine(g *group) {
	l := g.line
	if l == nil {
		return
	}
	l.withdraw()
	l.members.Remove(g)
	l.enter()
	if g.line = nil; l.members.Len() > 0 {
		return
	}
	if delete(e.lines, l.key); l.user != nil {
		l.user.lines = without(l.user.lines, l)
	}
	if d := l.debugger; d != nil {
		d.lines = without(d.lines, l)
		e.dropIfIdle(d)
	}
}

// withdraw and enter bracket any change to a line's head or to whether it is blocked.
func (l *line) withdraw() {
	if l.members.Len() > 0 {
		l.set().Remove(l)
	}
}

func (l *line) enter() {
	if l.members.Len() > 0 {
		l.set().Add(l)
	}
}

// set returns the set that the line belongs in, which is about to change.
func (l *line) set() *sorted.Set[*line] {
	if l.blocked {
		l.queue.backlog.current = false
		return &l.queue.stalled
	}
	l.queue.reorder()
	return &l.queue.open
}

func (l *line) setBlocked(blocked bool) {
	l.withdraw()
	l.blocked = blocked
	l.enter()
}

func (e *Engine) block(l *line) {
	l.setBlocked(true)
	l.outranks = l.queue.tier(l.priority)
}
