// Package stocktest stands in for the watches and the scheduler's loop, for tests that need no API server.
package stocktest

import (
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
	"allot.sh/allot/internal/scheduler/translate"
)

// Queue is the queue of every group.
const Queue = "team"

// Loop keeps the fact of each pod and node. A pod's UID is its name, and its group is its label "group", or else its name.
type Loop struct {
	Tracker *stock.Tracker
	// The describers and Forget stand for the part of the inventory under test.
	DescribePod  func(*corev1.Pod, *model.Pod)
	DescribeNode func(*corev1.Node, *model.Node)
	Forget       func(types.UID)

	Pods      *Source[*corev1.Pod]
	Nodes     *Source[*corev1.Node]
	PodFacts  map[string]model.Pod
	NodeFacts map[string]model.Node
	Retries   int
	Warnings  []string

	t      testing.TB
	mu     sync.Mutex
	posted []func()
}

// NewLoop returns a Loop with no pods and no nodes.
func NewLoop(t testing.TB) *Loop {
	l := &Loop{t: t, PodFacts: map[string]model.Pod{}, NodeFacts: map[string]model.Node{}}
	l.Tracker, l.Pods, l.Nodes = stock.NewTracker(l), NewSource[*corev1.Pod](l), NewSource[*corev1.Node](l)
	l.Pods.OnChange(func(before, after *corev1.Pod) {
		if after != nil {
			l.RereadPod(after.UID)
			return
		}
		delete(l.PodFacts, before.Name)
		l.Tracker.Forget(before.UID)
		l.Forget(before.UID)
		l.Tracker.Settle()
	})
	l.Nodes.OnChange(func(_, after *corev1.Node) { l.RereadNode(after.Name) })
	return l
}

// Post implements [stock.Loop].
func (l *Loop) Post(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.posted = append(l.posted, apply)
}

// Drain runs what has been posted.
func (l *Loop) Drain() {
	l.mu.Lock()
	posted := l.posted
	l.posted = nil
	l.mu.Unlock()
	for _, apply := range posted {
		apply()
		l.Drain()
	}
}

// RereadPod implements [stock.Loop].
func (l *Loop) RereadPod(uid types.UID) {
	pod := l.Pods.ByKey(string(uid))
	if pod == nil {
		return
	}
	m := translate.Membership{Group: pod.Name}
	if group, ok := pod.Labels["group"]; ok {
		m.Group = group
	}
	fact := translate.Pod(pod, m)
	l.Tracker.Forget(uid)
	l.DescribePod(pod, &fact)
	l.Tracker.Described(uid, &fact)
	l.PodFacts[pod.Name] = fact
}

// RereadPods implements [stock.Loop].
func (l *Loop) RereadPods(affected func(*corev1.Pod) bool) {
	for _, pod := range l.Pods.objects {
		if affected(pod) {
			l.RereadPod(pod.UID)
		}
	}
}

// RereadNode implements [stock.Loop].
func (l *Loop) RereadNode(name string) {
	if node := l.Nodes.ByKey(name); node != nil && l.DescribeNode != nil {
		fact := translate.Node(node)
		fact.Sharing = true
		l.DescribeNode(node, &fact)
		l.NodeFacts[name] = fact
	}
}

// Retry implements [stock.Loop].
func (l *Loop) Retry() { l.Retries++ }

// Queue implements [stock.Loop].
func (*Loop) Queue(model.GroupID) string { return Queue }

// Warn implements [stock.Loop].
func (l *Loop) Warn(pod *corev1.Pod, reason, message string) {
	l.Warnings = append(l.Warnings, fmt.Sprintf("%s %s: %s", pod.Name, reason, message))
}

// Source is a [stock.Source] that a test fills. Its objects have no namespace.
type Source[T kube.Object] struct {
	loop     *Loop
	objects  map[string]T
	handlers []func(before, after T)
}

// NewSource returns an empty Source.
func NewSource[T kube.Object](l *Loop) *Source[T] {
	return &Source[T]{loop: l, objects: map[string]T{}}
}

// ByKey implements [stock.Source].
func (s *Source[T]) ByKey(key string) T { return s.objects[key] }

// OnChange implements [stock.Source].
func (s *Source[T]) OnChange(handle func(before, after T)) { s.handlers = append(s.handlers, handle) }

// Set adds or replaces an object, given as the fields of its manifest.
func (s *Source[T]) Set(name, fields string, args ...any) {
	s.loop.t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte("{"+fmt.Sprintf(fields, args...)+"}"), &object); err != nil {
		s.loop.t.Fatal(err)
	}
	object.SetName(name)
	object.SetUID(types.UID(name))
	before := s.objects[name]
	s.objects[name] = object
	s.announce(before, object)
}

// Remove deletes an object.
func (s *Source[T]) Remove(name string) {
	var none T
	before := s.objects[name]
	delete(s.objects, name)
	s.announce(before, none)
}

func (s *Source[T]) announce(before, after T) {
	for _, handle := range s.handlers {
		handle(before, after)
	}
	s.loop.Drain()
}

// IDs converts pods' names.
func IDs(names ...string) (ids []model.PodID) {
	for _, name := range names {
		ids = append(ids, model.PodID(name))
	}
	return ids
}
