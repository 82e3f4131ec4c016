package engine

import "allot.sh/allot/internal/model"

// A short cut (shortcuts.go) for preemption. A queue's lower priorities are often spread too thinly
// over the nodes to make room for a large pod. Counting that once answers for all its lines.

// seatCount is for how many pods of so many GPUs there would be room, if a queue lost all its work below a priority.
type seatCount struct {
	nodeVersion, roomVersion, priority int
	gpus, seats                        int64
	gained                             int64 // the queue's, at the time
}

// atMost returns no less than the seats that there are now. Each GPU that is free, or that the queue has gained, may have added one.
func (c *seatCount) atMost(q *queue, roomVersion int) int64 {
	if c.roomVersion == roomVersion {
		return c.seats
	}
	return c.seats + (q.gained-c.gained+q.pool.wholeFreeGPUs()+model.OneGPU-1)/model.OneGPU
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
	answers := known.nodeVersion == b.nodeVersion && known.priority >= priority && known.gpus <= gpus
	if answers && known.atMost(q, b.roomVersion) < wanted {
		return false
	}
	seats := b.countSeats(gpus, wanted)
	if seats < wanted {
		q.lastSeatCount = seatCount{b.nodeVersion, b.roomVersion, priority, gpus, seats, q.gained}
	}
	return seats >= wanted
}

// countSeats stops once it has found enough.
func (b *bid) countSeats(gpus, enough int64) (seats int64) {
	w, priority := b.newWalk(), b.claimant.priority
	countPod := func(p *pod) bool {
		n := p.node
		if !p.state.allocated() || n.pool == nil {
			return true
		}
		if w.reaches(n) {
			n.spareGPUs = max(0, n.free()[model.GPU])
		}
		n.spareGPUs += p.shape.Amounts[model.GPU]
		if n.spareGPUs >= gpus {
			seats, n.spareGPUs = seats+n.spareGPUs/gpus, n.spareGPUs%gpus
		}
		return seats < enough
	}
	isOutranked := func(t *tranche) bool { return t.priority < priority }
	b.claimant.queue.eachVictim(isOutranked, func(g *group) bool {
		b.waste(1)
		return g.priority >= priority || g.eachPod(countPod)
	})
	return seats
}
