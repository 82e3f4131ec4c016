package scheduler

import (
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/model"
)

// parallelSuspensions is few, because the workloads' controllers have rate limits of their own.
const parallelSuspensions = 16

// suspend stops the groups that go whole by suspending their workloads, where it
// can, and returns the victims that are left. It takes either the groups that
// have a disruption budget or those that have none.
func (s *Scheduler) suspend(victims []victim, rule model.Rule, guarded bool) []victim {
	if s.Suspend == nil {
		return victims
	}
	groups, hasBudget := map[model.GroupID][]*corev1.Pod{}, map[model.GroupID]bool{}
	byPod := map[*corev1.Pod]victim{}
	for _, v := range victims {
		if v.Whole {
			groups[v.Group], byPod[v.pod] = append(groups[v.Group], v.pod), v
			hasBudget[v.Group] = hasBudget[v.Group] || v.Guarded
		}
	}
	var stopped sync.Map
	var suspensions errgroup.Group
	suspensions.SetLimit(parallelSuspensions)
	for id, pods := range groups {
		if hasBudget[id] != guarded {
			continue
		}
		suspensions.Go(func() error {
			for _, pod := range s.Suspend(s.writer.ctx, pods, rule == model.RuleRunLimit, byPod[pods[0]].Insist) {
				stopped.Store(pod, true)
				v := byPod[pod]
				if options := deletion(pod, v.Grace); options.GracePeriodSeconds != nil {
					s.shortenGrace(pod, options) // its controller has given it all that it asks for
				}
				if rule == model.RuleRunLimit {
					v.message += ". The workload is suspended; to go on, raise the limit and resume it"
				}
				s.announceEviction(v, rule)
			}
			return nil
		})
	}
	_ = suspensions.Wait() // what was not stopped is evicted
	return slices.DeleteFunc(victims, func(v victim) bool { _, ok := stopped.Load(v.pod); return ok })
}
