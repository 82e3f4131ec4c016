package engine

// Share returns where one queue stood at the end of the last pass.
func (e *Engine) Share(name string) Share {
	if q := e.queues[name]; q != nil {
		return q.share()
	}
	return Share{Queue: name}
}

// Gang returns how many pods a group has on nodes, and the fewest that meet its minimum.
func (e *Engine) Gang(id GroupID) (running, minimum int) {
	if g := e.groups[id]; g != nil {
		return g.placed(), g.root.minPods()
	}
	return 0, 0
}

// Preemptibility returns which of a group's pods may be evicted.
func (e *Engine) Preemptibility(id GroupID) Preemptibility {
	if g := e.groups[id]; g != nil {
		return g.Preemptibility
	}
	return Preemptible
}
