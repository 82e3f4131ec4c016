package status

import (
	"math"
	"reflect"
	"slices"

	"allot.sh/allot/internal/model"
)

// maxDrift is the part of itself by which a count in a written verdict may be out of date. Every node that
// comes or goes changes some count in every verdict, and 2,001 full nodes say nothing that 2,000 did not.
const maxDrift = 0.1

// stillHolds reports whether a verdict says what a newer one does, but for drift and the nodes that it gives as examples.
func stillHolds(old, now *model.Verdict) bool {
	return old.Queue == now.Queue && old.Pool == now.Pool && slices.EqualFunc(old.Reasons, now.Reasons, func(a, b model.Reason) bool {
		return countsAreNear(&a, &b) && reflect.DeepEqual(withoutCounts(a), withoutCounts(b))
	})
}

func countsAreNear(a, b *model.Reason) bool {
	sameCause := func(x, y model.Cause) bool {
		nearly := near(x.Nodes, y.Nodes)
		x.Nodes = y.Nodes
		return nearly && x == y
	}
	sameRoom := func(x, y model.DomainRoom) bool { return near(x.Pods, y.Pods) }
	amounts := func(x, y model.Amounts) bool { return slices.EqualFunc(x[:], y[:], near) }
	return near(a.Have, b.Have) && near(a.Ratio, b.Ratio) &&
		slices.EqualFunc(lasting(a.Causes), lasting(b.Causes), sameCause) && slices.EqualFunc(a.Domains, b.Domains, sameRoom) &&
		amounts(a.Share.Fair, b.Share.Fair) && amounts(a.Share.Requested, b.Share.Requested) &&
		amounts(a.Share.Allocated, b.Share.Allocated) && amounts(a.Share.Protected, b.Share.Protected)
}

// lasting leaves out the few nodes that are not ready or are draining. A large cluster has some at one moment, and none at the next.
func lasting(causes []model.Cause) []model.Cause {
	most := 0
	for _, c := range causes {
		most = max(most, c.Nodes)
	}
	return slices.DeleteFunc(slices.Clone(causes), func(c model.Cause) bool {
		return c.Kind == model.Unusable && float64(c.Nodes) < maxDrift*float64(most)
	})
}

// withoutCounts leaves what must be exact: all that the job, its queue or an administrator has set.
func withoutCounts(r model.Reason) model.Reason {
	r.Ratio, r.Causes, r.Domains, r.Shape = 0, nil, nil, 0
	r.Share = model.Share{Queue: r.Share.Queue, Quota: r.Share.Quota, Limit: r.Share.Limit}
	if r.Code == model.NoRoom {
		r.Have, r.Misses = 0, nil
	}
	return r
}

func near[N int | int64 | float64](old, now N) bool {
	return old == now || math.Abs(float64(now)-float64(old)) < maxDrift*math.Abs(float64(now))
}
