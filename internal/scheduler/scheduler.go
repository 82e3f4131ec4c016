// Package scheduler connects the engine to a cluster: watched objects become
// facts (inputs.go), and decisions become binds (bind.go), holds and evictions
// (evict.go). One goroutine owns the engine. Writes run outside it, and how they
// went comes back as further facts.
package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/cluster"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/facts"
	"allot.sh/allot/internal/inventory"
	"allot.sh/allot/internal/org"
	"allot.sh/allot/internal/sharing"
	"allot.sh/allot/internal/status"
)

// newsInterval is the least time between two rounds of asking the engine for verdicts.
const newsInterval = 200 * time.Millisecond

// Options say what a Scheduler schedules, and how.
type Options struct {
	Cluster  *cluster.Cluster
	Settings engine.Settings
	// Ours reports whether a pod names this scheduler.
	Ours func(*corev1.Pod) bool
	// Names are all that pods may call Allot, even one that is left to KAI for now.
	Names []string
	// BesideKAI says that a KAI scheduler works in the same cluster.
	BesideKAI bool
	// Namespace and Image are Allot's own, for the pods that reserve shared GPUs.
	Namespace, Image string
	Metrics          *Metrics
}

// Scheduler schedules one cluster's pods, once.
type Scheduler struct {
	Options
	// Reporter writes status and events for it.
	Reporter *status.Reporter
	// Suspend, if set before Run, may stop the pods of a whole group in place of evicting them.
	Suspend func(ctx context.Context, pods []*corev1.Pod) (stopped []*corev1.Pod)
	log     *slog.Logger

	org     *org.Org
	sharing *sharing.Sharing
	inbox   inbox
	writer  *writer
	// orgChanged has a burst of changes to the organisation read once.
	orgChanged atomic.Bool

	// The rest belongs to the loop.
	engine *engine.Engine
	pods   map[engine.PodID]*corev1.Pod // those that the engine knows
	// groups holds the stored groups, and those of lone pods, which have no UID until they are stored.
	groups map[engine.GroupID]*v2alpha2.PodGroup
	// samples holds one pod of each group, for what a workload says only on its pods.
	samples   map[engine.GroupID]*corev1.Pod
	inventory *inventory.Inventory
	classes   facts.Classes
	// semi holds the semi-preemptible groups, and whether their core may have changed.
	semi map[engine.GroupID]bool
	// lastClaim is closed when each group's latest writes about holds are done.
	lastClaim map[engine.GroupID]chan struct{}
}

// New registers a Scheduler with a cluster that is not yet running.
func New(ctx context.Context, o Options) (_ *Scheduler, err error) {
	s := &Scheduler{
		Options: o, log: o.Cluster.Log, inbox: inbox{ready: make(chan struct{}, 1)}, writer: newWriter(),
		engine: engine.New(o.Settings), pods: map[engine.PodID]*corev1.Pod{}, classes: facts.Classes{},
		samples: map[engine.GroupID]*corev1.Pod{},
		groups:  map[engine.GroupID]*v2alpha2.PodGroup{}, semi: map[engine.GroupID]bool{}, lastClaim: map[engine.GroupID]chan struct{}{},
	}
	s.Reporter = status.New(status.Options{Cluster: o.Cluster, GroupOf: s.groupOf, Busy: s.writer.busy, OwnsAllGroups: !o.BesideKAI})
	s.sharing = sharing.New(sharing.Options{Cluster: o.Cluster, Namespace: o.Namespace, Image: o.Image, BesideKAI: o.BesideKAI, Created: func(pod *corev1.Pod) {
		s.inbox.post(func() { s.foresee(pod) })
	}})
	if s.org, err = org.New(ctx, org.Options{Cluster: o.Cluster, Names: o.Names, Namespace: o.Namespace, BesideKAI: o.BesideKAI, Changed: func() {
		if !s.orgChanged.Swap(true) {
			s.inbox.post(s.readOrg)
		}
	}}); err != nil {
		return nil, err
	}
	if s.inventory, err = inventory.New(ctx, o.Cluster, loop{s}); err != nil {
		return nil, err
	}
	s.engine.SetInventory(s.inventory)
	s.watch()
	return s, nil
}

// Run schedules until the context ends, and then finishes the binds that it has
// begun, unless abort has ended too. The cluster must have synced, so that the
// first pass sees everything.
func (s *Scheduler) Run(ctx, abort context.Context) {
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { s.Reporter.Run(ctx) })
	beside.Go(func() {
		if err := s.org.Run(ctx); err != nil && ctx.Err() == nil {
			s.log.Error("projects and node pools are no longer kept current", "error", err)
		}
	})
	defer s.writer.start(abort)()

	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var lastNews time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.inbox.ready:
		case <-alarm.C:
		}
		s.inbox.drain()
		now := time.Now().Round(0)
		decisions := s.engine.Pass(now)
		s.Metrics.passes.Observe(time.Since(now).Seconds())
		s.carryOut(&decisions)

		wake := lastNews.Add(newsInterval)
		if !now.Before(wake) || wake.Sub(now) > newsInterval {
			if lastNews, wake = now, s.report(); !wake.IsZero() && wake.Before(now.Add(newsInterval)) {
				wake = now.Add(newsInterval)
			}
		}
		if wake.IsZero() || !decisions.Wake.IsZero() && decisions.Wake.Before(wake) {
			wake = decisions.Wake
		}
		if alarm.Stop(); !wake.IsZero() {
			alarm.Reset(time.Until(wake))
		}
	}
}

func (s *Scheduler) carryOut(d *engine.Decisions) {
	for _, start := range d.Starts {
		s.bind(start)
	}
	for _, id := range d.Changed {
		s.recordHistory(id)
		s.recordHome(id)
	}
	for _, pod := range s.podsByID(d.Idle) {
		s.releaseDevice(pod)
	}
	s.release(d.Released)
	for _, claim := range d.Claims {
		s.claim(claim)
	}
	for _, id := range d.Stuck {
		if pod := s.pods[id]; pod != nil {
			s.log.Warn("pod is stuck terminating", "pod", name(pod), "node", pod.Spec.NodeName)
			s.Reporter.PodEvent(pod, corev1.EventTypeWarning, "StuckTerminating",
				"Pod is long past its grace period. Its resources stay unavailable, and nothing waits for them any more")
		}
	}
}

// report hands the reporter what is new, and returns when to do so again; zero for after the next change.
func (s *Scheduler) report() time.Time {
	news, again := s.engine.News()
	for _, verdict := range news {
		s.Reporter.Verdict(verdict)
	}
	for id, changed := range s.semi {
		if changed {
			s.semi[id] = false
			s.Reporter.Core(id, s.podsByID(s.engine.Core(id)))
		}
	}
	s.Reporter.Queues(s.engine.Shares(), s.engine.QueueFault)
	return again
}

func (s *Scheduler) podsByID(ids []engine.PodID) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(ids))
	for i, id := range ids {
		pods[i] = s.pods[id]
	}
	return pods
}

func name(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// inbox carries work to the loop. Posting never blocks, and a burst becomes one pass.
type inbox struct {
	mu    sync.Mutex
	work  []func()
	ready chan struct{}
}

func (in *inbox) post(apply func()) {
	in.mu.Lock()
	in.work = append(in.work, apply)
	in.mu.Unlock()
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

func (in *inbox) drain() {
	in.mu.Lock()
	work := in.work
	in.work = nil
	in.mu.Unlock()
	for _, apply := range work {
		apply()
	}
}
