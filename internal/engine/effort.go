package engine

// A pass spends only so much on each pool. It then returns what it has decided, so that
// those pods are bound and the caller can stop, and the next pass goes on from the top.
// Each further one may spend more, or lines that keep failing could use it all up every time.

// Effort is counted in pods visited, which take about half a microsecond each.
const (
	effortPerPass = 400_000
	// effortOfSeat is that of looking for one pod's best node.
	effortOfSeat = 10
	// effortOfVictim is that of trying one in a quote.
	effortOfVictim = 2
)

type effort struct {
	spent    int  // ever
	allowed  int  // for each pool, in this pass
	cutShort bool // the last sweep was
}

// allowEffort readies the engine for a pass that may spend so much, and as much again for each before it that was cut short.
func (e *Engine) allowEffort(amount int) {
	if !e.effort.cutShort {
		e.effort.allowed = 0
	}
	e.effort.allowed = max(amount, e.effort.allowed+min(amount, effortPerPass))
	e.effort.cutShort = false
	for _, p := range e.pools {
		p.effort = 0
	}
}

// dropCursors ends the sweep in the pools that have had all their effort.
func (e *Engine) dropCursors() {
	for _, q := range e.backlogged {
		e.effort.cutShort = e.effort.cutShort || q.cursor != nil
		q.moveCursor(nil)
	}
}
