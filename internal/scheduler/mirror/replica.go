package mirror

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/sharing"
	"allot.sh/allot/internal/scheduler/translate"
)

// ReplicaOptions say how the scheduler of a cluster is set up.
type ReplicaOptions struct {
	Log      *slog.Logger
	Settings model.Settings
	// Names are all that pods may call Allot; there is at least one.
	Names []string
	// Namespace is Allot's own.
	Namespace string
	// Watches, unless nil, is a running cluster whose watches the replica shares. It must then be filled with Run.
	Watches *kube.Cluster
	DrainOn translate.DrainTriggers
}

// Replica knows what the scheduler knows, through a connection that
// only reads. Fill it with either Run or Load. It is safe for concurrent use.
type Replica struct {
	Cluster *kube.Cluster
	options ReplicaOptions
	synced  chan struct{}
	version atomic.Uint64

	// Whoever holds mu is the mirror's loop.
	mu      sync.Mutex
	mirror  *Mirror
	record  *record
	kaiPods int
	unread  []string
}

// State is a cluster at one moment. Nothing in it may be changed.
type State struct {
	Taken   time.Time
	Version uint64
	Facts   engine.Snapshot
	// Inventory answers for copies of the engine, from the replica's latest knowledge.
	Inventory model.Inventory
	// Describe returns the fact that a PodGroup would have if it were stored as given.
	Describe func(*v2alpha2.PodGroup) model.Group
	// Names are the scheduler names that Allot answers to now, and Namespace is its own.
	Names     []string
	Namespace string

	// Pods holds all that have not failed, trimmed as in [kube.Cluster], in no order.
	Pods []*corev1.Pod
	// Groups includes those of lone pods, which have no UID until they are stored.
	Groups  map[model.GroupID]*v2alpha2.PodGroup
	Nodes   []*corev1.Node
	Queues  []*v2.Queue
	Classes translate.Classes
	// Unread names the resources that the user may not list everywhere.
	Unread []string
}

// Engine returns a new engine with the state's facts, which has decided nothing yet.
func (s *State) Engine() *engine.Engine { return engine.Restore(&s.Facts, s.Inventory) }

// Partial reports whether so much is unread that an engine would judge wrongly.
func (s *State) Partial() bool {
	return slices.ContainsFunc([]string{"pods", "nodes", "priorityclasses", v2.Resource.Resource, v2alpha2.Resource.Resource},
		func(resource string) bool { return slices.Contains(s.Unread, resource) })
}

// NewReplica prepares a Replica, which must not outlive the context.
func NewReplica(ctx context.Context, config *rest.Config, o ReplicaOptions) (_ *Replica, err error) {
	r := &Replica{options: o, synced: make(chan struct{}), record: newRecord()}
	// The parts that are shared with the scheduler keep this log, for writes that a replica never makes.
	connect := kube.New
	if o.Watches != nil {
		connect = o.Watches.Share
	}
	if r.Cluster, err = connect(kube.ReadOnly(config), slog.New(slog.DiscardHandler)); err != nil {
		return nil, err
	}
	reservations := &sharing.Sharing{Options: sharing.Options{Namespace: o.Namespace}}
	if r.mirror, err = New(ctx, Options{
		Cluster: r.Cluster, Facts: r.record, Inbox: NewInbox(), Listener: deaf{}, Reserves: reservations.Reserves,
		DrainOn: o.DrainOn,
		Ours:    func(pod *corev1.Pod) bool { return r.answersTo(pod.Spec.SchedulerName) }, Names: o.Names, Namespace: o.Namespace,
	}); err != nil {
		return nil, err
	}
	if o.Log != nil {
		r.Cluster.Log = o.Log
	}
	r.Cluster.Pods.OnChange(func(before, after *corev1.Pod) {
		if was, is := RunsKAI(before), RunsKAI(after); was != is {
			r.mirror.Inbox.Post(func() { r.countKAI(is) })
		}
	})
	return r, nil
}

func (r *Replica) answersTo(name string) bool {
	return slices.Contains(r.options.Names, name) && (name != KAIName || r.kaiPods == 0)
}

