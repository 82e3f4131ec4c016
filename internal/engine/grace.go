package engine

import (
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

// An eviction gives a pod its queue's longest grace at most. A pod that its own user
// deletes has as long as it asks for, and lingers. It is hurried, down to that same
// grace, once it is in the way of what an administrator has set.

const (
	// hurrySlack keeps a deadline that is only just too far off, as by another clock, from being changed.
	hurrySlack = 5 * time.Second
	// hurryAgain is when a pod is hurried once more, if its deadline has not moved.
	hurryAgain = 30 * time.Second
)

// grace returns how long the pod is given to stop if it is evicted.
func (p *pod) grace() time.Duration {
	if p.group == nil {
		return p.Grace
	}
	return min(p.Grace, p.group.maxGrace())
}

// goneBy returns when a leaving pod will have gone, if its room is wanted from some time.
func (p *pod) goneBy(wanted time.Time) time.Time {
	switch {
	case p.Deadline.IsZero():
		return wanted.Add(p.grace())
	case p.group == nil:
		return p.Deadline
	}
	return model.Sooner(p.Deadline, wanted.Add(p.group.maxGrace()+hurrySlack))
}

func (e *Engine) hurryLingerers() {
	if len(e.holding)+len(e.draining) == 0 {
		return
	}
	for d := range e.clock.deadlines.All() {
		p := d.pod
		lingers := p.goneBy(e.now).Before(p.Deadline)
		if lingers && !e.now.Before(p.hurried.Add(hurryAgain)) && p.isInTheWay() {
			p.hurried = e.now
			e.out.Hurried = append(e.out.Hurried, model.Hurry{Pod: p.ID, Grace: p.group.maxGrace()})
		}
	}
}

// isInTheWay reports whether a leaving pod holds up a forced drain, another queue's work on its node, or work under its limits.
func (p *pod) isInTheWay() bool {
	g, n := p.group, p.node
	waitsHere := func(other *pod) bool {
		isAnothers := other.state == held && other.group != nil && other.group.queue != g.queue
		return isAnothers && (len(other.devices) > 0 || !n.fitsBesideDevices(other, presentOnly))
	}
	return (n.Drain != "" && n.Forced) || slices.ContainsFunc(n.pods, waitsHere) || (g.queue != nil && g.leavingPassesLimit(model.Amounts{}, p.charge))
}

// cutGrace returns the longest grace of the leaving pods on the group's held nodes that asked for more; zero if none did.
func (g *group) cutGrace() (longest time.Duration) {
	for p := range g.pods() {
		if p.state != held {
			continue
		}
		for _, other := range p.node.pods {
			if other.state == leaving && other.grace() < other.Grace && other.group.queue != g.queue {
				longest = max(longest, other.grace())
			}
		}
	}
	return longest
}
