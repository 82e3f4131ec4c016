package usage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"allot.sh/allot/internal/engine/ledger"
)

const (
	// Others is the user as whom a queue's smallest users are counted together. No label can have this value.
	Others = "(others)"
	// maxUsers is how many pairs of queue and user one day names.
	maxUsers = 2000
)

// packWithinLimits gives up detail until the day fits: first the names of ever more users, then
// the hour within ever longer spans. No queue's total for the day changes.
func (d *Day) packWithinLimits() ([]byte, error) {
	used := d.byUser()
	users, span := min(len(used), maxUsers), time.Hour
	for {
		coarse := Day{Start: d.Start, Through: d.Through, Entries: d.fold(maps.Clone(used), users, span)}
		packed, err := coarse.pack()
		switch {
		case packed != nil || err != nil:
			return packed, err
		case users > 0:
			users = users / 200 * 100
		case span < day:
			span *= 2
		default:
			return nil, errors.New("the day has too many queues for one ConfigMap")
		}
	}
}

func (d *Day) byUser() map[ledger.Key]ledger.Tally {
	used := map[ledger.Key]ledger.Tally{}
	for _, e := range d.Entries {
		if !e.Total && e.User != Others {
			used[e.Key] = used[e.Key].Plus(e.Tally, 1)
		}
	}
	return used
}

// fold keeps the names of so many users, and books each span of the day to its first hour.
func (d *Day) fold(used map[ledger.Key]ledger.Tally, users int, span time.Duration) []ledger.Entry {
	if len(used) <= users && span == time.Hour {
		return d.Entries
	}
	largestFirst := slices.SortedFunc(maps.Keys(used), func(a, b ledger.Key) int {
		return cmp.Or(cmp.Compare(used[b].GPU, used[a].GPU), cmp.Compare(used[b].CPU, used[a].CPU), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.User, b.User))
	})
	for _, named := range largestFirst[:min(users, len(used))] {
		delete(used, named)
	}
	var folded ledger.Ledger
	for _, e := range d.Entries {
		if _, small := used[e.Key]; small {
			e.User = Others
		}
		e.Hour = d.Start.Add(e.Hour.Sub(d.Start).Truncate(span))
		folded.Add(e)
	}
	return folded.Entries(d.Start, d.Through)
}
