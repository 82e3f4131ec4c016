package scheduler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
)

// A hold is stored as its pod's status.nominatedNodeName, so that it outlives a crash.

// afterEarlierClaims runs the task once the group's earlier ones are done, so
// that its holds are written and cleared in the order decided.
func (s *Scheduler) afterEarlierClaims(id model.GroupID, task func()) {
	before, finished := s.lastClaim[id], make(chan struct{})
	s.lastClaim[id] = finished
	s.writer.tasks.Go(func() {
		if before != nil {
			<-before
		}
		if !s.writer.stopping.Load() {
			task()
		}
		close(finished)
		s.inbox.Post(func() {
			if s.lastClaim[id] == finished {
				delete(s.lastClaim, id)
			}
		})
	})
}

// recordHolds reports whether every hold was stored.
func (s *Scheduler) recordHolds(holds []placed) bool {
	return s.writer.each(len(holds), func(i int) bool {
		h := holds[i]
		if err := s.nominate(h.pod, h.Node); err != nil {
			s.log.Warn("cannot record held room", "pod", name(h.pod), "node", h.Node, "error", err)
			return false
		}
		s.Reporter.PodEvent(h.pod, corev1.EventTypeNormal, "Pipelined", fmt.Sprintf("Pod %s was pipelined to node %s", name(h.pod), h.Node))
		return true
	}, func(int) {})()
}

// release clears the record of holds that have lapsed. One that is left behind
// does no harm, since a restart checks each hold again.
func (s *Scheduler) release(ids []model.PodID) {
	byGroup := map[model.GroupID][]*corev1.Pod{}
	for _, pod := range s.podsByID(ids) {
		byGroup[s.mirror.GroupOf(pod)] = append(byGroup[s.mirror.GroupOf(pod)], pod)
	}
	for id, pods := range byGroup {
		s.afterEarlierClaims(id, func() {
			s.writer.each(len(pods), func(i int) bool {
				_ = s.nominate(pods[i], "")
				return true
			}, nil)()
		})
	}
}

func (s *Scheduler) nominate(pod *corev1.Pod, node string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"nominatedNodeName":%q}}`, pod.UID, node)
	return s.persist(pod, func(ctx context.Context) error {
		return s.Cluster.PatchPodStatus(ctx, pod, types.MergePatchType, patch)
	}, func(now *corev1.Pod) bool { return now.Status.NominatedNodeName == node })
}
