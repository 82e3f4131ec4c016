package translate

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
)

// These tests pass translated objects on to the engine, since a MIG device is a
// resource on a node and a part of a GPU in a queue, and both must agree.

// gpuCluster is the facts of a cluster with one queue, which can be told in any order.
type gpuCluster []func(*engine.Engine)

func clusterWithLimit(gpus int64) gpuCluster {
	const unlimited = model.Unlimited
	queue := model.Queue{Name: "q", Limit: model.Amounts{unlimited, unlimited, unlimited}}
	queue.Limit[model.GPU], queue.Weight[model.GPU] = gpus*model.OneGPU, 1
	return gpuCluster{func(e *engine.Engine) { e.SetQueue(queue) }}
}

func (c *gpuCluster) node(name, offers string) {
	fact := Node(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Allocatable: resourceList("pods=110 " + offers),
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}})
	*c = append(*c, func(e *engine.Engine) { e.SetNode(fact) })
}

// pods adds jobs of one pod each or, given a node, another scheduler's pods on it.
func (c *gpuCluster) pods(count int, requests, node string) {
	for range count {
		name := fmt.Sprint("p", len(*c))
		pod := gpuPod("", "", requests)
		pod.Name, pod.UID, pod.Spec.NodeName = name, types.UID(name), node
		var member Membership
		if node == "" {
			member.Group = name
			*c = append(*c, func(e *engine.Engine) { e.SetGroup(model.Group{ID: GroupID("", name), Queue: "q", Min: 1}) })
		}
		*c = append(*c, func(e *engine.Engine) { e.SetPod(Pod(pod, member)) })
	}
}

// pass returns how many pods start on each node, and the queue's share afterwards.
func (c gpuCluster) pass(seed uint64) (map[string]int, model.Share) {
	e := engine.New(model.DefaultSettings())
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(c)) {
		c[i](e)
	}
	started := map[string]int{}
	for _, start := range e.Pass(time.Unix(1, 0)).Starts {
		for _, p := range start.Pods {
			started[p.Node]++
		}
	}
	return started, e.Shares()[0]
}

func TestALimitOfOneGPUAdmitsOneCardOfMIGDevices(t *testing.T) {
	for profile, want := range map[string]int{"1g.10gb": 7, "3g.40gb": 2, "7g.80gb": 1, "1g.6gb": 4} {
		c := clusterWithLimit(1)
		c.node("cut", migPrefix+profile+"=14")
		c.pods(8, migPrefix+profile+"=1", "")
		if started, _ := c.pass(0); started["cut"] != want {
			t.Errorf("%d pods of %s start, want %d", started["cut"], profile, want)
		}
	}
}

func TestMIGDevicesOfOneNodeAreFoundInAnyOrder(t *testing.T) {
	const slice, rdma = migPrefix + "1g.10gb", " example.com/rdma"
	cluster := func(odd int) gpuCluster {
		c := clusterWithLimit(100)
		for i := range 10 {
			if name := fmt.Sprint("n", i); i == odd {
				c.node(name, slice+"=7"+rdma+"=100")
			} else {
				c.node(name, "")
			}
		}
		return c
	}
	for seed := range uint64(100) {
		odd := fmt.Sprint("n", seed%10)
		c := cluster(int(seed % 10))
		c.pods(2, slice+"=1", odd)
		c.pods(6, slice+"=1"+rdma+"=1", "")
		if started, _ := c.pass(seed); !maps.Equal(started, map[string]int{odd: 5}) {
			t.Fatalf("seed %d: pods start on %v, want 5 on %s", seed, started, odd)
		}
	}

	// A lone queue that asks for more than there is has the whole capacity as its share.
	c := cluster(0)
	c.pods(21, slice+"=1", "")
	if _, share := c.pass(0); share.Fair[model.GPU] != model.OneGPU {
		t.Errorf("the card counts as %d millionths of a GPU", share.Fair[model.GPU])
	}
}
