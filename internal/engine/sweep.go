package engine

// A sweep gives each hopeful line a turn. In each queue a cursor runs down the lines, and passes over the others.
//
// A queue's place in the order depends on the step that it would take next, and
// so on where its cursor stands. That is why the cursor moves by the facts alone.
// What the engine remembers of earlier failures only shortens their turns.

// maxRestarts bounds how often a sweep goes back to the start. The next round sees to the rest.
const maxRestarts = 8

func (e *Engine) sweep() {
	e.rest.pending = false
	e.sweeping = true
	e.besideGaps = nil
	e.rewind()
	restarts := 0
	for l := e.nextLine(); l != nil; l = e.nextLine() {
		e.windfall = false
		in, before := l.queue.pool, e.effort.spent
		served := e.takeTurn(l)
		in.effort += e.effort.spent - before
		if served && e.windfall && restarts < maxRestarts {
			// The lines that came before this one have the first right to what it left over.
			restarts++
			e.besideGaps = nil
			e.rewind()
		}
	}
	e.sweeping = false
	e.dropCursors()
	e.catchUp()
}

// rewind puts each queue's cursor on its first hopeful line.
func (e *Engine) rewind() {
	e.sweeps++
	for _, q := range e.backlogged {
		q.sumUpBacklog()
		q.moveCursor(e.firstHopeful(q.lines.First()))
	}
}

// takeTurn serves the head of the line at a cursor. A line that is served keeps its turn, for its next member.
func (e *Engine) takeTurn(l *line) (served bool) {
	q := l.queue
	if l.failedIn != e.sweeps && !e.failsAgain(l) {
		served = e.serve(l)
	}
	if !served {
		l.failedIn = e.sweeps
		if l.step.gpus > 0 && l.step.gpus <= q.pool.wholeFreeGPUs() {
			e.besideGaps = append(e.besideGaps, l)
		}
	}
	q.moveCursor(e.firstHopeful(q.cursor))
	return served
}

func (q *queue) moveCursor(to *line) {
	if q.cursor != to {
		q.cursor = to
		q.reorder()
	}
}

// firstHopeful returns the first of a queue's lines, from this one on, that has
// not failed in this sweep and could be served, or could have the senior. It returns nil if none has.
func (e *Engine) firstHopeful(from *line) *line {
	if from == nil {
		return nil
	}
	q := from.queue
	officeIsOpen := q.seniorityMatters() && q.electionPutOffIn != e.sweeps
	for l := range q.lines.From(from) {
		officeIsOpen = officeIsOpen && (q.senior == nil || l.Compare(q.senior.line) <= 0)
		switch {
		case l.failedIn == e.sweeps:
			continue
		case l.hopeful(), officeIsOpen && (l.hasSenior() || e.standsFor(l)):
			return l
		}
		if e.noShortCuts {
			e.attemptHopeless(l)
		}
		l.forgetObstacles()
		if !officeIsOpen && !e.noShortCuts && q.sleepsFrom(l) {
			break
		}
	}
	return nil
}

// attemptHopeless is what an engine without short cuts does with a line that others leave alone.
// It comes to nothing, unless line.hopeful is wrong.
func (e *Engine) attemptHopeless(l *line) {
	g := l.head()
	e.attempt(g, new(g.step), l, true) // with a copy of its step it does not stand for senior
}
