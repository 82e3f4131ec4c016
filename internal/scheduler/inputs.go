package scheduler

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"

	kai "allot.sh/allot/api/kai/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/cluster"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/facts"
	"allot.sh/allot/internal/grouper"
)

// follow has the loop call set for each new or changed object, and remove for each that has gone.
func follow[T cluster.Object](s *Scheduler, watch *cluster.Watch[T], set, remove func(T)) {
	var none T
	watch.OnChange(func(before, after T) {
		if after == none {
			s.inbox.post(func() { remove(before) })
		} else {
			s.inbox.post(func() { set(after) })
		}
	})
}

func (s *Scheduler) watch() {
	c, e := s.Cluster, s.engine
	follow(s, c.Pods, s.setPod, s.removePod)
	follow(s, c.Groups, s.setGroup, s.removeGroup)
	follow(s, c.Nodes, s.setNode, func(node *corev1.Node) { e.RemoveNode(node.Name) })
	follow(s, c.Topologies,
		func(topology *kai.Topology) { e.SetTopology(facts.Topology(topology)) },
		func(topology *kai.Topology) { e.RemoveTopology(topology.Name) })
	follow(s, c.Queues,
		func(queue *v2.Queue) { e.SetQueue(facts.Queue(queue)); s.org.CatchUp(queue); s.readOrg() },
		func(queue *v2.Queue) { e.RemoveQueue(queue.Name) })
	follow(s, c.Budgets,
		func(pdb *policyv1.PodDisruptionBudget) { e.SetDisruptionBudget(facts.DisruptionBudget(pdb)) },
		func(pdb *policyv1.PodDisruptionBudget) { e.RemoveDisruptionBudget(pdb.Namespace, pdb.Name) })
	c.Classes.OnChange(func(_, _ *schedulingv1.PriorityClass) { s.inbox.post(s.readClasses) })
	c.Namespaces.OnChange(func(before, after *corev1.Namespace) {
		if before != nil && after != nil && !maps.Equal(before.Labels, after.Labels) {
			s.inbox.post(func() { s.rereadPods(func(pod *corev1.Pod) bool { return pod.Namespace == after.Name }) })
		}
	})
}

// readClasses takes in the priority classes, and if they have changed, every group again.
func (s *Scheduler) readClasses() {
	classes := facts.Classes{}
	for _, class := range s.Cluster.Classes.List() {
		classes[class.Name] = class
	}
	if !maps.Equal(classes, s.classes) {
		s.classes = classes
		s.rereadGroups()
	}
}

// readOrg takes in the pools' settings and every group again, if the organisation has changed.
func (s *Scheduler) readOrg() {
	if s.orgChanged.Swap(false) {
		s.engine.SetPools(s.org.Pools())
		s.rereadGroups()
	}
}

func (s *Scheduler) rereadGroups() {
	for _, group := range s.groups {
		s.setGroup(group)
	}
}

// loop is what the inventory may ask of the scheduler.
type loop struct{ *Scheduler }

func (l loop) Post(apply func()) { l.inbox.post(apply) }
func (l loop) Retry()            { l.engine.Retry() }

func (l loop) Queue(id engine.GroupID) string { return l.engine.Home(id).Queue }

func (l loop) Warn(pod *corev1.Pod, reason, message string) {
	l.Reporter.PodEvent(pod, corev1.EventTypeWarning, reason, message)
}

func (l loop) RereadPods(affected func(*corev1.Pod) bool) { l.rereadPods(affected) }

func (l loop) RereadPod(uid types.UID) {
	if pod := l.pods[engine.PodID(uid)]; pod != nil {
		l.setPod(pod)
	}
}

func (l loop) RereadNode(name string) {
	if node := l.Cluster.Nodes.Get("", name); node != nil {
		l.setNode(node)
	}
}

func (s *Scheduler) setNode(node *corev1.Node) {
	fact := facts.Node(node)
	s.inventory.DescribeNode(node, &fact)
	s.engine.SetNode(fact)
}

func (s *Scheduler) rereadPods(affected func(*corev1.Pod) bool) {
	for _, pod := range s.pods {
		if affected(pod) {
			s.setPod(pod)
		}
	}
}

