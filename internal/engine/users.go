package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/engine/ledger"
	"allot.sh/allot/internal/model"
)

// userForesight is for how long a user is taken to keep what they hold, so that each placement counts at once.
const userForesight = time.Hour

// user is one person's work in one queue.
type user struct {
	queue  *queue
	name   string
	groups int

	occupied        model.Amounts
	paid, allocated int64 // GPUs
	unbooked        bool
	allowances      []*allowance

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
		e.joinAllowances(u)
		q.users[name] = u
		if e.settings.UserFairness {
			e.readUser(u)
		}
	}
	return u
}

func (e *Engine) readUser(u *user) {
	u.used = rounded(e.books.Faded(u.account(), e.now.Add(-e.settings.Window), e.now, e.settings.HalfLife).GPU)
	e.resort(u.lines)
}

func (e *Engine) chargeUser(c *charge, sign int) {
	u := c.user
	u.groups += sign
	u.occupied, u.paid = u.occupied.Plus(c.occupied.Times(sign)), u.paid+c.paid*int64(sign)
	u.allocated += c.allocated[model.GPU] * int64(sign)
	for _, a := range u.allowances {
		a.add(c, sign)
	}
	if !u.unbooked {
		u.unbooked, e.books.users = true, append(e.books.users, u)
	}
	e.resort(u.lines)
}

// resort moves lines whose user's load or debugQuota's count has changed to their new places.
func (e *Engine) resort(lines []*line) {
	for _, l := range lines {
		if turn := l.currentTurn(); turn != l.turn {
			l.withdraw()
			l.turn = turn
			l.searchAgain = true
			e.enter(l)
		}
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
