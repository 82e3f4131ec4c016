package engine

import "allot.sh/allot/internal/model"

// blockersInTime lists what budgets, contracts and plans have to do with a line's wait.
// If its step fits, they are the whole story.
func (e *Engine) blockersInTime(g *group, l *line, fits bool) (reasons []model.Reason) {
	q, steps := g.queue, e.priced(&g.step, g.queue.pool)
	s := &steps[len(steps)-1]
	if l.obstacles.lane {
		share := model.Share{Allocated: model.Amounts{model.GPU: q.pool.root.locked}, Limit: model.Amounts{model.GPU: e.mayLock(q.pool)}}
		reasons = append(reasons, model.Reason{Code: model.LaneKept, Resource: model.GPU, Step: s.amounts, Share: share})
	}
	kept := fits && !l.obstacles.lane
	if !fits && (q.pool.root.bounded > 0 || l.obstacles.plan != "") {
		p, _ := e.foresee(g, *s, &line{}, nil, false)
		contracts := false
		for i := range e.trial.pieces {
			pc := &e.trial.pieces[i]
			contracts = contracts || !pc.spared && pc.ground != model.NoRule && pc.group.underContract
		}
		e.trial.undo(mark{})
		if kept = p.Due.Equal(e.now); contracts && p.Due.After(e.now) {
			reasons = append(reasons, model.Reason{Code: model.Contracted, Until: p.Due})
		}
	}
	if senior := e.groups[l.obstacles.plan]; kept && senior != nil && senior.plan != nil {
		reasons = append(reasons, model.Reason{Code: model.Planned, Text: string(senior.ID), Queue: senior.queue.Name, Until: senior.History.Plan.Start})
	}
	if own := q.outrankedAt(g); !fits && own != nil {
		reasons = append(reasons, model.Reason{Code: model.Outranked, Queue: own.Name, Ratio: own.standing, Free: g.contract == 0})
	}
	return reasons
}

// outrankedAt returns the lowest queue, from this one up, that has a rival whose GPUs the group cannot take even once their contracts end.
func (q *queue) outrankedAt(g *group) *queue {
	for own := q; own.parent != nil; own = own.parent {
		for _, other := range own.parent.children {
			if other != own && own.rivals(other) && other.allocated[model.GPU] > other.protected[model.GPU] &&
				(g.contract == 0 || other.contracted > 0 && !own.displaces(other)) {
				return own
			}
		}
	}
	return nil
}
