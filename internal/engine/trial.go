package engine

import "allot.sh/allot/internal/engine/bitset"

// trial is the undo log. It changes nodes' loads and the tallies of what is
// taken, and never a pod's state; undoing is subtraction and cannot fail.
// Between attempts it is empty.
type trial struct {
	seats  []seat
	pieces []piece
}

// seat is a pod tried on a node: one of the claimant's, or a victim that is being moved.
type seat struct {
	pod    *pod
	node   *node // nil once the seat has been given up
	views  []view
	within bitset.Set // where else it could go; nil for anywhere
}

// mark is a point to which a trial can be undone.
type mark struct{ seats, pieces int }

func (t *trial) mark() mark { return mark{len(t.seats), len(t.pieces)} }

func (t *trial) seat(s seat) {
	s.node.giveDevices(s.pod, s.views)
	t.seatOn(s, s.pod.devices)
}

func (t *trial) seatOn(s seat, devices []*device) {
	s.pod.devices = devices
	s.node.count(s.pod, s.views, +1)
	t.seats = append(t.seats, s)
}

// take adds a piece, lifting its pods off one node or, given nil, off all.
func (t *trial) take(pc piece, on *node) {
	t.pieces = append(t.pieces, pc)
	taken := &t.pieces[len(t.pieces)-1] // pc itself would escape to the heap
	if taken.pods > 1 {
		taken.lifted = taken.members(on)
	}
	taken.setSpared(false)
}

func (t *trial) undo(to mark) {
	for _, s := range t.seats[to.seats:] {
		if s.node != nil {
			s.node.count(s.pod, s.views, -1)
		}
	}
	for i := to.pieces; i < len(t.pieces); i++ {
		if pc := &t.pieces[i]; !pc.spared {
			pc.count(-1)
		}
	}
	t.seats, t.pieces = t.seats[:to.seats], t.pieces[:to.pieces]
}

// finish undoes the trial and returns what was in it, which lasts until the next one.
func (t *trial) finish() ([]seat, []piece) {
	seats, pieces := t.seats, t.pieces
	t.undo(mark{})
	kept := seats[:0]
	for _, s := range seats {
		if s.node != nil {
			kept = append(kept, s)
		}
	}
	return kept, pieces
}

// sound reports whether the seated pod still fits where it is.
func (s *seat) sound() bool {
	s.node.count(s.pod, s.views, -1)
	defer s.node.count(s.pod, s.views, +1)
	return s.node.fitsOn(s.pod, s.pod.devices, s.views)
}

// shift moves the seat to another node, or to none. A fraction gets the given devices, or else the best.
func (s *seat) shift(to *node, devices []*device) {
	if s.node != nil {
		s.node.count(s.pod, s.views, -1)
	}
	if s.node = to; to != nil {
		if s.pod.devices = devices; devices == nil {
			to.giveDevices(s.pod, s.views)
		}
		to.count(s.pod, s.views, +1)
	}
}
