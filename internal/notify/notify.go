// Package notify tells the webhooks of QueuePolicies what happens to the work in their queues.
//
// A webhook's URL is a secret, so nothing here puts one in an error, a log or an event.
package notify

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/history"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/scheduler/chart"
	"allot.sh/allot/internal/scheduler/translate"
)

// Options are what a Notifier works with.
type Options struct {
	Cluster *kube.Cluster
	// Namespace is Allot's own.
	Namespace string
	DrainOn   translate.DrainTriggers
}

// Notifier is safe for concurrent use.
type Notifier struct {
	Options
	// Announce, if set before Run, records an event about a PodGroup. It is told of drains and maintenance, with or without a webhook.
	Announce func(group *v2alpha2.PodGroup, reason, message string, annotations map[string]string)

	policiesOf  func(target string) []*allot.QueuePolicy
	client      *http.Client
	urls        urls
	firstPause  time.Duration
	remindEvery time.Duration
	// wake tells Run that a lane or a drain has come.
	wake chan struct{}

	// warned holds the runs that have been told of each maintenance. It belongs to Run.
	warned map[types.UID]map[runName]bool

	mu    sync.Mutex
	lanes map[hook]*lane // those that have notices
	// draining holds the nodes whose work has yet to be told, with each one's cause.
	draining map[string]drain
	// booked holds the maintenance that has just been given nodes.
	booked map[types.UID]bool
	// complained holds when each webhook's trouble was last reported.
	complained map[hook]time.Time
}

// hook is where notices go. Policies that name the same one share it.
type hook struct {
	secretKey string
	format    allot.WebhookFormat
}

// New gives the cluster's follower its handlers. Nothing is sent until [Notifier.Run].
func New(o Options) *Notifier {
	n := &Notifier{
		Options: o, policiesOf: o.Cluster.Policies.Index("webhooks", targetsOf), client: newClient(), firstPause: firstPause, remindEvery: remindEvery,
		urls: urls{secrets: o.Cluster.Kube.CoreV1().Secrets(o.Namespace)}, wake: make(chan struct{}, 1),
		lanes: map[hook]*lane{}, draining: map[string]drain{}, booked: map[types.UID]bool{}, complained: map[hook]time.Time{},
	}
	o.Cluster.Nodes.OnChange(o.Cluster, n.nodeChanged)
	o.Cluster.Reservations.OnChange(o.Cluster, n.reservationChanged)
	return n
}

// Tell hands a transition to the webhooks that want it. It never waits.
func (n *Notifier) Tell(t history.Transition) { n.tell(noticeOf(t)) }

func (n *Notifier) tell(what *notice) {
	for h, policy := range n.hooksFor(what.Queue, what.Event) {
		n.enqueue(h, policy, what)
	}
}

// Run delivers until the context ends. What has not been delivered by then is lost.
func (n *Notifier) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer n.client.CloseIdleConnections()
	defer running.Wait()
	reminders := time.NewTicker(n.remindEvery)
	defer reminders.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.wake:
			n.tellBooked()
		case <-reminders.C:
			n.tellMaintenance(isNear)
		}
		n.tellDrains()
		for _, l := range n.unservedLanes() {
			running.Go(func() { n.serve(ctx, l) })
		}
	}
}

func (n *Notifier) rouse() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func target(kind, name string) string { return kind + "/" + name }

// targetsOf returns the queue, project or department for which a policy has webhooks.
func targetsOf(policy *allot.QueuePolicy) []string {
	if len(policy.Spec.Webhooks) == 0 {
		return nil
	}
	if owner, named := chart.OwnerIn(policy.Spec.Scope); named {
		return []string{target(owner.Kind, owner.Name)}
	}
	return []string{target("Queue", policy.Name)}
}

// policiesOver returns those with webhooks that cover a queue, or one above it.
func (n *Notifier) policiesOver(name string) (policies []*allot.QueuePolicy) {
	var path []string // stops a walk round a cycle
	for queue := n.Cluster.Queues.Get("", name); queue != nil && !slices.Contains(path, queue.Name); queue = n.Cluster.Queues.Get("", queue.Spec.ParentQueue) {
		path, policies = append(path, queue.Name), append(policies, n.policiesOf(target("Queue", queue.Name))...)
		if owner, owned := chart.OwnerOf(queue); owned {
			policies = append(policies, n.policiesOf(target(owner.Kind, owner.Name))...)
		}
	}
	return policies
}

// hooksFor returns each webhook that wants an event of a queue, with a policy that names it.
func (n *Notifier) hooksFor(queue string, event allot.WebhookEvent) map[hook]*allot.QueuePolicy {
	hooks := map[hook]*allot.QueuePolicy{}
	for _, policy := range n.policiesOver(queue) {
		for _, w := range policy.Spec.Webhooks {
			if len(w.Events) == 0 || slices.Contains(w.Events, event) {
				hooks[hook{w.SecretKey, cmp.Or(w.Format, allot.FormatJSON)}] = policy
			}
		}
	}
	return hooks
}
