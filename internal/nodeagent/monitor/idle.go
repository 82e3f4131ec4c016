package monitor

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/controller/grouper"
	"allot.sh/allot/internal/controller/suspender"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/internal/workload/sweep"
)

const (
	reasonIdle = "IdleTimeout"
	// maxClockSkew is how far ahead of this clock a group's stored start may be. Users can write that record.
	maxClockSkew = time.Minute
)

// stopIdle stops each group whose every GPU has been idle for its queue's timeout.
func (m *Monitor) stopIdle(ctx context.Context, since map[types.UID]time.Time, now time.Time) {
	if len(since) == 0 {
		return
	}
	timeouts := m.timeouts()
	if len(timeouts) == 0 {
		return
	}
	members := map[cache.ObjectName][]*corev1.Pod{}
	for _, pod := range m.Cluster.Pods.List() {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && m.Ours(pod) {
			name := cache.NewObjectName(pod.Namespace, pod.Annotations[api.PodGroupAnnotation])
			members[name] = append(members[name], pod)
		}
	}
	for name, pods := range members {
		group := m.Cluster.Groups.Get(name.Namespace, name.Name)
		if group == nil || !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !since[pod.UID].IsZero() }) {
			continue
		}
		queue := m.strictest(queueOf(group, pods[0]), timeouts)
		inUse := func(pod *corev1.Pod) bool {
			at, idle := since[pod.UID]
			return idle && now.Sub(at) < timeouts[queue] || !idle && mayHoldGPUs(pod)
		}
		if queue != "" && !slices.ContainsFunc(pods, inUse) && !m.underContract(group, pods[0], now) {
			why := fmt.Sprintf("its GPUs were idle for %v, which is the idle timeout of queue %s", timeouts[queue], queue)
			m.warn(ctx, "cannot stop the idle group "+name.String(), m.stop(ctx, pods, why))
		}
	}
}

// queueOf goes by the pod's record, which a user cannot edit, if it has one.
func queueOf(group *v2alpha2.PodGroup, pod *corev1.Pod) string {
	if record := translate.RecordOf(pod); record != nil {
		return record.Terms.Home.Queue
	}
	return group.Spec.Queue
}

// underContract reports whether a group is still safe from every eviction. Only a Budget makes a contract hold.
func (m *Monitor) underContract(group *v2alpha2.PodGroup, pod *corev1.Pod, now time.Time) bool {
	g := translate.Group(translate.WithTermsOf(pod, group), nil)
	if record := translate.RecordOf(pod); record != nil {
		g.Contract = record.Terms.Contract
	}
	funded := func(queue string) bool { return m.Cluster.Budgets.Get("", queue) != nil }
	started := g.History.Started
	if forged := started.After(now.Add(maxClockSkew)); forged {
		return false
	}
	return g.Contract > 0 && slices.ContainsFunc(m.lineage(queueOf(group, pod)), funded) && now.Before(started.Add(g.Contract))
}

// mayHoldGPUs includes the devices that agents cannot sample, so that those never count as idle.
func mayHoldGPUs(pod *corev1.Pod) bool {
	needs := translate.Pod(pod, translate.Membership{}).Needs
	return needs.Size.Amounts[model.GPU] > 0 || needs.OtherGPUs > 0 || needs.Fraction.Devices > 0 || len(pod.Spec.ResourceClaims) > 0
}

// timeouts returns those that queues set themselves.
func (m *Monitor) timeouts() map[string]time.Duration {
	timeouts, malformed := map[string]time.Duration{}, map[string]string{}
	for _, queue := range m.Cluster.Queues.List() {
		text, set := queue.Annotations[api.IdleTimeoutAnnotation]
		if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
			timeouts[queue.Name] = timeout
		} else if set {
			if last, known := m.malformed[queue.Name]; !known || last != text {
				m.Cluster.Log.Warn("ignoring "+api.IdleTimeoutAnnotation+", which is not a duration such as 30m", "queue", queue.Name, "value", fmt.Sprintf("%.40s", text))
			}
			malformed[queue.Name] = text
		}
	}
	m.malformed = malformed
	return timeouts
}

// lineage returns a queue and its ancestors, as far as they exist and form no cycle.
func (m *Monitor) lineage(name string) (names []string) {
	for !slices.Contains(names, name) {
		queue := m.Cluster.Queues.Get("", name)
		if queue == nil {
			break
		}
		names, name = append(names, name), queue.Spec.ParentQueue
	}
	return names
}

// strictest returns which of a queue and its ancestors has the shortest timeout, or "".
func (m *Monitor) strictest(queue string, timeouts map[string]time.Duration) (strictest string) {
	for _, name := range m.lineage(queue) {
		if timeout, set := timeouts[name]; set && (strictest == "" || timeout < timeouts[strictest]) {
			strictest = name
		}
	}
	return strictest
}

// stop suspends the pods' workload where it can, so that they do not come back to idle again.
func (m *Monitor) stop(ctx context.Context, pods []*corev1.Pod, why string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// A budget that would refuse an eviction forbids a suspension too, and half a gang is of no use.
	for _, pod := range pods {
		if err := m.evict(ctx, pod, metav1.DryRunAll); err != nil {
			return err
		}
	}
	if workload, ok := m.Groups.SwitchOf(pods[0]); ok {
		if err := m.suspend(ctx, workload, pods, why); !suspender.Refused(err) {
			return err
		}
	}
	for i, pod := range pods {
		if err := m.evictForGood(ctx, pod, why); err != nil {
			m.Stopped(pods[:i], why)
			return err
		}
		m.Event(pod, corev1.EventTypeWarning, reasonIdle, "The pod was evicted because "+why)
	}
	m.Stopped(pods, why)
	return nil
}

func (m *Monitor) suspend(ctx context.Context, workload grouper.Switch, pods []*corev1.Pod, why string) error {
	resource, err := m.store.Resource(ctx, workload.Kind)
	if err != nil {
		return err
	}
	client := m.store.Client.Resource(resource.GroupVersionResource).Namespace(workload.Namespace)
	changed, err := suspender.Set(ctx, client, workload.Map, workload.Name, true)
	if changed {
		m.Stopped(pods, why)
		suspender.WarnOfBlock(ctx, m.Cluster, workload, why)
		for _, pod := range pods {
			m.Event(pod, corev1.EventTypeWarning, reasonIdle,
				fmt.Sprintf("The %s %s was suspended because %s. `allot resume` starts it again", workload.Kind.Kind, workload.Name, why))
		}
	}
	return err
}

// evictForGood also ends the pod's run if it is a sweep's. A new try would only idle again.
func (m *Monitor) evictForGood(ctx context.Context, pod *corev1.Pod, why string) error {
	if sweep.IsRun(pod) {
		patch, err := sweep.StopPatch(pod, reasonIdle, "It was stopped because "+why)
		if err != nil {
			return err
		}
		if err := m.Cluster.PatchPodStatus(ctx, pod, types.StrategicMergePatchType, patch); err != nil {
			return err
		}
	}
	return m.evict(ctx, pod)
}

func (m *Monitor) evict(ctx context.Context, pod *corev1.Pod, dryRun ...string) error {
	return write.Evict(ctx, m.Cluster.Kube, pod, &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun})
}
