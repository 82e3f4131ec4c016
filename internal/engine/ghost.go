package engine

import "allot.sh/allot/internal/model"

// When a queue goes or turns invalid, its work keeps running, and must stay on the
// books and within reach. So it is charged to a ghost: a queue of the same name at
// the top of the pool, with no quota and a limit of nothing. The usual rules then
// let any queue that is within its share reclaim from it.

// ghostFor returns the ghost for a group whose home has no queue; nil if it has no pod in a pool.
func (e *Engine) ghostFor(g *group) *queue {
	var in *pool
	for p := range g.pods() {
		onNode := p.state != held && p.node != nil && p.node.pool != nil
		if onNode && (in == nil || p.node.Pool < in.name) {
			in = p.node.pool
		}
	}
	if in == nil {
		return nil
	}
	home := model.Home{Queue: g.home.Queue, Pool: in.name}
	if e.ghosts[home] == nil {
		q := &queue{Queue: model.Queue{Name: home.Queue, Pool: home.Pool}, ghost: true, pool: in, parent: in.root}
		in.root.children = append(in.root.children, q)
		in.root.division.shares = nil
		e.ghosts[home] = q
	}
	return e.ghosts[home]
}

// dismissGhosts removes those that have no work left.
func (e *Engine) dismissGhosts() {
	for home, q := range e.ghosts {
		if len(q.users) == 0 {
			q.parent.children = without(q.parent.children, q)
			q.parent.unsorted = without(q.parent.unsorted, q)
			q.parent.division.shares = nil
			delete(e.ghosts, home)
		}
	}
}

// namesakes returns the queues that share a name, and so their accounts in the ledger.
func (e *Engine) namesakes(name string) []*queue {
	var all []*queue
	if living := e.queues[name]; living != nil && living.parent != nil {
		all = append(all, living)
	}
	for _, p := range e.pools {
		if ghost := e.ghosts[model.Home{Queue: name, Pool: p.name}]; ghost != nil {
			all = append(all, ghost)
		}
	}
	return all
}

// forsaken reports whether the group's PodGroup or queue has gone.
func (g *group) forsaken() bool { return g.Orphaned || (g.queue != nil && g.queue.ghost) }
