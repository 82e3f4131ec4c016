package engine_test

import (
	"fmt"
	"testing"

	"allot.sh/allot/internal/model"
)

// One pool has far more to start than a pass takes on. The other must not wait for it, and all must start in the end.
func TestPassWithMuchToDoStopsEarly(t *testing.T) {
	const nodes, podsPerJob = 6000, 8
	e := newCluster(nodes, 0)
	for i := range nodes {
		g := newGang(fmt.Sprintf("j%04d", i), 0, podsPerJob, sizeOf(1, 4))
		g.submit(e)
	}
	node, all := newNode(nodes), model.Amounts{model.Unlimited, model.Unlimited, model.Unlimited}
	node.Pool = "quiet"
	e.SetNode(node)
	e.SetQueue(model.Queue{Name: "q1", Pool: "quiet", Quota: all, Limit: all})
	other := newGang("other", 1, 1, sizeOf(1, 4))
	other.group.Pool = "quiet"
	other.submit(e)

	first := e.Pass(epoch)
	if len(first.Starts) > nodes || first.Starts[len(first.Starts)-1].Group != "other" || first.Wake.IsZero() {
		t.Fatalf("the first pass starts %d jobs, the last of them %s, and asks to be woken at %s", len(first.Starts), first.Starts[len(first.Starts)-1].Group, first.Wake)
	}
	if news, _ := e.News(); len(news) > 0 {
		t.Errorf("a job that has not had its turn is told why it waits: %+v", news[0])
	}
	if second := e.Pass(first.Wake); len(first.Starts)+len(second.Starts) != nodes+1 {
		t.Errorf("two passes start %d and %d jobs, want %d in all", len(first.Starts), len(second.Starts), nodes+1)
	}
}
