package gateway

import (
	"cmp"
	"slices"
	"time"

	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

// longTurn times MinAwake is how long what is within its tenant's share keeps its room against a tenant that has none.
const longTurn = 20

// hold is room that a tenant is using: for a running sandbox, or to build a template.
type hold struct {
	records.Run
	abort func() // set for a build, which cannot be suspended
}

// contest is a tenant's wait for room in a pool that has none to spare.
type contest struct {
	tenant           string
	need, total      link.Room
	holds            []hold // all in the pool, the oldest first
	waited, minAwake time.Duration
}

// share is the part of the pool that some room is: of its memory or of its GPUs, whichever is more.
func (c contest) share(room link.Room) float64 {
	return max(float64(room.Memory)/float64(max(c.total.Memory, 1)), float64(room.GPUs)/float64(max(c.total.GPUs, 1)))
}

// losers returns the holds on a worker that must give way, in order, until they cover the need or no more may be taken.
// The tenants that hold room, and the one that waits, have equal fair shares.
func (c contest) losers(worker string) (losers []hold) {
	held := map[string]link.Room{c.tenant: {}}
	var rivals []hold
	for _, h := range c.holds {
		held[h.Tenant] = held[h.Tenant].Plus(1, h.Room)
		if h.Worker == worker && h.Tenant != c.tenant {
			rivals = append(rivals, h)
		}
	}
	fair, mine := 1/float64(len(held)), held[c.tenant]
	if c.share(mine) >= fair {
		return nil
	}
	for freed := (link.Room{}); !freed.Holds(c.need); {
		// Taking only lowers a tenant's share, so what is safe now stays safe.
		rivals = slices.DeleteFunc(rivals, func(h hold) bool {
			useless := freed.Memory >= c.need.Memory && h.Room.GPUs == 0
			return useless || !c.yields(h, c.share(held[h.Tenant]), fair, mine)
		})
		if len(rivals) == 0 {
			break
		}
		helpsWithGPUs := func(h hold) int { return max(0, min(1, h.Room.GPUs, c.need.GPUs-freed.GPUs)) }
		next := slices.MaxFunc(rivals, func(a, b hold) int {
			return cmp.Or(cmp.Compare(helpsWithGPUs(a), helpsWithGPUs(b)), cmp.Compare(c.share(held[a.Tenant]), c.share(held[b.Tenant])))
		})
		rivals = slices.DeleteFunc(rivals, func(h hold) bool { return h.ID == next.ID })
		losers, freed = append(losers, next), freed.Plus(1, next.Room)
		held[next.Tenant] = held[next.Tenant].Plus(-1, next.Room)
	}
	return losers
}

// yields reports whether a hold must give way, given its tenant's share, the fair one, and what the tenant that waits has.
func (c contest) yields(h hold, theirs, fair float64, mine link.Room) bool {
	lockedOut, longHeld := mine == link.Room{}, h.Age >= longTurn*c.minAwake
	// Otherwise the two would only change places, and then change back.
	evensOut := c.share(mine.Plus(1, c.need)) < theirs
	pastShare := theirs > fair && (lockedOut || evensOut)
	hadItsTurn, isBuild := h.Age >= c.minAwake, h.abort != nil
	switch {
	case isBuild: // its work would be lost
		return hadItsTurn && pastShare && (longHeld || theirs > 0.5)
	case !hadItsTurn: // or a stream of small, short runs would keep a larger sandbox out for ever
		return c.waited >= c.minAwake && pastShare && evensOut
	}
	return pastShare || lockedOut && longHeld
}