func (s *Scheduler) setGroup(group *v2alpha2.PodGroup) {
	fact := facts.Group(group, s.classes)
	s.org.DescribeGroup(group, s.samples[fact.ID], &fact)
	s.groups[fact.ID] = group
	s.engine.SetGroup(fact)
	s.recordHome(fact.ID)
	if _, was := s.semi[fact.ID]; fact.Preemptibility == engine.SemiPreemptible {
		s.semi[fact.ID] = true
	} else if was {
		delete(s.semi, fact.ID)
		s.Reporter.Core(fact.ID, nil)
	}
}

// recordHome passes on where a stored group is charged.
func (s *Scheduler) recordHome(id engine.GroupID) {
	if group := s.groups[id]; group != nil && group.UID != "" {
		home := s.engine.Home(id)
		s.Reporter.Charge(id, home.Queue, s.engine.Preemptibility(id) == engine.NonPreemptible)
		if s.samples[id] != nil { // otherwise it may be another scheduler's
			s.org.RecordHome(group, home)
		}
	}
}

func (s *Scheduler) removeGroup(group *v2alpha2.PodGroup) {
	id := facts.GroupID(group.Namespace, group.Name)
	s.forgetGroup(id)
	// Deleting a lone pod's group must not take the pod out of its queue.
	for _, owner := range group.OwnerReferences {
		if pod := s.pods[engine.PodID(owner.UID)]; pod != nil {
			s.setPod(pod)
		}
	}
}

func (s *Scheduler) forgetGroup(id engine.GroupID) {
	delete(s.groups, id)
	delete(s.semi, id)
	delete(s.samples, id)
	s.engine.RemoveGroup(id)
}

// membership says which group a pod is in. Another scheduler's pod is in none.
func (s *Scheduler) membership(pod *corev1.Pod) (m facts.Membership) {
	if s.Ours(pod) {
		m.Group, m.Lone = grouper.GroupOf(pod)
	}
	return m
}

func (s *Scheduler) groupOf(pod *corev1.Pod) engine.GroupID {
	if m := s.membership(pod); m.Group != "" {
		return facts.GroupID(pod.Namespace, m.Group)
	}
	return ""
}

func (s *Scheduler) setPod(pod *corev1.Pod) {
	m := s.membership(pod)
	if m.Group == "" && (pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded) {
		s.removePod(pod) // it takes no room
		return
	}
	if namespace := s.Cluster.Namespaces.Get("", pod.Namespace); namespace != nil {
		m.NamespaceLabels = namespace.Labels
	}
	fact := facts.Pod(pod, m)
	fact.Reserves = s.sharing.Reserves(pod)
	s.inventory.DescribePod(pod, &fact)
	if old := s.pods[fact.ID]; old != nil && s.groupOf(old) != fact.Group {
		s.leaveGroup(old)
	}
	group, first := s.groups[fact.Group], m.Group != "" && s.samples[fact.Group] == nil
	if first {
		s.samples[fact.Group] = pod
	}
	if m.Lone && (group == nil || group.UID == "") {
		// A lone pod's group is formed here and stored later, so that no write comes before its bind.
		s.setGroup(grouper.LoneGroup(pod, func(class string) bool { return s.classes[class] != nil }))
	} else if first && group != nil {
		s.setGroup(group)
	}
	s.pods[fact.ID] = pod
	s.engine.SetPod(fact)
	s.coreMayChange(fact.Group)
}

// foresee takes in a pod that Allot has just created, unless the watch has already.
func (s *Scheduler) foresee(pod *corev1.Pod) {
	if s.pods[engine.PodID(pod.UID)] == nil {
		s.setPod(pod)
	}
}

func (s *Scheduler) removePod(pod *corev1.Pod) {
	id := engine.PodID(pod.UID)
	if old := s.pods[id]; old != nil {
		delete(s.pods, id)
		s.engine.RemovePod(id)
		s.inventory.ForgetPod(old)
		s.leaveGroup(old)
	}
}

func (s *Scheduler) leaveGroup(pod *corev1.Pod) {
	id := s.groupOf(pod)
	s.coreMayChange(id)
	if s.groups[id] == nil {
		delete(s.samples, id)
	}
	if group := s.groups[id]; group != nil && group.UID == "" && s.membership(pod).Lone {
		s.forgetGroup(id)
	}
}

func (s *Scheduler) coreMayChange(id engine.GroupID) {
	if _, semi := s.semi[id]; semi {
		s.semi[id] = true
	}
}
