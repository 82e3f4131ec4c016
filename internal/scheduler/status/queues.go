package status

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// allQueues is the queue lane's only key: a change in one leaf changes every queue above it.
const allQueues = "queues"

// Queues notes what is amiss with queues: that the engine has left them out of
// their tree, that they hold more than their limit, or that their children are
// promised more than they are.
func (r *Reporter) Queues(shares []model.Share, faultOf func(queue string) (model.Reason, bool)) {
	conditions := map[string][]v2.QueueCondition{}
	flag := func(queue, conditionType, reason, message string) {
		conditions[queue] = append(conditions[queue], v2.QueueCondition{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, Message: message})
	}
	for _, queue := range r.Cluster.Queues.List() {
		if fault, ok := faultOf(queue.Name); ok {
			flag(queue.Name, v2.ConditionOrphan, message.Code(fault), message.QueueFault(queue.Name, translate.Pool(queue.Labels), fault))
		}
	}
	promised := r.promises(shares)
	for _, s := range shares {
		var reason string
		var messages []string
		for _, res := range []model.Resource{model.GPU, model.CPU, model.Memory} {
			if quota := promised[s.Queue][res]; quota > s.Quota[res] {
				reason, messages = "ChildrenOverQuota", append(messages, fmt.Sprintf("Its children's quotas add up to %s, and its own is %s",
					message.Amount(res, quota), message.Number(res, s.Quota[res])))
			}
		}
		for _, res := range []model.Resource{model.GPU, model.CPU, model.Memory} {
			if over := s.Allocated[res] - s.Limit[res]; over > 0 {
				reason, messages = "OverLimit", append(messages, fmt.Sprintf("It holds %s over its limit of %s",
					message.Amount(res, over), message.Number(res, s.Limit[res])))
			}
		}
		if reason != "" {
			flag(s.Queue, v2.ConditionOverQuota, reason, strings.Join(messages, ". "))
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !reflect.DeepEqual(conditions, r.conditions) {
		r.conditions = conditions
		r.queueLane.Mark(allQueues)
	}
}

// promises adds up the children's quotas of each queue. An unlimited one promises whatever the parent has.
func (r *Reporter) promises(shares []model.Share) map[string]model.Amounts {
	promised := map[string]model.Amounts{}
	for _, s := range shares {
		if queue := r.Cluster.Queues.Get("", s.Queue); queue != nil {
			sum := promised[queue.Spec.ParentQueue]
			for res, quota := range s.Quota {
				if quota != model.Unlimited {
					sum[res] += min(quota, model.Unlimited-1-sum[res])
				}
			}
			promised[queue.Spec.ParentQueue] = sum
		}
	}
	return promised
}

func (r *Reporter) syncQueues(ctx context.Context, _ string) error {
	if !r.OwnsAllGroups {
		return nil // the other scheduler keeps these sums, and the two would fight
	}
	r.mu.Lock()
	early := r.conditions == nil
	r.mu.Unlock()
	if early {
		return nil // before the first pass no group is charged, so every sum would read zero
	}
	queues := r.Cluster.Queues.List()
	wanted := r.queueStatuses(queues)
	var errs []error
	for _, queue := range queues {
		patch, err := write.StatusDiff(queue.Status, wanted[queue.Name])
		if patch != nil {
			if err = r.queueLane.Pace.Wait(ctx); err == nil {
				_, err = r.Cluster.QueueClient().Patch(ctx, queue.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
			}
		}
		if err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("queue %s: %w", queue.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (r *Reporter) queueStatuses(queues []*v2.Queue) map[string]v2.QueueStatus {
	parents, children := map[string]string{}, map[string][]string{}
	for _, queue := range queues {
		parents[queue.Name] = queue.Spec.ParentQueue
		children[queue.Spec.ParentQueue] = append(children[queue.Spec.ParentQueue], queue.Name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	totals := map[string]sums{}
	for leaf, own := range r.queueSums {
		var path []string // stops a walk round a cycle
		for name := leaf; name != "" && !slices.Contains(path, name); name = parents[name] {
			total := totals[name]
			total.add(*own, +1)
			totals[name], path = total, append(path, name)
		}
	}
	statuses := map[string]v2.QueueStatus{}
	for _, queue := range queues {
		total := totals[queue.Name]
		slices.Sort(children[queue.Name])
		statuses[queue.Name] = v2.QueueStatus{
			ChildQueues: children[queue.Name], Conditions: write.Stamp(r.conditions[queue.Name], queue.Status.Conditions, conditionParts),
			Requested: total.requested.list(), Allocated: total.allocated.list(), AllocatedNonPreemptible: total.nonPreemptible.list(),
		}
	}
	return statuses
}

func conditionParts(c *v2.QueueCondition) (write.State, *metav1.Time) {
	return write.State{Type: c.Type, Status: c.Status}, &c.LastTransitionTime
}
