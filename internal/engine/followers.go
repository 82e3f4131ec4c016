package engine

import (
	"cmp"
	"fmt"
	"slices"

	"allot.sh/allot/internal/model"
)

// Some operators make a gang's followers only once its leader has a node. While such a
// leader waits, stand-ins wait with it, so it starts only where the whole gang fits.
// Their seats then become vacancies (vacancy.go).

// labelTopology has one node label as its only level. It goes with the last group that uses it.
type labelTopology struct {
	topology
	refs int
}

// expectFollowers marks the new leaves that have followers, and keeps those near their leaders.
func (e *Engine) expectFollowers(g *group) {
	if len(g.Followers) == 0 || g.problem != "" {
		return
	}
	parts, count := g.partsByName(), 0
	for i := range g.Followers {
		f := &g.Followers[i]
		for _, name := range f.Subgroups {
			if parts[name] != nil {
				parts[name].eachLeaf(func(x *part) { x.followers = f })
			}
		}
	}
	g.root.eachLeaf(func(x *part) {
		if x.followers == nil || x.strength() <= x.ownLeaders() {
			x.followers = nil
			return
		}
		count += x.strength() - x.ownLeaders()
		e.keepNear(g, g.ledPart(x), x.followers.Near)
	})
	if count > maxStandIns {
		g.root.eachLeaf(func(x *part) { x.followers = nil })
		g.fault = &model.Reason{Code: model.InvalidGroup, Text: fmt.Sprintf("it has %d followers; the limit is %d", count, maxStandIns)}
	}
}

// keepNear has a part's pods share a value of a node label, unless it requires a level of its own.
func (e *Engine) keepNear(g *group, x *part, label string) {
	if label == "" || (x.locality != nil && x.locality.required > 0) {
		return
	}
	t := e.labelTopologies[label]
	if t == nil {
		t = &labelTopology{topology: topology{Topology: model.Topology{Name: label, Levels: []model.Level{{Label: label}}}}}
		e.labelTopologies[label] = t
	}
	t.refs++
	g.labelTopologies = append(g.labelTopologies, t)
	x.setLocality(&locality{topology: &t.topology, required: 1, preferred: 1})
}

func (e *Engine) releaseLabelTopologies(g *group) {
	for _, t := range g.labelTopologies {
		if t.refs--; t.refs == 0 {
			delete(e.labelTopologies, t.Name)
		}
	}
	g.labelTopologies = nil
}

// ownLeaders returns how many members of a leaf with followers are not among them.
func (x *part) ownLeaders() int {
	if x.followers.OwnLeader {
		return 1
	}
	return 0
}

// strength returns for how many members of a leaf room may be held.
func (x *part) strength() int {
	if x.followers == nil {
		return x.min
	}
	return max(x.min, x.ownLeaders()+x.followers.AtLeast)
}

func (x *part) unmadeFollowers() int {
	return x.strength() - max(x.ownLeaders(), living(x)+finished(x))
}

// ledPart returns the part that has the leader of a leaf's followers.
func (g *group) ledPart(x *part) *part {
	if x.followers.OwnLeader {
		return x
	}
	return &g.root
}

// awaitsLeader reports whether the leaf has followers whose leader has no node.
func (g *group) awaitsLeader(x *part) bool {
	switch {
	case x.followers == nil:
		return false
	case x.followers.OwnLeader:
		return x.count(binding, bound) == 0
	}
	return g.placed() == 0
}

// waitingLeaders returns, for each leaf that awaits its leader, the first pod that could be that.
func (g *group) waitingLeaders() map[*part]*pod {
	leaders, firsts := map[*part]*pod{}, map[*part]*pod{}
	g.root.eachLeaf(func(x *part) {
		if !g.awaitsLeader(x) || x.needsUnreadyPods() {
			return
		}
		led := g.ledPart(x)
		if _, sought := firsts[led]; !sought {
			firsts[led] = led.firstToStart()
		}
		leaders[x] = firsts[led]
	})
	return leaders
}

// needsUnreadyPods reports whether the leaf's minimum counts on pods that exist and cannot start. No stand-in may take their places.
func (x *part) needsUnreadyPods() bool {
	return max(x.min, living(x)+finished(x))-x.count(gated, refused) < x.min
}

// firstToStart prefers a pod that has room held, since its step may have passed over those before it.
func (x *part) firstToStart() (first *pod) {
	comesFirst := func(p *pod) bool {
		return first == nil || cmp.Or(compareFlags(p.state != held, first.state != held), p.Compare(first)) < 0
	}
	x.eachPod(func(p *pod) bool {
		if (p.state == waiting || p.state == held) && comesFirst(p) {
			first = p
		}
		return true
	})
	return first
}

// followerNeeds adds the leader's tolerations to those of the followers' template, since admission may give them to every pod.
func (x *part) followerNeeds(leader *pod) model.Needs {
	f := x.followers
	needs := model.Needs{Size: f.Size, OtherGPUs: f.OtherGPUs, Nodes: f.Nodes}
	needs.Nodes.Tolerations = slices.Concat(f.Nodes.Tolerations, leader.shape.filter.Tolerations)
	return needs
}

// withFollowers adds to a step the stand-ins that its leaders need beyond their minimum.
// Stand-ins alone may keep their room, but take none.
func (g *group) withFollowers(pods []*pod) (_ []*pod, extras int) {
	if len(pods) == 0 || (pods[0].wish == nil && !slices.ContainsFunc(pods, isReal)) {
		return nil, 0
	}
	inStep := make(map[*pod]bool, len(pods))
	for _, p := range pods {
		inStep[p] = true
	}
	for _, p := range g.standIns {
		follows := p.state == waiting && inStep[p.leader] && p.part == p.leader.part
		if follows && !inStep[p] && (p.wish == nil) == (p.leader.wish == nil) {
			pods, extras = append(pods, p), extras+1
		}
	}
	return pods, extras
}

// mayGoAhead reports whether a leader may start without its extras. Only nodes may be lacking, which an autoscaler
// adds once the followers exist. And a queue has one such leader at a time, or leaders could take all the nodes.
func (e *Engine) mayGoAhead(g *group, s *step) bool {
	q := g.queue
	return s.extras > 0 && q.unfollowed == 0 && q.overLimit(s) == nil && q.overQuota(s) == nil && !e.overPolicy(g, s)
}

func (s *step) withoutExtras() *step {
	lean := &step{pods: s.pods[:len(s.pods)-s.extras], protected: s.protected}
	lean.addUp()
	return lean
}

// isUnfollowed reports whether the group has a leader with room, and none for the followers beyond its minimum.
func (g *group) isUnfollowed() (lacks bool) {
	if len(g.Followers) > 0 {
		g.root.eachLeaf(func(x *part) { lacks = lacks || (x.satisfied(active) && active(x) < x.strength()) })
	}
	return lacks
}
