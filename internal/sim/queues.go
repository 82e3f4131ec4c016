package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/facts"
	"allot.sh/allot/internal/manifest"
	"allot.sh/allot/internal/sim/trace"
)

// queuesIn returns the queues among some manifests, and warns of all else.
func queuesIn(objects []manifest.Object, warn trace.Warn) ([]engine.Queue, error) {
	var queues []engine.Queue
	ignored := map[string]int{}
	for _, object := range objects {
		if object.Kind.GroupKind() != v2.GroupVersion.WithKind("Queue").GroupKind() {
			ignored[object.Kind.GroupKind().String()]++
			continue
		}
		queue, err := queueOf(object)
		if err != nil {
			return nil, err
		}
		queues = append(queues, queue)
	}
	if len(ignored) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(ignored)) {
			counts = append(counts, fmt.Sprintf("%d of kind %s", ignored[kind], kind))
		}
		warn("only Queue manifests are simulated; ignored " + strings.Join(counts, ", "))
	}
	return queues, nil
}

// queueOf refuses what a cluster would refuse to store.
func queueOf(object manifest.Object) (engine.Queue, error) {
	switch {
	case object.Kind.Version != v2.GroupVersion.Version:
		return engine.Queue{}, object.Errorf("apiVersion must be %s", v2.GroupVersion)
	case object.Name == "":
		return engine.Queue{}, object.Errorf("metadata.name is missing")
	}
	var written v2.Queue
	if err := object.Decode(&written); err != nil {
		return engine.Queue{}, err
	}
	queue := facts.Queue(&written)
	if queue.Problem != "" {
		return engine.Queue{}, object.Errorf("%s", queue.Problem)
	}
	return queue, nil
}

// equalQueues returns a queue for each one that the jobs name. They divide the
// nodes' GPUs equally, rounded down, and may borrow without limit.
func equalQueues(jobs []trace.Job, nodes []trace.Node) []engine.Queue {
	names := map[string]bool{}
	for i := range jobs {
		names[jobs[i].Queue] = true
	}
	gpus := int(trace.GPUs(nodes) / engine.OneGPU)
	var queues []engine.Queue
	for _, name := range slices.Sorted(maps.Keys(names)) {
		queues = append(queues, borrowingQueue(name, gpus/len(names)))
	}
	return queues
}

func borrowingQueue(name string, gpus int) engine.Queue {
	terms := func(quota int) v2.QueueResource {
		return v2.QueueResource{Quota: float64(quota), Limit: v2.Unlimited, OverQuotaWeight: 1}
	}
	resources := v2.QueueResources{GPU: terms(gpus), CPU: terms(v2.Unlimited), Memory: terms(v2.Unlimited)}
	return facts.Queue(&v2.Queue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v2.QueueSpec{Resources: &resources}})
}

// queueNames is the set of queues that exist.
type queueNames map[string]bool

// resolve returns the queue that a trace means. A trace's names may have
// capitals, which a cluster's cannot.
func (q queueNames) resolve(name string) string {
	if lower := strings.ToLower(name); !q[name] && q[lower] {
		return lower
	}
	return name
}
