package engine

import "allot.sh/allot/internal/model"

// terms returns what the group's run is held to.
func (g *group) terms() model.Terms {
	t := model.Terms{
		Home: g.home, User: g.User, Priority: g.Priority, Preemptibility: g.Preemptibility,
		Contract: g.contract, RunLimit: g.RunLimit, Started: g.History.Started,
	}
	if g.Preemptibility == model.SemiPreemptible {
		t.Core = g.root.minPods()
	}
	return t
}
