// Package fairshare divides one resource among sibling queues.
package fairshare

import (
	"cmp"
	"math"
	"slices"
)

// Unlimited stands for a quota with no bound.
const Unlimited = math.MaxInt64

// Sibling is one queue's side of a division.
type Sibling struct {
	Quota    int64   // guaranteed
	Demand   int64   // what it could use: its request, capped by its limit
	Weight   float64 // its part of the surplus, within its priority
	Priority int
	// Usage is the part of the cluster that the queue has used of late, from 0 to 1.
	Usage float64

	// Share is the result.
	Share int64

	dropped float64 // what rounding last took from its offer, in units
}

// Divide sets each sibling's Share of total. Quotas come first, and are not
// scaled down when they exceed the total. The surplus goes to the highest priority
// first, by weight, in multiples of unit. A positive k shifts weight away from
// the siblings that have used more than their part.
//
// Siblings must be sorted by priority, highest first. Within a priority, ties go to the earlier one.
func Divide(siblings []Sibling, total, unit int64, k float64) {
	surplus := total
	for i := range siblings {
		c := &siblings[i]
		c.Share, c.dropped = min(c.Quota, c.Demand), 0
		if c.Quota == Unlimited {
			c.Share = min(total, c.Demand)
		}
		surplus = max(0, surplus-c.Share)
	}
	for rest := siblings; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size].Priority == rest[0].Priority {
			size++
		}
		for again := true; again && surplus > 0; {
			surplus, again = offer(rest[:size], surplus, unit, max(k, 0))
		}
		if surplus > 0 {
			surplus = roundUp(rest[:size], surplus, unit)
		}
		rest = rest[size:]
	}
}

// offer runs one round within a priority. It returns what is left, and whether some
// sibling turned down part of its offer, which the others may then have.
func offer(priority []Sibling, surplus, unit int64, k float64) (left int64, again bool) {
	var weights, pulls float64
	for i := range priority {
		if c := &priority[i]; c.Share < c.Demand {
			weights += c.Weight
		}
	}
	if weights == 0 {
		return surplus, false
	}
	pull := func(c *Sibling) float64 {
		if c.Share >= c.Demand {
			return 0
		}
		w := c.Weight / weights
		return max(0, w+float64(k*(w-c.Usage)))
	}
	for i := range priority {
		pulls += pull(&priority[i])
	}
	left = surplus
	for i := range priority {
		c := &priority[i]
		if pull(c) == 0 {
			continue
		}
		// Rounding to a millionth keeps 7.999999999 from becoming 7.
		units := math.Round(float64(surplus)/float64(unit)*pull(c)/pulls*1e6) / 1e6
		gain := c.Demand - c.Share
		if wanted := float64(gain) / float64(unit); wanted <= units {
			c.dropped, again = 0, again || wanted < units
		} else {
			whole, fraction := math.Modf(units)
			gain, c.dropped = int64(whole)*unit, math.Round(fraction*1e6)
		}
		gain = min(gain, left)
		c.Share += gain
		left -= gain
	}
	return left, again
}

// roundUp hands out what rounding left over, one unit each, to the siblings of one priority that lost most by it.
// It returns what is left for the lower priorities.
func roundUp(siblings []Sibling, surplus, unit int64) (left int64) {
	var losers []*Sibling
	for i := range siblings {
		if siblings[i].dropped > 0 {
			losers = append(losers, &siblings[i])
		}
	}
	slices.SortStableFunc(losers, func(a, b *Sibling) int { return cmp.Compare(b.dropped, a.dropped) })
	for _, c := range losers {
		gain := min(unit, surplus)
		c.Share += gain
		surplus -= gain
	}
	return surplus
}
