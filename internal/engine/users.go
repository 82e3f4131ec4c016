package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/engine/ledger"
	"allot.sh/allot/internal/model"
)

const (
	// userForesight is for how long a user is taken to keep what they hold, so that each placement counts at once.
	userForesight = time.Hour
	// debugJobs is how many jobs of one person have the debug lane at a time.
	debugJobs = 2
)

// user is one person's work in one queue.
type user struct {
	queue  *queue
	name   string
	groups int

	occupied           model.Amounts
	charged, allocated int64 // GPUs
	unbooked           bool

	// Under UserFairness:
	used  float64 // GPU-hours within the window, as last read
	lines []*line
}

func (u *user) account() ledger.Key { return ledger.Key{Queue: u.queue.Name, User: u.name} }

// load is what orders the users of a queue: the lower goes first.
func (u *user) load() float64 { return u.used + gpus(u.allocated)*userForesight.Hours() }

func (e *Engine) userIn(q *queue, name string) *user {
	u := q.users[name]
	if u == nil {
		if q.users == nil {
			q.users = map[string]*user{}
		}
		u = &user{queue: q, name: name}
		if q.users[name] = u; e.settings.UserFairness {
			e.readUser(u)
		}
	}
	return u
}

func (e *Engine) readUser(u *user) {
	u.used = e.books.Faded(u.account(), e.now.Add(-e.settings.Window), e.now, e.settings.HalfLife).GPU
	resort(u.lines)
}

func (e *Engine) chargeUser(c *charge, sign int) {
	u := c.user
	u.groups += sign
	u.occupied, u.charged = u.occupied.Plus(c.occupied.Times(sign)), u.charged+c.charged*int64(sign)
	u.allocated += c.allocated[model.GPU] * int64(sign)
	if !u.unbooked {
		u.unbooked, e.books.users = true, append(e.books.users, u)
	}
	resort(u.lines)
}

// debugger is whoever the debug lane is rationed to: a user or, where none is known, a queue.
type debugger struct {
	name    debuggerName
	running int // first runs of debug jobs whose contracts have yet to end
	lines   []*line
}

type debuggerName struct{ user, queue string }

func (e *Engine) debuggerOf(g *group) *debugger {
	name := debuggerName{user: g.User}
	if g.User == "" {
		name.queue = g.queue.Name
	}
	if e.debuggers[name] == nil {
		e.debuggers[name] = &debugger{name: name}
	}
	return e.debuggers[name]
}

func (e *Engine) chargeDebugger(d *debugger, sign int) {
	d.running += sign
	resort(d.lines)
	e.dropIfIdle(d)
}

func (e *Engine) dropIfIdle(d *debugger) {
	if d.running == 0 && len(d.lines) == 0 {
		delete(e.debuggers, d.name)
	}
}

// resort moves lines whose user's load or debugger's count has changed to their new places.
func resort(lines []*line) {
	for _, l := range lines {
		if turn := l.currentTurn(); turn != l.turn {
			l.withdraw()
			l.turn = turn
			l.enter()
		}
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
