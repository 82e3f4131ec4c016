package devices

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// plan keeps a claim's devices from others while steps that use it are being bound. All but steps is fixed.
type plan struct {
	allocation *resourcev1.AllocationResult
	// stored and after are as in Booking.
	stored   bool
	after    []*resourcev1.ResourceClaim
	extended *extendedClaim
	steps    int
}

// Reservation is the devices chosen for one step.
type Reservation struct {
	devices  *Devices
	pods     map[types.UID]Placed
	bookings []*Booking
}

// Placed is a pod with its node.
type Placed struct {
	Pod  *corev1.Pod
	Node *corev1.Node
}

// Booking is what must be stored for one claim of a step. Any goroutine may read its exported fields.
type Booking struct {
	// Claim is as last seen or, if Extended is set, as it is to be made.
	Claim      *resourcev1.ResourceClaim
	Allocation *resourcev1.AllocationResult
	// Stored says that the claim had the allocation already. If it loses it, others may have the devices.
	Stored bool
	// After lists the claims that have its devices now, and are about to lose them.
	After []*resourcev1.ResourceClaim
	// Extended is the status of the pod for whose extended resources the claim is made.
	Extended *corev1.PodExtendedResourceClaimStatus
	Pods     []Placed

	claim *claim
	plan  *plan
}

// Reserve chooses devices for a step, in memory. It returns nil if the step needs none, or with an error.
func (d *Devices) Reserve(placements []model.Placement) (*Reservation, error) {
	byNode := map[string][]*user{}
	for _, p := range placements {
		if u := d.users[types.UID(p.Pod)]; u != nil {
			byNode[p.Node] = append(byNode[p.Node], u)
		}
	}
	if len(byNode) == 0 {
		return nil, nil
	}
	r := &Reservation{devices: d, pods: map[types.UID]Placed{}}
	bookings := map[*claim]*Booking{}
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		if refusal := r.reserveOn(d.Nodes.ByKey(name), byNode[name], bookings); refusal != "" {
			r.drop(nil)
			return nil, stock.Refused(Check, name, refusal)
		}
	}
	if len(r.bookings) == 0 {
		return nil, nil
	}
	for uid := range r.pods {
		d.flagUncharged(d.users[uid])
	}
	d.Tracker.Do(func() { // the engine's decisions are still being carried out
		for _, b := range r.bookings {
			d.Tracker.Changed(d.stored.Topic(b.claim.key))
		}
	})
	return r, nil
}

func (r *Reservation) reserveOn(node *corev1.Node, users []*user, bookings map[*claim]*Booking) (refusal string) {
	d := r.devices
	asks := make([][]*wish, len(users))
	for i, u := range users {
		if refusal := d.bars(u, node); refusal != "" {
			return refusal
		}
		asks[i] = d.wishes(u, node)
	}
	found, after, refusal := d.choose(node, users, asks)
	if refusal != "" {
		return refusal
	}
	for i, u := range users {
		for _, w := range asks[i] {
			c := d.claim(w.key)
			if c.plan == nil {
				c.plan = &plan{allocation: found[w.key], after: overlapping(after, found[w.key]), extended: w.extended}
			}
			if !slices.Contains(u.claims, c) {
				u.claims, c.users[u] = append(u.claims, c), false
			}
			d.file(c)
		}
		for _, c := range u.claims {
			if c.allocation != nil {
				r.book(c, Placed{u.pod, node}, bookings)
				u.busy = true
			}
		}
	}
	return ""
}

// choose prefers devices that are free now to those of claims that are about to be deallocated, which it returns.
func (d *Devices) choose(node *corev1.Node, users []*user, asks [][]*wish) (map[string]*resourcev1.AllocationResult, []*claim, string) {
	if !slices.ContainsFunc(asks, func(ask []*wish) bool { return len(ask) > 0 }) {
		return nil, nil, ""
	}
	o, staying := d.catalog.offer(node), map[*user]bool{}
	if o == nil {
		o = &offer{}
	}
	for _, u := range users {
		staying[u] = true
	}
	kept, freed := d.taken(o, staying, func(*user) bool { return false })
	found, refusal := d.allocate(node, o, slices.Concat(kept, freed), asks)
	if refusal == "" || len(freed) == 0 {
		return found, nil, refusal
	}
	found, refusal = d.allocate(node, o, kept, asks)
	return found, freed, refusal
}

// overlapping returns the claims that have devices from the same pools, since partitions of one card have different names.
func overlapping(claims []*claim, allocation *resourcev1.AllocationResult) (objects []*resourcev1.ResourceClaim) {
	pools := poolsOf(allocation)
	for _, c := range claims {
		if c.object != nil && slices.ContainsFunc(poolsOf(c.allocation), func(pool poolID) bool { return slices.Contains(pools, pool) }) {
			objects = append(objects, c.object)
		}
	}
	return objects
}

func (r *Reservation) book(c *claim, p Placed, bookings map[*claim]*Booking) {
	b := bookings[c]
	if b == nil {
		if c.plan == nil {
			c.plan = &plan{allocation: c.allocation, stored: true}
		}
		c.plan.steps++
		b = &Booking{Claim: c.object, Allocation: c.plan.allocation, Stored: c.plan.stored, After: c.plan.after, claim: c, plan: c.plan}
		if extended := c.plan.extended; extended != nil {
			b.Claim, b.Extended = extended.object, extended.status
		}
		bookings[c], r.bookings = b, append(r.bookings, b)
	}
	b.Pods = append(b.Pods, p)
	r.pods[p.Pod.UID] = p
}

// flagUncharged warns of devices that no quota bounds.
func (d *Devices) flagUncharged(u *user) {
	var classes []string
	for _, c := range u.claims {
		object := c.object
		if c.plan != nil && c.plan.extended != nil {
			object = c.plan.extended.object
		}
		if object == nil {
			continue
		}
		for _, o := range allOptions(&object.Spec) {
			if d.catalog.survey(o.class).each == 0 && !slices.Contains(classes, o.class) {
				classes = append(classes, o.class)
			}
		}
	}
	if classes != nil {
		d.Tracker.Warn(u.pod, "DevicesNotCharged", fmt.Sprintf(
			"Devices of class %v count against no quota, since neither the class nor their driver has \"gpu\" in its name", classes))
	}
}

// Bookings returns one for each claim.
func (r *Reservation) Bookings() []*Booking { return r.bookings }

// End is called once what was stored for the unbound pods has been taken back. Any goroutine may call it.
func (r *Reservation) End(unbound []model.PodID) {
	d, bound := r.devices, maps.Clone(r.pods)
	for _, id := range unbound {
		delete(bound, types.UID(id))
	}
	d.Tracker.Do(func() {
		for _, b := range r.bookings {
			d.stored.Refresh(b.claim.key)
			d.Tracker.Changed(d.stored.Topic(b.claim.key))
		}
		r.drop(bound)
		d.Tracker.StockChanged()
	})
}

// drop hands the claims back to what is stored. The watch shows by now what was written for the bound pods.
func (r *Reservation) drop(bound map[types.UID]Placed) {
	d := r.devices
	for uid := range r.pods {
		if u := d.users[uid]; u != nil {
			if u.busy = false; bound[uid].Node != nil {
				u.node = bound[uid].Node.Name
			}
			d.Tracker.PodChanged(uid)
		}
	}
	for _, b := range r.bookings {
		if b.plan.steps--; b.plan.steps == 0 {
			b.claim.plan = nil
		}
		d.file(b.claim)
	}
}
