package devices

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// claim is a ResourceClaim, with what Allot knows about it besides.
type claim struct {
	key    string
	object *resourcev1.ResourceClaim // nil unless it is stored
	wish   *wish                     // of object; nil until needed
	users  map[*user]bool            // true for those that are charged for it

	// plan is an allocation that steps being bound are about to store.
	plan *plan
	// allocation is the stored one, or else the plan's, or nil. Its serial changes when it does.
	allocation *resourcev1.AllocationResult
	serial     int
}

// user is a pod with claims, or with extended resources that a class backs.
type user struct {
	pod  *corev1.Pod
	role role
	// claims includes the one made for its extended resources, once there is one.
	claims []*claim
	// extended says that it needs such a claim on nodes with no device plugin.
	extended bool
	// queued lists the claims that must be labelled with its queue.
	queued []*claim
	// charges are for the claims that it pays for.
	charges []charge

	// node is set once it is known to be bound, which can be before the watch shows that.
	node string
	// busy is set while claims are being reserved for it or released.
	busy bool
}

// role is what decides which of a claim's users are charged.
type role struct {
	group          model.GroupID
	bound, leaving bool
	stalled        bool // it cannot start yet
	leader         bool
	rank, index    int
	created        int64
}

func roleOf(fact *model.Pod) role {
	return role{
		group: fact.Group, bound: fact.Node != "", leaving: !fact.Deadline.IsZero(), stalled: fact.Phase == model.Gated || fact.Problem != "",
		leader: fact.Leader, rank: fact.Rank, index: fact.Index, created: fact.Created.Unix(),
	}
}

// compareUsers puts first the pod that starts first and goes last.
func compareUsers(a, b *user) int {
	last := func(x, y bool) int {
		switch {
		case x == y:
			return 0
		case x:
			return 1
		}
		return -1
	}
	x, y := &a.role, &b.role
	return cmp.Or(last(x.leaving, y.leaving), last(x.group == "", y.group == ""), last(x.stalled, y.stalled), last(!x.leader, !y.leader),
		cmp.Compare(y.rank, x.rank), cmp.Compare(x.index, y.index), cmp.Compare(x.created, y.created),
		cmp.Compare(a.pod.Name, b.pod.Name), cmp.Compare(a.pod.UID, b.pod.UID))
}

// choosePayers charges a claim once: to one bound user or, until there is
// one, to one user in each group, since any of those groups may start first.
func (d *Devices) choosePayers(c *claim) {
	var bound *user
	waiting := map[model.GroupID]*user{}
	first := func(a, b *user) *user {
		if a == nil || compareUsers(b, a) < 0 {
			return b
		}
		return a
	}
	for u := range c.users {
		if u.role.bound {
			bound = first(bound, u)
		} else {
			waiting[u.role.group] = first(waiting[u.role.group], u)
		}
	}
	for u, paid := range c.users {
		pays := u == bound || bound == nil && u == waiting[u.role.group]
		// A second user also ties the first to its node.
		if c.users[u] = pays; pays != paid || len(c.users) <= 2 {
			d.Tracker.PodChanged(u.pod.UID)
		}
	}
}

// use records a pod's claims and its role, and so who pays for them.
func (d *Devices) use(u *user, keys []string, r role) {
	before, sameRole := u.claims, u.role == r
	u.claims, u.role = nil, r
	for _, key := range keys {
		c := d.claim(key)
		u.claims = append(u.claims, c)
		if pays, used := c.users[u]; !used || !sameRole {
			c.users[u] = pays
			d.choosePayers(c)
		}
	}
	for _, c := range before {
		if !slices.Contains(u.claims, c) {
			delete(c.users, u)
			d.choosePayers(c)
			d.file(c)
		}
	}
}

func (d *Devices) claim(key string) *claim {
	if d.claims[key] == nil {
		d.claims[key] = &claim{key: key, users: map[*user]bool{}}
	}
	return d.claims[key]
}

func (d *Devices) claimChanged(before, after *resourcev1.ResourceClaim) {
	either := cmp.Or(after, before)
	c := d.claim(stock.Key(either.Namespace, either.Name))
	c.object, c.wish = after, nil
	d.file(c)
}

// file brings a claim's allocation up to date, and forgets a claim that nothing refers to.
func (d *Devices) file(c *claim) {
	var now *resourcev1.AllocationResult
	if c.object != nil && c.object.Status.Allocation != nil {
		now = c.object.Status.Allocation
	} else if c.plan != nil {
		now = c.plan.allocation
	}
	if now != c.allocation {
		for _, pool := range poolsOf(c.allocation) {
			d.allocated.Remove(pool, c)
		}
		for _, pool := range poolsOf(now) {
			d.allocated.Add(pool, c)
		}
		d.serial++
		c.allocation, c.serial = now, d.serial
	}
	if c.object == nil && c.plan == nil && len(c.users) == 0 && d.claims[c.key] == c {
		delete(d.claims, c.key)
	}
}

func poolsOf(allocation *resourcev1.AllocationResult) (pools []poolID) {
	if allocation != nil {
		for _, result := range allocation.Devices.Results {
			pools = append(pools, poolID{result.Driver, result.Pool})
		}
	}
	return slices.Compact(pools)
}

// ReservedFor reports whether a claim, which may be nil, is reserved for a pod.
func ReservedFor(object *resourcev1.ResourceClaim, pod types.UID) bool {
	return object != nil && slices.ContainsFunc(object.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool { return r.UID == pod })
}

// comesFree reports whether a claim will lose its allocation once the users
// that depart have gone. With none departing, that is so for a claim whose pods
// have gone already, and which the claim controller has yet to deallocate.
func (d *Devices) comesFree(c *claim, departs func(*user) bool) bool {
	held := false
	for u := range c.users {
		if u.node != "" || c.plan != nil && u.busy {
			if held = true; !departs(u) {
				return false
			}
		}
	}
	if c.object == nil || c.object.Status.Allocation == nil {
		return held
	}
	if !slices.Contains(c.object.Finalizers, resourcev1.Finalizer) {
		return false // whoever allocated it keeps it
	}
	for _, consumer := range c.object.Status.ReservedFor {
		if consumer.APIGroup != "" || consumer.Resource != "pods" {
			return false
		}
		if held = true; d.users[consumer.UID] != nil {
			continue // it departs, or it is unbound and its claims are being released
		}
		pod := d.Pods.ByKey(stock.Key(c.object.Namespace, consumer.Name))
		if pod != nil && pod.UID == consumer.UID && pod.Status.Phase != corev1.PodSucceeded {
			return false // another scheduler is binding it
		}
	}
	return held
}
