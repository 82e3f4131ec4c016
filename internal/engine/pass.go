package engine

import (
	"math"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// maxRounds bounds the length of a pass. If there is more to do, the next pass follows at once.
const maxRounds = 8

// Pass decides what can be decided at this time. Its cost follows what has changed since the last
// pass: with no change, it does nothing. With very much to do it stops early, and asks to be woken at once.
func (e *Engine) Pass(now time.Time) model.Decisions { return e.pass(now, effortPerPass) }

// WholePass is like Pass, for a caller that nothing waits on. It does not stop early.
func (e *Engine) WholePass(now time.Time) model.Decisions { return e.pass(now, math.MaxInt) }

func (e *Engine) pass(now time.Time, effort int) model.Decisions {
	e.allowEffort(effort)
	e.begin(now)
	// One round's decisions can free room or make victims, so rounds follow until one changes nothing.
	for round := 0; round < maxRounds && e.dirty.any() && !e.effort.cutShort; round++ {
		e.playRound()
		e.takeRest()
	}
	return e.finish()
}

// begin brings the engine up to a time, and up to date with the facts.
func (e *Engine) begin(now time.Time) {
	e.advance(now)
	if e.dirty.any() {
		e.lookAgain()
	}
	e.catchUp()
	e.readLedger() // which needs the groups' queues, and may move the shares
	e.catchUp()
}

// playRound is the order in which everything is decided. Each step leaves the engine caught up for the next.
func (e *Engine) playRound() {
	e.version++
	e.openNodes = e.openNodes[:0]

	// 1. Answer the new reservations, and find other nodes for those that have lost some.
	grantsChanged := e.keepReservations()

	// 2. Stop the work that must go for nobody's gain: at its run limit, or from a draining node.
	e.stopExpired()
	e.drainNodes()

	// 3. Prove again the starts that were promised, and drop those that no longer hold.
	e.checkPlans()

	// 4. Start the groups whose held room has come free, before anyone else can take it.
	holdsChanged := e.settleHolds()

	// 5. Serve the waiting lines: in their reservations, and then in the order of their queues' turns.
	e.dirty.lines = false
	before := e.progress()
	e.serveBookings()
	e.sweep()
	if nothingFollows := e.progress() == before && !e.effort.cutShort; nothingFollows {
		e.widenGaps()
	}

	// 6. Clear away the gangs that have stayed broken, now that they have had their chance to mend.
	if !e.effort.cutShort {
		e.clearBrokenGangs()
	}

	// Starts change what can be evicted only once they are confirmed, so they alone call for no further round.
	// A hold that has lapsed or shifted does, since the plans were proved while it stood.
	e.dirty.lines = e.progress() != before || holdsChanged || grantsChanged || e.effort.cutShort
}

// progress has a count for each kind of decision that can help a blocked line.
type progress struct{ claims, plans, resignations, roomVersion int }

func (e *Engine) progress() progress {
	return progress{claims: len(e.out.Claims), plans: len(e.plans), resignations: e.resignations, roomVersion: e.roomVersion}
}

func (e *Engine) finish() model.Decisions {
	e.bookRates()
	e.dismissGhosts()
	e.hurryLingerers()
	e.closeIdleDevices()

	out := e.takeDecisions()
	out.Wake = e.nextWake()
	if e.dirty.any() {
		out.Wake = model.Sooner(out.Wake, e.now.Add(time.Millisecond))
	}
	return out
}

// dirty is what has changed, and has yet to be followed up.
type dirty struct {
	nodes, queues, cores bool
	reservations         bool
	shares               bool // anything that they are cut by
	demands              bool // of those things, only what some queues hold and ask for
	groups               []*group
	lines                bool // a blocked line may now be served
}

func (d *dirty) any() bool {
	return d.nodes || d.queues || d.reservations || d.sharesAreStale() || d.cores || d.lines || len(d.groups) > 0
}

func (d *dirty) sharesAreStale() bool { return d.shares || d.demands }

// lookAgain calls for a round, in which the lines that may have new victims are tried.
func (e *Engine) lookAgain() { e.dirty.lines = true }

// retryAll calls for a round in which no earlier failure counts: room has come free, or something as good has happened.
func (e *Engine) retryAll() {
	e.roomVersion++
	e.lookAgain()
}

// catchUp derives what follows from the facts that have changed.
func (e *Engine) catchUp() {
	if e.dirty.queues {
		e.buildTrees()
	}
	if e.dirty.reservations || e.dirty.nodes {
		e.followReservations()
	}
	if e.dirty.nodes {
		e.indexNodes()
		e.indexDrainsAndPlans()
		e.measureLargest()
	}
	e.pools = slices.DeleteFunc(e.pools, func(p *pool) bool { return len(p.nodes)+len(p.root.children) == 0 })
	e.refreshGroups()
	if e.dirty.cores {
		e.reviewCores()
	}
	e.learnMixes()
	if e.dirty.sharesAreStale() {
		e.cutShares()
	}
}
