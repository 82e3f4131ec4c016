package scheduler

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/model"
)

// victim is one eviction of a claim, with all that carrying it out needs.
type victim struct {
	model.Eviction
	pod   *corev1.Pod
	group *v2alpha2.PodGroup
	// first marks one victim of each group, so that the group is counted once.
	first bool
	// decided is the same for all of a claim's victims.
	decided time.Time
	notice
}

// claim stores a claim's holds and histories, and then evicts its victims. If a hold, a move
// or an eviction is refused it stops, and the engine plans again.
func (s *Scheduler) claim(c model.Claim) {
	holds, victims := s.resolve(c.Holds), s.victimsOf(c)
	s.afterEarlierClaims(c.Group, func() {
		recorded := s.recordHolds(holds)
		if recorded && c.Rule == model.RuleConsolidation {
			recorded = s.recordMoves(victims)
		}
		if !recorded {
			for _, v := range victims {
				s.evictionFailed(v)
			}
			return
		}
		if len(victims) > 0 {
			s.recordHistories(c, victims)
			s.log.Info("evicting", "rule", c.Rule, "for", c.Group, "pods", len(victims))
		}
		// Those that a disruption budget may save go first, one at a time.
		victims = s.suspend(victims, c.Rule, true)
		for len(victims) > 0 && victims[0].Guarded {
			if !s.evict(victims[0], c.Rule) {
				for _, v := range victims[1:] {
					s.evictionCancelled(v)
				}
				return
			}
			victims = victims[1:]
		}
		victims = s.suspend(victims, c.Rule, false)
		s.writer.each(len(victims), func(i int) bool { return s.evict(victims[i], c.Rule) }, func(i int) { s.evictionCancelled(victims[i]) })()
	})
}

func (s *Scheduler) victimsOf(c model.Claim) []victim {
	victims, seen := make([]victim, len(c.Evictions)), map[model.GroupID]bool{}
	notices, now := s.noticesFor(c), time.Now()
	for i, e := range c.Evictions {
		v := victim{Eviction: e, pod: s.mirror.Pod(e.Pod), group: s.mirror.Group(e.Group), first: !seen[e.Group], decided: now}
		v.notice, seen[e.Group] = notices(v), true
		victims[i] = v
	}
	return victims
}

// recordMoves stores the places held for the victims' replacements, and reports whether it could.
func (s *Scheduler) recordMoves(victims []victim) bool {
	return !slices.ContainsFunc(victims, func(v victim) bool {
		if !v.first {
			return false
		}
		err := s.writer.request(func(ctx context.Context) error { return s.Reporter.FlushHistory(ctx, v.Group) })
		if err != nil {
			s.log.Warn("cannot record a move", "group", v.Group, "error", err)
		}
		return err != nil
	})
}

// recordHistories tries to store what a restart must know of a claim's groups. The evictions go out whether or not it could.
func (s *Scheduler) recordHistories(c model.Claim, victims []victim) {
	groups := []model.GroupID{c.Group}
	for _, v := range victims {
		storedWithItsMoves := c.Rule == model.RuleConsolidation
		if v.first && v.Group != c.Group && !storedWithItsMoves {
			groups = append(groups, v.Group)
		}
	}
	s.Reporter.HastenHistories(s.writer.ctx, groups)
}

// evict goes through the Eviction API, which checks disruption budgets and marks the pod with DisruptionTarget.
func (s *Scheduler) evict(v victim, rule model.Rule) bool {
	err := s.persist(v.pod, func(ctx context.Context) error {
		err := write.Evict(ctx, s.Cluster.Kube, v.pod, deletion(v.pod, v.Grace))
		if v.Insist && keptByBudget(v, err) {
			return s.insist(ctx, v)
		}
		return err
	}, func(now *corev1.Pod) bool { return now.DeletionTimestamp != nil })
	switch {
	case apierrors.IsNotFound(err): // it has gone by itself
	case err != nil:
		s.log.Warn("cannot evict", "pod", name(v.pod), "error", err)
		s.evictionFailed(v)
		return false
	default:
		s.writer.rush.victimEvicted()
		s.announceEviction(v, rule)
		s.discountTry(v.pod)
	}
	return true
}

func (s *Scheduler) evictionFailed(v victim) {
	s.inbox.Post(func() { s.engine.EvictionFailed(v.Pod, time.Now().Round(0)) })
}

func (s *Scheduler) evictionCancelled(v victim) {
	s.inbox.Post(func() { s.engine.EvictionCancelled(v.Pod) })
}
