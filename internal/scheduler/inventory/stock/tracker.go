// Package stock is what the parts of the inventory share: copies of watched
// objects that belong to the scheduler's loop, and a record of which pod read
// which object, so that a change has only those pods described again.
package stock

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
)

// Loop is the scheduler's loop.
type Loop interface {
	// Post runs a function in the loop. The other methods may be called only there.
	Post(func())
	// RereadPod, RereadPods and RereadNode have facts described again, at once.
	RereadPod(types.UID)
	RereadPods(affected func(*corev1.Pod) bool)
	RereadNode(name string)
	// Retry has waiting pods tried again.
	Retry()
	// Queue returns the queue that a group is charged to.
	Queue(model.GroupID) string
	// Warn records a warning event about a pod.
	Warn(pod *corev1.Pod, reason, message string)
}

// Topic names something that a pod's fact can depend on.
type Topic struct{ Kind, Name string }

// Tracker keeps facts current. Only Do may be called outside the loop.
type Tracker struct {
	Loop

	mu      sync.Mutex
	changes []func()

	topics  map[types.UID][]Topic
	readers Index[Topic, types.UID]
	// waiting holds the stocked pods that have no node: only they can gain from a Retry.
	waiting    map[types.UID]bool
	stalePods  map[types.UID]bool
	staleNodes map[string]bool
	// staleWhere selects further stale pods, which cost nothing to track until then.
	staleWhere []func(*corev1.Pod) bool
	retry      bool
	// rereading keeps the description of one pod from starting within that of another.
	rereading bool
}

// NewTracker returns a Tracker that knows no pods.
func NewTracker(loop Loop) *Tracker {
	return &Tracker{
		Loop: loop, topics: map[types.UID][]Topic{}, readers: Index[Topic, types.UID]{},
		waiting: map[types.UID]bool{}, stalePods: map[types.UID]bool{}, staleNodes: map[string]bool{},
	}
}

// Do makes a change in the loop. A burst of changes has each fact described once, after all of them.
func (t *Tracker) Do(change func()) {
	t.mu.Lock()
	t.changes = append(t.changes, change)
	first := len(t.changes) == 1
	t.mu.Unlock()
	if first {
		t.Post(t.apply)
	}
}

func (t *Tracker) apply() {
	t.mu.Lock()
	changes := t.changes
	t.changes = nil
	t.mu.Unlock()
	for _, change := range changes {
		change()
	}
	for _, name := range take(t.staleNodes) {
		t.RereadNode(name)
	}
	if tests := t.staleWhere; tests != nil {
		t.staleWhere, t.rereading = nil, true
		t.RereadPods(func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(tests, func(stale func(*corev1.Pod) bool) bool { return stale(pod) })
		})
		t.rereading = false
	}
	t.Settle()
	if t.retry && len(t.waiting) > 0 {
		t.Retry()
	}
	t.retry = false
}

// Settle has the stale pods described again.
func (t *Tracker) Settle() { t.settleAround("") }

// settleAround puts off the one pod whose description is under way.
func (t *Tracker) settleAround(describing types.UID) {
	if t.rereading {
		return
	}
	t.rereading = true
	for len(t.stalePods) > 0 {
		for _, uid := range take(t.stalePods) {
			if uid == describing {
				t.Do(func() { t.PodChanged(uid) })
			} else {
				t.RereadPod(uid)
			}
		}
	}
	t.rereading = false
}

func take[K ~string](set map[K]bool) []K {
	if len(set) == 0 {
		return nil
	}
	defer clear(set)
	return slices.Sorted(maps.Keys(set))
}

// Depend notes that a pod's fact was made from a topic.
func (t *Tracker) Depend(pod types.UID, topic Topic) {
	if t.readers.Add(topic, pod) {
		t.topics[pod] = append(t.topics[pod], topic)
	}
}

// Described ends the description of a pod. One pod's fact can change another's, as when they share a claim.
func (t *Tracker) Described(pod types.UID, fact *model.Pod) {
	if fact.Needs.Stocked && fact.Node == "" {
		t.waiting[pod] = true
	}
	delete(t.stalePods, pod)
	t.settleAround(pod)
}

// Forget drops what a pod depends on.
func (t *Tracker) Forget(pod types.UID) {
	for _, topic := range t.topics[pod] {
		t.readers.Remove(topic, pod)
	}
	delete(t.topics, pod)
	delete(t.waiting, pod)
}

// Changed makes stale the pods that depend on a topic.
func (t *Tracker) Changed(topic Topic) {
	for pod := range t.readers[topic] {
		t.stalePods[pod] = true
	}
}

// PodChanged makes one pod stale.
func (t *Tracker) PodChanged(pod types.UID) { t.stalePods[pod] = true }

// PodsChanged, within Do, makes stale the pods that pass a test. It visits every pod.
func (t *Tracker) PodsChanged(stale func(*corev1.Pod) bool) {
	t.staleWhere = append(t.staleWhere, stale)
}

// NodeChanged, within Do, makes a node stale.
func (t *Tracker) NodeChanged(name string) { t.staleNodes[name] = true }

// StockChanged, within Do, says that a refusal may no longer hold.
func (t *Tracker) StockChanged() { t.retry = true }
