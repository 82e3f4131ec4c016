package engine

// A sweep gives each hopeful line a turn. Between sweeps every line is blocked.
//
// A queue's place in the order depends on the step that it would take next, and
// so on which of its lines are open. That is why a sweep opens lines by the facts
// alone. What the engine remembers of earlier failures only shortens their turns.

// maxRestarts bounds how often a sweep goes back to the start. The next round sees to the rest.
const maxRestarts = 8

func (e *Engine) sweep() {
	e.rest.pending = false
	e.sweeping = true
	e.openLines()
	restarts := 0
	for l := e.nextLine(); l != nil; l = e.nextLine() {
		e.windfall = false
		served := e.takeTurn(l)
		if served && e.windfall && restarts < maxRestarts {
			// The lines that came before this one have the first right to what it left over.
			restarts++
			e.openLines()
		}
	}
	e.sweeping = false
	e.catchUp()
}

// openLines opens the hopeful lines, unless every one of them is known to fail.
func (e *Engine) openLines() {
	e.sweeps++
	var hopeful, hopeless []*line
	for _, q := range e.leafQueues {
		if q.blocked.Len() == 0 || (q.sleeps() && !e.noShortCuts) {
			continue
		}
		q.candidate = e.nextCandidate(q)
		for l := range q.blocked.All() {
			isSeniors := q.senior != nil && q.senior.line == l
			if isSeniors || l == q.candidate || l.hopeful() {
				hopeful = append(hopeful, l)
				continue
			}
			l.forgetObstacles()
			if e.noShortCuts {
				hopeless = append(hopeless, l)
			}
		}
	}
	for _, l := range hopeless {
		e.attemptHopeless(l)
	}
	if e.allFailAgain(hopeful) && e.nextLine() == nil {
		return
	}
	for _, l := range hopeful {
		l.setBlocked(false)
	}
}

func (e *Engine) allFailAgain(lines []*line) bool {
	for _, l := range lines {
		if !e.failsAgain(l) {
			return false
		}
	}
	return true
}

// attemptHopeless is what an engine without short cuts does with a line that others leave alone.
// It comes to nothing, unless line.hopeful is wrong.
func (e *Engine) attemptHopeless(l *line) {
	g := l.head()
	e.attempt(g, new(g.step), l, true) // with a copy of its step it does not stand for senior
	l.forgetObstacles()
}

// takeTurn serves the head of an open line, or else blocks the line.
func (e *Engine) takeTurn(l *line) (served bool) {
	q := l.queue
	if !e.failsAgain(l) {
		served = e.serve(l)
	}
	if !served {
		l.setBlocked(true)
		l.blockedIn = e.sweeps
	}
	if l == q.candidate && (!served || l.members.Len() == 0) {
		e.openNextCandidate(q)
	}
	return served
}

// openNextCandidate passes on the chance to become the queue's senior.
func (e *Engine) openNextCandidate(q *queue) {
	q.candidate = e.nextCandidate(q)
	if q.candidate != nil {
		q.candidate.setBlocked(false)
	}
}

// nextCandidate returns the first blocked line that has not had its turn, and whose head could become the queue's senior.
func (e *Engine) nextCandidate(q *queue) *line {
	if !q.seniorityMatters() {
		return nil
	}
	for l := range q.blocked.All() {
		if q.senior != nil && l.Compare(q.senior.line) >= 0 {
			break
		}
		if l.blockedIn != e.sweeps && e.standsFor(l) {
			return l
		}
	}
	return nil
}
