package engine

import (
	"slices"

	"allot.sh/allot/internal/engine/bitset"
	"allot.sh/allot/internal/model"
)

// settleHolds looks at every group that has room held for it, before anyone
// else is served. A group whose hold has lapsed gets to plan again at once, so
// that the room already freed for it does not go to others. It reports whether any hold has lapsed or shifted.
func (e *Engine) settleHolds() (changed bool) {
	if len(e.holding) == 0 {
		return false
	}
	groups, claims := e.holding.inOrder(), len(e.out.Claims)
	var lapsed []*group
	var ahead []*group // of the last that lapsed, so that they have not seen its room
	for i, g := range groups {
		kept := e.settle(g)
		if !kept {
			lapsed, ahead = append(lapsed, g), groups[:i]
		}
	}
	e.catchUp()
	for _, g := range lapsed {
		if g.line != nil && g.line.head() == g {
			g.line.searched = false
			e.serve(g.line)
		}
	}
	for _, g := range ahead {
		if g.counts[held] > 0 {
			e.settle(g)
			e.catchUp()
		}
	}
	e.catchUp()
	return len(lapsed) > 0 || len(e.out.Claims) > claims
}

// settle lets go of the group's holds and takes its held pods again, step by
// step: each starts if it fits now, and keeps its hold if that is still good. It
// reports whether none lapsed. Holds read back after a restart come through here too.
func (e *Engine) settle(g *group) bool {
	var pods []*pod
	for p := range g.pods() {
		if p.state == held {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, (*pod).Compare)
	e.leaveLine(g)
	for _, p := range pods {
		p.wish, p.wishedDevices = p.node, p.devices
		e.setState(p, waiting, nil)
	}
	keep := func(s *step) (bool, *pod) { return e.settleStep(g, s), s.pods[0] }
	for more := true; more; {
		e.recharge(g)
		s := g.nextStep(wishingPods)
		more = g.schedulable() && len(s.pods) > 0 && g.tryOptions(&s, wishingPods, keep)
	}

	kept := true
	var untold []model.Placement
	for _, p := range pods {
		switch {
		case p.state == waiting:
			e.tellReleased(p)
			kept = false
		case p.state == held && p.untold && !p.standIn:
			untold = append(untold, model.Placement{Pod: p.ID, Node: p.node.Name})
		}
		if leftItsPlace := p.node != p.wish || !slices.Equal(p.devices, p.wishedDevices); leftItsPlace {
			e.retryAll()
		}
		if p.state != held || p.node != p.wish {
			p.wish.outdateWaiting()
		}
		e.forgetIfUnused(p.wish)
		p.wish, p.wishedDevices, p.untold = nil, nil, false
	}
	if len(untold) > 0 {
		e.addClaim(model.Claim{Group: g.ID, Holds: untold})
	}
	if !kept {
		g.outdateWaiting()
	}
	realHolds := g.counts[held] - g.vacant
	e.refreshGroups()
	if followersWereWaiting := g.counts[held]-g.vacant > realHolds; followersWereWaiting {
		return e.settle(g) && kept // they have just inherited the vacancies of a leader that has started
	}
	return kept
}

// settleStep keeps a held step as booked work, where it is held in a reservation, or else as ordinary work.
func (e *Engine) settleStep(g *group, s *step) bool {
	for _, r := range s.reservationsHeldIn() {
		if e.hasCome(r.Grant.Due) && r.admits(g) && r.coversHold(g, s) && e.keepStep(g, new(e.asBooked(g, *s, r))) {
			return true
		}
	}
	return e.keepStep(g, new(e.aroundReservations(g, *s, e.stamp())))
}

func (e *Engine) keepStep(g *group, s *step) bool {
	isBarred := func(p *pod) bool { return s.within != nil && p.wish.pool != nil && !s.within.Has(p.wish.index) }
	if g.queue.overLimit(s) != nil || g.queue.overQuota(s) != nil || e.overPolicy(g, s) || slices.ContainsFunc(s.pods, isBarred) {
		return false
	}
	if g.mayStart(s) && e.seatNow(g, s) {
		e.start(g, s)
		return true
	}
	if !e.seatAsWished(g, s, laterOnly) && !e.seatAmongWishes(g, *s, laterOnly) {
		return false
	}
	seats, _ := e.trial.finish()
	for _, seat := range seats {
		seat.pod.untold = seat.pod.untold || seat.node != seat.pod.wish
		e.setState(seat.pod, held, seat.node)
		e.nameDevices(seat.pod)
	}
	e.awaitLapse(g, s)
	return true
}

// seatNow seats a held step where it can start: in its own room if that has come free, or else in any other.
func (e *Engine) seatNow(g *group, s *step) bool {
	if e.seatAsWished(g, s, bothViews) {
		return true
	}
	elsewhere := *s
	elsewhere.within = intersect(s.within, e.unplanned(g.queue.pool))
	costsTheSame := !s.byMemory && !slices.ContainsFunc(s.pods, func(p *pod) bool { return p.wish.timeSliced() })
	if costsTheSame && e.placeInFreeRoom(g, &elsewhere, bothViews) == nil {
		return true
	}
	return e.seatAmongWishes(g, *s, bothViews)
}

// seatAsWished seats every pod of the step where it was held, or none.
func (e *Engine) seatAsWished(g *group, s *step, views []view) bool {
	// A pod that must be near its own kind, or spread among them, may fit only as
	// the first of them, and one that follows another fits only after it.
	indifferent := func(p *pod) bool { return p.attraction() == nil && len(p.shape.spreads) == 0 }
	unseated := slices.Clone(s.pods)
	slices.SortStableFunc(unseated, func(a, b *pod) int { return compareFlags(indifferent(a), indifferent(b)) })
	for len(unseated) > 0 {
		before := len(unseated)
		unseated = slices.DeleteFunc(unseated, func(p *pod) bool { return e.seatWhereHeld(p, views) })
		if len(unseated) == before {
			break
		}
	}
	if len(unseated) > 0 || g.root.located && !e.keepsTogether() {
		e.trial.undo(mark{})
		return false
	}
	return true
}

// seatAmongWishes places a step anew on the nodes that were held for it. Pods with rules
// about each other may fit only in the order in which they were first placed.
func (e *Engine) seatAmongWishes(g *group, s step, views []view) bool {
	if !s.mingles() {
		return false
	}
	s.within = bitset.New(len(e.index))
	for _, p := range s.pods {
		if p.wish.pool != nil {
			s.within.Add(p.wish.index)
		}
	}
	if culprit := e.placeInFreeRoom(g, &s, views); culprit != nil {
		return false
	}
	repriced := func(x seat) bool { return e.chargeOf(x.pod, x.node) != e.chargeOf(x.pod, x.pod.wish) }
	if slices.ContainsFunc(e.trial.seats, repriced) {
		e.trial.undo(mark{})
		return false
	}
	for _, seat := range e.trial.seats {
		seat.keepDeviceNames()
	}
	return true
}

// keepDeviceNames gives the new devices of a seat the names that they had while its pod was held there.
func (s seat) keepDeviceNames() {
	if s.node != s.pod.wish || len(s.pod.devices) != len(s.pod.wishedDevices) {
		return
	}
	for i, d := range s.pod.devices {
		was := s.pod.wishedDevices[i]
		inUse := slices.ContainsFunc(s.node.devices, func(other *device) bool { return other.id == was.id })
		if d.id == "" && !was.closed && !inUse {
			d.id = was.id
		}
	}
}

// seatWhereHeld seats the pod on the node on which it was held, if it fits. A fraction keeps
// its devices if it can, since others might leave no room for the rest of its step.
func (e *Engine) seatWhereHeld(p *pod, views []view) bool {
	n := p.wish
	if !n.usable() || n.pool != p.group.queue.pool || !e.filterOf(p).allowed.Has(n.index) {
		return false
	}
	switch s, devices := (seat{pod: p, node: n, views: views}), n.reopened(p.wishedDevices); {
	case len(devices) > 0 && len(devices) == p.shape.fraction.Devices && n.Sharing &&
		!slices.ContainsFunc(devices, func(d *device) bool { return d.closed }) && n.fitsOn(p, devices, views):
		e.trial.seatOn(s, devices)
	case n.fits(p, views):
		e.trial.seat(s)
	default:
		return false
	}
	return true
}

// reopened returns the devices, with the node's own in place of any that an earlier step has opened anew under the same name.
func (n *node) reopened(devices []*device) []*device {
	devices = slices.Clone(devices)
	for i, d := range devices {
		if j := slices.IndexFunc(n.devices, func(open *device) bool { return open.id == d.id }); j >= 0 && d.id != "" {
			devices[i] = n.devices[j]
		}
	}
	return devices
}
