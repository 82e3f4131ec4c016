package engine

import "allot.sh/allot/internal/model"

// Share returns where one queue stood at the end of the last pass.
func (e *Engine) Share(name string) model.Share {
	if q := e.queues[name]; q != nil {
		return q.share()
	}
	return model.Share{Queue: name}
}

// Gang returns how many pods a group has on nodes, and the fewest that meet its minimum.
func (e *Engine) Gang(id model.GroupID) (running, minimum int) {
	if g := e.groups[id]; g != nil {
		return g.placed(), g.root.minPods()
	}
	return 0, 0
}

// Intact reports whether a gang will have its running minimum once the pods that have room are bound.
func (e *Engine) Intact(id model.GroupID) bool {
	g := e.groups[id]
	return g == nil || !g.valid() || g.root.intact(expected)
}

// Preemptibility returns which of a group's pods may be evicted.
func (e *Engine) Preemptibility(id model.GroupID) model.Preemptibility {
	return e.Terms(id).Preemptibility
}