// countKAI notes that one of KAI's schedulers has started or stopped. The pods that name it may change hands.
func (r *Replica) countKAI(started bool) {
	pods := slices.DeleteFunc(r.Cluster.Pods.List(), func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName != KAIName })
	for _, pod := range pods {
		r.mirror.RemovePod(pod)
	}
	if started {
		r.kaiPods++
	} else {
		r.kaiPods--
	}
	for _, pod := range pods {
		r.mirror.setPod(pod)
	}
}

// Run keeps the replica current until the context ends. It fails if the API server will not serve one of the kinds.
func (r *Replica) Run(ctx context.Context) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	watches.Go(func() { r.Cluster.Run(running) })
	if err := r.Cluster.Sync(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for first := true; ctx.Err() == nil; first = false {
		r.mu.Lock()
		r.catchUp()
		r.mu.Unlock()
		if first {
			close(r.synced)
		}
		select {
		case <-ctx.Done():
		case <-r.mirror.Inbox.Ready():
		}
	}
	return nil
}

// Load reads the cluster once. What the user may not list everywhere is read from the fallback namespace, if it can be.
func (r *Replica) Load(ctx context.Context, fallback string) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unread, err = r.Cluster.Load(ctx, fallback); err != nil {
		return err
	}
	// With these known first, no group is read twice for their sake.
	r.mirror.readClasses()
	r.mirror.readOrg()
	r.catchUp()
	close(r.synced)
	return nil
}

// catchUp takes in what has been posted, and what that posts in turn. The bound keeps a busy cluster from holding the lock.
func (r *Replica) catchUp() {
	for round := 0; round < 4 && r.mirror.Inbox.Drain(); round++ {
		r.version.Add(1)
	}
}

// Synced is closed once the replica holds all that existed at its start.
func (r *Replica) Synced() <-chan struct{} { return r.synced }

// Version rises with each change to the cluster.
func (r *Replica) Version() uint64 { return r.version.Load() }

// Suppose takes in groups and pods that do not exist, as if they did. Each needs a UID.
func (r *Replica) Suppose(groups []*v2alpha2.PodGroup, pods []*corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, group := range groups {
		r.mirror.setGroup(group)
	}
	for _, pod := range pods {
		r.mirror.setPod(pod)
	}
	r.version.Add(1)
	r.catchUp()
}

// State returns the cluster as the replica knows it now.
func (r *Replica) State() *State {
	r.mu.Lock()
	defer r.mu.Unlock()
	pods := r.Cluster.Pods.List()
	r.catchUp() // so that the facts are no older than the pods
	s := &State{
		Taken: time.Now().Round(0), Version: r.Version(), Facts: r.record.snapshot(), Inventory: sharedInventory{r},
		Names:     slices.DeleteFunc(slices.Clone(r.options.Names), func(name string) bool { return !r.answersTo(name) }),
		Namespace: r.options.Namespace, Unread: r.unread, Describe: r.describe, Classes: r.mirror.classes,
		Pods: pods, Groups: maps.Clone(r.mirror.groups), Nodes: r.Cluster.Nodes.List(), Queues: r.Cluster.Queues.List(),
	}
	s.Facts.Time, s.Facts.Settings = s.Taken, r.options.Settings
	s.Facts.Usage = r.mirror.Ledger.Usage(s.Taken.Add(-longestWindow(&s.Facts)), s.Taken)
	return s
}

// longestWindow returns how far back an engine with the facts looks.
func longestWindow(s *engine.Snapshot) time.Duration {
	longest := max(model.DefaultWindow, s.Settings.Window)
	for _, b := range s.Budgets {
		if b.Window != nil {
			longest = max(longest, *b.Window)
		}
	}
	return min(longest, model.MaxWindow)
}

func (r *Replica) describe(group *v2alpha2.PodGroup) model.Group {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mirror.describe(group)
}

// sharedInventory lets any goroutine ask the inventory.
type sharedInventory struct{ *Replica }

func (s sharedInventory) Refusal(pod model.PodID, node string, beside []model.PodID) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Cluster.Nodes.Get("", node) == nil {
		return "node(s) have gone"
	}
	return s.mirror.Inventory.Refusal(pod, node, beside)
}
