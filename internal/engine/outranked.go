package engine

import (
	"slices"

	"allot.sh/allot/internal/model"
)

// A short cut (shortcuts.go) for preemption. A queue's lower priorities are often spread too thinly
// over the nodes to make room for a large pod. Counting that once answers for all its lines.

// seatCount is for how many pods of so many GPUs there would be room, if a queue lost all its work below a priority.
type seatCount struct {
	roomVersion, priority int
	gpus, seats           int64
}

// couldPreempt reports whether the GPUs that the claimant outranks, with the free ones, are enough for its first pods.
func (b *bid) couldPreempt() bool {
	q, priority := b.claimant.queue, b.claimant.priority
	pods := firstAlike(b.step.pods)
	gpus, wanted := pods[0].shape.Amounts[model.GPU], int64(len(pods))
	if gpus == 0 || q.pool.root.backgrounds > 0 || q.pool.mostFreeGPUs() >= gpus || !q.pool.chargesInFull() {
		return true
	}
	known := q.lastSeatCount
	if answers := known.roomVersion == b.roomVersion && known.priority >= priority && known.gpus <= gpus; answers && known.seats < wanted {
		return false
	}
	seats := b.countSeats(gpus, wanted)
	if seats < wanted {
		q.lastSeatCount = seatCount{b.roomVersion, priority, gpus, seats}
	}
	return seats >= wanted
}

// countSeats stops once it has found enough.
func (b *bid) countSeats(gpus, enough int64) (seats int64) {
	q, w := b.claimant.queue, b.newWalk()
	count := func(g *group) (isEnough bool) {
		b.waste(1)
		for p := range g.pods() {
			n := p.node
			if !p.state.allocated() || n.pool == nil {
				continue
			}
			if w.reaches(n) {
				n.spareGPUs = n.free()[model.GPU]
			}
			n.spareGPUs += p.shape.Amounts[model.GPU]
			if n.spareGPUs >= gpus {
				seats, n.spareGPUs = seats+n.spareGPUs/gpus, n.spareGPUs%gpus
			}
		}
		return seats >= enough
	}
	for _, t := range slices.Backward(q.tranches) {
		if t.priority >= b.claimant.priority {
			continue
		}
		for m := range t.members.All() {
			if count(m.group) {
				return seats
			}
		}
	}
	for _, g := range q.starting {
		if isCounted := g.charge.evictable; !isCounted && g.priority < b.claimant.priority && count(g) {
			break
		}
	}
	return seats
}
