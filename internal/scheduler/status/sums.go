package status

import (
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// sums is what some pods ask for and hold.
type sums struct {
	requested, allocated tally
	// nonPreemptible is, for a group, only its core: all of a protected group counts anyway.
	nonPreemptible tally
}

func (s *sums) add(other sums, sign int) {
	s.requested.add(other.requested, sign)
	s.allocated.add(other.allocated, sign)
	s.nonPreemptible.add(other.nonPreemptible, sign)
}

func (g *groupState) total() sums {
	total := g.sums
	if g.protected {
		total.nonPreemptible = g.allocated
	}
	return total
}

func (r *Reporter) countInQueue(g *groupState, sign int) {
	if g.queue == "" || len(g.requested) == 0 {
		return
	}
	s := r.queueSums[g.queue]
	if s == nil {
		s = &sums{}
		r.queueSums[g.queue] = s
	}
	if s.add(g.total(), sign); len(s.requested) == 0 {
		delete(r.queueSums, g.queue)
	}
}

// part is what one pod adds to one group.
type part struct {
	group model.GroupID
	sums
}

func (r *Reporter) partOf(pod *corev1.Pod) (p part) {
	if pod == nil {
		return p
	}
	if p.group = r.GroupOf(pod); p.group != "" && pod.Status.Phase != corev1.PodSucceeded {
		if p.requested = r.kinds.tally(pod.Namespace, translate.RequestsWithFraction(pod)); pod.Spec.NodeName != "" {
			p.allocated = p.requested
		}
	}
	return p
}

func (r *Reporter) podChanged(before, after *corev1.Pod) {
	r.replace(r.partOf(before), r.partOf(after))
	switch {
	case before == nil:
		r.kinds.countPods(after.Namespace, +1)
	case after == nil:
		r.kinds.countPods(before.Namespace, -1)
	}
}

// Claimed notes the GPUs that a pod has through its claims, which its own spec
// does not show. Calls for one pod must not overlap.
func (r *Reporter) Claimed(pod *corev1.Pod, gpus corev1.ResourceList) {
	var is part
	if len(gpus) > 0 {
		if is.group, is.requested = r.GroupOf(pod), r.kinds.tally(pod.Namespace, gpus); pod.Spec.NodeName != "" {
			is.allocated = is.requested
		}
	}
	r.mu.Lock()
	was := r.claimed[pod.UID]
	if r.claimed[pod.UID] = is; is.group == "" {
		delete(r.claimed, pod.UID)
	}
	r.mu.Unlock()
	r.replace(was, is)
}

func (r *Reporter) replace(was, is part) {
	if was.group == is.group && len(was.allocated) == len(is.allocated) && was.requested.equal(is.requested) {
		return
	}
	count := func(p part, sign int) {
		if p.group != "" {
			r.change(p.group, func(g *groupState) {
				g.pods += sign
				g.add(p.sums, sign)
			})
			r.recordLane.Mark(string(p.group))
		}
	}
	count(is, +1)
	count(was, -1)
	r.queueLane.Mark(allQueues)
}

// Charge notes the queue that a stored group is charged to, and whether all of it is non-preemptible.
func (r *Reporter) Charge(id model.GroupID, queue string, protected bool) {
	changed := false
	r.change(id, func(g *groupState) {
		changed = g.queue != queue || g.protected != protected || g.pods == 0 // the last, to have it forgotten
		g.queue, g.protected = queue, protected
	})
	if changed {
		r.recordLane.Mark(string(id))
		r.queueLane.Mark(allQueues)
	}
}

// Core notes the pods that make up a semi-preemptible group's minimum.
func (r *Reporter) Core(id model.GroupID, pods []*corev1.Pod) {
	var names []string
	var held tally
	r.mu.Lock()
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			names = append(names, pod.Name)
			held.add(r.kinds.tally(pod.Namespace, translate.RequestsWithFraction(pod)), +1)
			held.add(r.claimed[pod.UID].allocated, +1)
		}
	}
	r.mu.Unlock()
	r.change(id, func(g *groupState) { g.core, g.nonPreemptible = names, held })
	r.recordLane.Mark(string(id))
	r.queueLane.Mark(allQueues)
}
