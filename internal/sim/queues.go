package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/internal/sim/trace"
)

// queuesOf returns a queue for each one that the jobs name. They divide the nodes' GPUs,
// rounded down, equally or by the GPU time that they ask for, and may borrow without limit.
func queuesOf(jobs []trace.Job, nodes []trace.Node, byDemand bool) []model.Queue {
	parts, whole := map[string]float64{}, 0.0
	var last time.Duration
	for i := range jobs {
		parts[jobs[i].Queue], last = 0, max(last, jobs[i].Submit)
	}
	for i := 0; byDemand && i < len(jobs); i++ {
		j := &jobs[i]
		length := j.Duration
		if length == trace.Endless {
			length = max(last-j.Submit, time.Hour)
		}
		asked := float64(j.GPUs()) * length.Hours()
		parts[j.Queue], whole = parts[j.Queue]+asked, whole+asked
	}
	if whole == 0 {
		for name := range parts {
			parts[name], whole = 1, whole+1
		}
	}
	gpus := float64(trace.GPUs(nodes) / model.OneGPU)
	var queues []model.Queue
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		queues = append(queues, borrowingQueue(name, int(gpus*parts[name]/whole+1e-9)))
	}
	return queues
}

func borrowingQueue(name string, gpus int) model.Queue {
	terms := func(quota int) v2.QueueResource {
		return v2.QueueResource{Quota: float64(quota), Limit: v2.Unlimited, OverQuotaWeight: 1}
	}
	resources := v2.QueueResources{GPU: terms(gpus), CPU: terms(v2.Unlimited), Memory: terms(v2.Unlimited)}
	return translate.Queue(&v2.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v2.QueueSpec{Resources: &resources}})
}

// queuePools holds the pool of each queue that exists.
type queuePools map[string]string

func poolsOf(queues []model.Queue) queuePools {
	pools := queuePools{}
	for _, queue := range queues {
		pools[queue.Name] = queue.Pool
	}
	return pools
}

func (q queuePools) has(name string) bool {
	_, found := q[name]
	return found
}

// resolve returns the queue that a trace means. A trace's names may have
// capitals, which a cluster's cannot.
func (q queuePools) resolve(name string) string {
	if lower := strings.ToLower(name); !q.has(name) && q.has(lower) {
		return lower
	}
	return name
}
