package engine_test

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// The judges take each reservation's nodes from the engine, since a pass may just have chosen them, and all else from the facts.

func (w *world) standing() []model.Booking {
	return slices.DeleteFunc(w.engine.Bookings(), func(b model.Booking) bool { return b.Grant.Due.IsZero() || !w.now.Before(b.End) })
}

func (w *world) isFor(b model.Booking, j *job, queue string) bool {
	return b.Queue != "" && !j.Background && slices.Contains(w.path(queue), b.Queue)
}

// mayBeIn reports whether a pod could have the node, or one without GPUs, on the strength of a reservation.
func (o *outcome) mayBeIn(b model.Booking, p *pod, node string) bool {
	j, from := o.jobs[p.Group], b.Start
	if o.starting[p] == "" {
		from = b.Grant.Due
	}
	hasNoGPUs := new(o.nodes[node]).Capacity()[model.GPU] == 0 && o.charge(p, node)[model.GPU] == 0
	return !o.now.Before(from) && o.isFor(b, j, o.queueOn(j, node)) && (slices.Contains(b.Grant.Nodes, node) || hasNoGPUs)
}

// isBooked reports whether a reservation covers the room that a pod is given in this pass. All of its step must be
// in that one, within its GPUs, and a run there is preemptible.
func (o *outcome) isBooked(p *pod) bool {
	j, step := o.jobs[p.Group], o.stepOf(p)
	if turn := o.turnOf(p); o.starting[p] != "" && o.decided.Starts[turn].Terms.Preemptibility != model.Preemptible {
		return false
	}
	return slices.ContainsFunc(o.standing(), func(b model.Booking) bool {
		isOutside := func(mate *pod) bool { return !o.mayBeIn(b, mate, o.laterNode(mate)) }
		ofJob := o.gpusIn(b, func(other *pod) bool { return other.Group == j.ID })
		used := o.gpusIn(b, func(other *pod) bool {
			if wasHeld := p.Nominated == o.laterNode(p); wasHeld {
				return slices.Contains(step, other) // the rest was judged with its hold, and ordinary work may have come since
			}
			return o.cameBy(other, p)
		})
		return !slices.ContainsFunc(step, isOutside) && ofJob > 0 && used <= b.Grant.GPUs
	})
}

// gpusIn adds up what some pods of a reservation's queue have on its nodes, once the leaving pods have gone.
func (o *outcome) gpusIn(b model.Booking, counts func(*pod) bool) (gpus int64) {
	for _, p := range o.pods {
		j, node := o.jobs[p.Group], o.laterNode(p)
		if j != nil && slices.Contains(b.Grant.Nodes, node) && o.isFor(b, j, o.homeOf(p).Queue) && counts(p) {
			gpus += o.charge(p, node)[model.GPU]
		}
	}
	return gpus
}

// turnOf returns which of the pass's starts has the pod or, if it does not start, which of its claims; or -1.
func (o *outcome) turnOf(p *pod) int {
	isIt := func(to model.Placement) bool { return to.Pod == p.ID }
	if o.starting[p] != "" {
		return slices.IndexFunc(o.decided.Starts, func(s model.Start) bool { return slices.ContainsFunc(s.Pods, isIt) })
	}
	return slices.IndexFunc(o.decided.Claims, func(c model.Claim) bool { return slices.ContainsFunc(c.Holds, isIt) })
}

// stepOf returns the pods that are given room in one decision with this one.
func (o *outcome) stepOf(p *pod) (step []*pod) {
	placements := []model.Placement{{Pod: p.ID}}
	if turn := o.turnOf(p); o.starting[p] != "" {
		placements = o.decided.Starts[turn].Pods
	} else if turn >= 0 {
		placements = o.decided.Claims[turn].Holds
	}
	for _, to := range placements {
		step = append(step, o.pods[to.Pod])
	}
	return step
}

// cameBy reports whether another pod is sure to have had its room by the time that the pass gave this one its own.
// The starts are in order, and so are the claims, but nothing says how the two lists interleave.
func (o *outcome) cameBy(other, p *pod) bool {
	if other == p || other.running() || (other.Nominated != "" && other.Nominated == o.laterNode(other)) {
		return true
	}
	inOneList := (o.starting[other] != "") == (o.starting[p] != "")
	return inOneList && o.turnOf(other) >= 0 && o.turnOf(other) <= o.turnOf(p)
}

