// Package fairshare divides one resource among sibling queues.
package fairshare

import (
	"cmp"
	"math"
	"slices"
)

// Unlimited stands for a quota with no bound.
const Unlimited = math.MaxInt64

// Claim is one queue's side of a division.
type Claim struct {
	Quota  int64   // guaranteed
	Demand int64   // what it could use: its request, capped by its limit
	Weight float64 // its part of the surplus, within its rank
	Rank   int
	// Usage is the part of the cluster that the queue has used of late, from 0 to 1.
	Usage float64

	// Share is the result.
	Share int64

	dropped float64 // what rounding last took from its offer, in units
}

// Divide sets each claim's Share of total. Quotas come first, and are not
// scaled down when they exceed the total. The surplus goes to the highest rank
// first, by weight, in multiples of unit. A positive k shifts weight away from
// the claims that have used more than their part.
//
// Claims must be sorted by rank, highest first. Within a rank, ties go to the earlier one.
func Divide(claims []Claim, total, unit int64, k float64) {
	surplus := total
	for i := range claims {
		c := &claims[i]
		c.Share, c.dropped = min(c.Quota, c.Demand), 0
		if c.Quota == Unlimited {
			c.Share = min(total, c.Demand)
		}
		surplus = max(0, surplus-c.Share)
	}
	for rest := claims; len(rest) > 0; {
		size := 1
		for size < len(rest) && rest[size].Rank == rest[0].Rank {
			size++
		}
		for again := true; again && surplus > 0; {
			surplus, again = offer(rest[:size], surplus, unit, max(k, 0))
		}
		rest = rest[size:]
	}
	if surplus > 0 {
		roundUp(claims, surplus, unit)
	}
}

// offer runs one round within a rank. It returns what is left, and whether some
// claim turned down part of its offer, which the others may then have.
func offer(rank []Claim, surplus, unit int64, k float64) (left int64, again bool) {
	var weights, pulls float64
	for _, c := range rank {
		if c.Share < c.Demand {
			weights += c.Weight
		}
	}
	pull := func(c *Claim) float64 {
		if c.Share >= c.Demand || weights == 0 {
			return 0
		}
		w := c.Weight / weights
		return max(0, w+float64(k*(w-c.Usage)))
	}
	for i := range rank {
		pulls += pull(&rank[i])
	}
	left = surplus
	for i := range rank {
		c := &rank[i]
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

// roundUp hands out what rounding left over, one unit each, to the claims that lost most by it.
func roundUp(claims []Claim, surplus, unit int64) {
	var losers []*Claim
	for i := range claims {
		if claims[i].dropped > 0 {
			losers = append(losers, &claims[i])
		}
	}
	slices.SortStableFunc(losers, func(a, b *Claim) int {
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(b.dropped, a.dropped))
	})
	for _, c := range losers {
		gain := min(unit, surplus)
		c.Share += gain
		surplus -= gain
	}
}
