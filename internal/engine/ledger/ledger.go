// Package ledger records, hour by hour, the time for which queues and users held resources.
//
// An account is told its rate whenever that changes, and works out the rest when
// it is next touched, so an account that nobody looks at costs nothing.
package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// Tally is an amount of resource time, in GPU-hours, core-hours and GiB-hours.
// As a rate it is that amount for each hour: GPUs, cores and GiB.
type Tally struct {
	GPU, CPU, Memory float64 // held, for whatever work
	Charged          float64 // the part of GPU that was held under a budget, by work with a contract
	// Only a queue's total has these, and only while the queue has a budget.
	Asked    float64 // GPU time that work with a contract held or waited for
	Allotted float64 // GPU time that the budget gave
}

// Plus returns t with so many times the other added.
func (t Tally) Plus(other Tally, times float64) Tally {
	return Tally{
		t.GPU + other.GPU*times, t.CPU + other.CPU*times, t.Memory + other.Memory*times,
		t.Charged + other.Charged*times, t.Asked + other.Asked*times, t.Allotted + other.Allotted*times,
	}
}

// Key names an account: the total of a queue and all below it, or one user's own
// work in a queue. Work that names no user is that of the user "".
type Key struct {
	Queue string
	Total bool
	User  string
}

func (k Key) compare(other Key) int {
	totalFirst := func(k Key) int {
		if k.Total {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(k.Queue, other.Queue), totalFirst(k)-totalFirst(other), cmp.Compare(k.User, other.User))
}

// Entry is one hour of one account.
type Entry struct {
	Key
	Hour time.Time // its start
	Tally
}

// Ledger holds the accounts. The zero value is empty and ready to use.
type Ledger struct {
	accounts map[Key]*account
	began    time.Time // the start of the oldest hour that has an entry
}

// account keeps the hours in which anything was booked, in order.
type account struct {
	rate  Tally
	at    time.Time // the rate has been booked up to here
	hours []hour

	// whole is the sum of hours[wholeFrom:wholeTo]. Those are past, so it seldom changes.
	whole              Tally
	wholeFrom, wholeTo int
}

type hour struct {
	number int64 // since 1970
	Tally
}

func hourOf(t time.Time) int64       { return t.Truncate(time.Hour).Unix() / 3600 }
func startOf(number int64) time.Time { return time.Unix(number*3600, 0).UTC() }

func (l *Ledger) account(k Key) *account {
	if l.accounts == nil {
		l.accounts = map[Key]*account{}
	}
	a := l.accounts[k]
	if a == nil {
		a = &account{}
		l.accounts[k] = a
	}
	return a
}

// SetRate says what the account holds from now on.
func (l *Ledger) SetRate(k Key, now time.Time, rate Tally) {
	if rate == (Tally{}) && l.accounts[k] == nil {
		return
	}
	a := l.account(k)
	l.catchUp(a, now)
	a.rate = rate
}

// Stop sets every rate to nothing.
func (l *Ledger) Stop(now time.Time) {
	for k := range l.accounts {
		l.SetRate(k, now, Tally{})
	}
}

// Book adds a stretch of time that no rate covered.
func (l *Ledger) Book(k Key, from, to time.Time, rate Tally) {
	if rate != (Tally{}) && from.Before(to) {
		a := l.account(k)
		l.book(a, from, to, rate)
		a.wholeFrom, a.wholeTo, a.whole = 0, 0, Tally{}
	}
}

// Add puts back an entry that an earlier ledger gave out.
func (l *Ledger) Add(e Entry) {
	l.Book(e.Key, e.Hour.Truncate(time.Hour), e.Hour.Truncate(time.Hour).Add(time.Hour), e.Tally)
}

// catchUp books the account's rate. A clock that is set back books no time twice.
func (l *Ledger) catchUp(a *account, now time.Time) {
	if now.After(a.at) {
		if a.rate != (Tally{}) {
			l.book(a, a.at, now, a.rate)
		}
		a.at = now
	}
}

func (l *Ledger) book(a *account, from, to time.Time, rate Tally) {
	if l.began.IsZero() || from.Before(l.began) {
		l.began = from.Truncate(time.Hour)
	}
	for number := hourOf(from); from.Before(to); number++ {
		end := startOf(number + 1)
		if to.Before(end) {
			end = to
		}
		i, found := a.find(number)
		if !found {
			a.hours = slices.Insert(a.hours, i, hour{number: number})
		}
		a.hours[i].Tally = a.hours[i].Plus(rate, end.Sub(from).Hours())
		from = end
	}
}

func (a *account) find(number int64) (int, bool) {
	if last := len(a.hours) - 1; last >= 0 && a.hours[last].number == number {
		return last, true
	}
	return slices.BinarySearchFunc(a.hours, number, func(h hour, number int64) int { return cmp.Compare(h.number, number) })
}

// part returns how much of an hour's entry lies after from, taking it to be spread evenly.
func part(number int64, from, now time.Time) float64 {
	start, end := startOf(number), startOf(number+1)
	if !start.Before(from) {
		return 1
	}
	if now.Before(end) {
		end = now
	}
	return max(0, end.Sub(from).Seconds()/max(end.Sub(start).Seconds(), 1e-9))
}

// Since returns what the account has booked from a time until now.
func (l *Ledger) Since(k Key, from, now time.Time) (sum Tally) {
	a := l.accounts[k]
	if a == nil {
		return sum
	}
	l.catchUp(a, now)
	first, _ := a.find(hourOf(from))
	last := len(a.hours) - 1
	if first > last {
		return sum
	}
	if first < last {
		if a.wholeFrom != first+1 || a.wholeTo != last {
			a.wholeFrom, a.wholeTo, a.whole = first+1, last, Tally{}
			for _, h := range a.hours[first+1 : last] {
				a.whole = a.whole.Plus(h.Tally, 1)
			}
		}
		sum = a.whole.Plus(a.hours[last].Tally, 1)
	}
	return sum.Plus(a.hours[first].Tally, part(a.hours[first].number, from, now))
}

// each visits the account's hours from a time on, with the part of each that counts.
func (l *Ledger) each(k Key, from, now time.Time, visit func(h *hour, part float64)) {
	if a := l.accounts[k]; a != nil {
		l.catchUp(a, now)
		for i, _ := a.find(hourOf(from)); i < len(a.hours); i++ {
			visit(&a.hours[i], part(a.hours[i].number, from, now))
		}
	}
}

// Owed adds up, hour by hour, the smaller of what the account was allotted and what it asked for.
func (l *Ledger) Owed(k Key, from, now time.Time) (owed float64) {
	l.each(k, from, now, func(h *hour, part float64) { owed += part * min(h.Allotted, h.Asked) })
	return owed
}

// Faded is like Since, but an hour counts for less the older it is, unless the half-life is zero.
func (l *Ledger) Faded(k Key, from, now time.Time, halfLife time.Duration) (sum Tally) {
	if halfLife <= 0 {
		return l.Since(k, from, now)
	}
	l.each(k, from, now, func(h *hour, part float64) { sum = sum.Plus(h.Tally, part*weight(h.number, now, halfLife)) })
	return sum
}

func weight(number int64, now time.Time, halfLife time.Duration) float64 {
	if halfLife <= 0 {
		return 1
	}
	return math.Exp2(float64(number-hourOf(now)) / halfLife.Hours())
}

// Mean returns the account's mean rate from a time until now, or since the ledger
// began if that is later. Hours are weighted as for Faded.
func (l *Ledger) Mean(k Key, from, now time.Time, halfLife time.Duration) Tally {
	sum := l.Faded(k, from, now, halfLife)
	if sum == (Tally{}) {
		return sum
	}
	if from.Before(l.began) {
		from = l.began
	}
	hours := 0.0
	for number := hourOf(from); number <= hourOf(now); number++ {
		hours += weight(number, now, halfLife) * part(number, from, now) * min(1, now.Sub(startOf(number)).Hours())
	}
	return Tally{}.Plus(sum, 1/max(hours, 1e-9))
}

// Entries returns every account's hours from the one that a time is in, by account and then by hour.
func (l *Ledger) Entries(from, now time.Time) (entries []Entry) {
	for _, k := range slices.SortedFunc(maps.Keys(l.accounts), Key.compare) {
		l.each(k, from, now, func(h *hour, _ float64) { entries = append(entries, Entry{k, startOf(h.number), h.Tally}) })
	}
	return entries
}

// Forget drops the hours before the one that a time is in: one time for totals, and one for users.
func (l *Ledger) Forget(totals, users, now time.Time) {
	for k, a := range l.accounts {
		before := users
		if k.Total {
			before = totals
		}
		l.catchUp(a, now)
		if i, _ := a.find(hourOf(before)); i > 0 {
			a.hours, a.wholeFrom, a.wholeTo, a.whole = slices.Delete(a.hours, 0, i), 0, 0, Tally{}
		}
		if len(a.hours) == 0 && a.rate == (Tally{}) {
			delete(l.accounts, k)
		}
	}
}