// isProtected reports whether the job is not preemptible, and does not begin a run in a reservation in this pass.
func (o *outcome) isProtected(j *job) bool {
	if j.Preemptibility != model.NonPreemptible {
		return false
	}
	first := slices.IndexFunc(o.decided.Starts, func(s model.Start) bool { return s.Group == j.ID })
	goesOn := func(p *pod) bool { return p.Group == j.ID && p.running() && !o.evicted[p] }
	return first < 0 || slices.ContainsFunc(inOrder(o.pods), goesOn) || !o.isBooked(o.pods[o.decided.Starts[first].Pods[0].Pod])
}

// delaysReservation reports whether the job runs on the nodes of one that is due and has yet to start, and cannot be evicted for it.
func (w *world) delaysReservation(j *job) bool {
	return slices.ContainsFunc(w.standing(), func(b model.Booking) bool {
		isThere := func(p *pod) bool { return p.Group == j.ID && p.running() && slices.Contains(b.Grant.Nodes, p.Node) }
		isProtected := j.Preemptibility != model.Preemptible && !b.Forced
		outlasts := j.History.Started.Add(w.contractOf(j)).After(b.Grant.Due) && w.contractOf(j) > 0
		isDue := !w.now.Before(b.Grant.Due) && w.now.Before(b.Start)
		return isDue && (isProtected || outlasts) && slices.ContainsFunc(inOrder(w.pods), isThere)
	})
}

// judgeReservations fails if two reservations have a node at once, or work starts on a node that is under maintenance.
func (o *outcome) judgeReservations() {
	standing := o.standing()
	for i, a := range standing {
		for _, node := range a.Grant.Nodes {
			for p, at := range o.starting {
				if at == node && a.Queue == "" && !o.now.Before(a.Start) {
					failf("%s starts on %s during %s", p.Name, node, a.Name)
				}
			}
			for _, b := range standing[:i] {
				overlap := a.Start.Before(b.End) && b.Start.Before(a.End)
				if overlap && a.Queue != "" && b.Queue != "" && slices.Contains(b.Grant.Nodes, node) {
					failf("%s and %s both have %s", a.Name, b.Name, node)
				}
			}
		}
	}
}

// drainOf says whether a claim's node is being emptied, and how.
func (o *outcome) drainOf(c model.Claim) (draining, forced, urgent bool) {
	n := o.nodes[c.Node]
	draining, forced, urgent = n.Drain != "", n.Forced, n.Urgent && n.Drain != ""
	var longestGrace time.Duration
	for _, v := range c.Evictions {
		grace := v.Grace
		if o.pods[v.Pod].Needs.Fraction.Devices > 0 {
			grace += 10 * time.Second // for its shared GPU to be given back
		}
		longestGrace = max(longestGrace, grace)
	}
	for _, b := range o.standing() {
		if b.Queue == "" && b.Selects(&n) && !o.now.Add(longestGrace).Before(b.Start) {
			draining, forced = true, forced || b.Forced
		}
	}
	return draining, forced, urgent
}

// againstReservation returns why a claim under a reservation should not have evicted the job.
func (o *outcome) againstReservation(c model.Claim, claimant, victim *job) string {
	b := o.engine.Booking(c.Reservation)
	isOnItsNodes := func(v model.Eviction) bool {
		return v.Group == victim.ID && slices.Contains(b.Grant.Nodes, o.pods[v.Pod].Node)
	}
	switch {
	case b.Grant.Due.IsZero() || o.now.Before(b.Grant.Due) || !o.now.Before(b.End):
		return "it is not the reservation's time"
	case !o.isFor(b, claimant, claimant.Queue):
		return "the reservation is not for it"
	case !slices.ContainsFunc(c.Evictions, isOnItsNodes):
		return "it is not on the reservation's nodes"
	case o.isFor(b, victim, victim.Queue) && (victim.Priority > claimant.Priority || claimant.NeverPreempts):
		return "it is not outranked"
	}
	return ""
}

// shelters reports whether all of a job's running pods are in an active reservation of its own, and the claim has no right there.
func (o *outcome) shelters(c model.Claim, victim *job) bool {
	return c.Rule != model.RuleDrain && slices.ContainsFunc(o.standing(), func(b model.Booking) bool {
		isOutside := func(p *pod) bool {
			isInside := slices.Contains(b.Grant.Nodes, p.Node) && o.charge(p, p.Node)[model.GPU] > 0
			return p.Group == victim.ID && p.running() && !isInside
		}
		claimsLater := c.Reservation != "" && !o.reservations[c.Reservation].Start.Before(b.Start)
		return !o.now.Before(b.Start) && o.isFor(b, victim, victim.Queue) && o.inTree(o.runningIn(victim)) && !claimsLater && !slices.ContainsFunc(inOrder(o.pods), isOutside)
	})
}
