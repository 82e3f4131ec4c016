package sim

import (
	"fmt"
	"math"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/facts"
	"allot.sh/allot/internal/sim/trace"
)

const modelLabel = "nvidia.com/gpu.product"

// traceEpoch is the start of a trace on the engine's clock, where the zero time means "never".
var traceEpoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func nodeFact(node trace.Node) engine.Node {
	fact := engine.Node{Name: node.Name, Pool: node.Pool, Size: engine.Size{Amounts: node.Size}, Slots: math.MaxInt32, Sharing: true}
	if node.Model != "" {
		fact.Labels = map[string]string{modelLabel: node.Model}
	}
	return fact
}

func groupFact(j *job, pool string, created time.Time) engine.Group {
	return engine.Group{
		ID:             j.id(),
		Queue:          j.Queue,
		Pool:           pool,
		Created:        created,
		Priority:       j.Priority,
		Preemptibility: facts.PreemptibilityAt(j.Priority),
		Min:            j.Pods,
		User:           j.User,
		Contract:       j.Contract,
		RunLimit:       j.RunLimit,
	}
}

// podFacts returns the pending pods for a job's next run.
func podFacts(j *job, created time.Time, grace time.Duration) []engine.Pod {
	var rules engine.NodeRules
	if len(j.Models) > 0 {
		rules.Selector = engine.Selector{{Key: modelLabel, Operator: engine.In, Values: j.Models}}
	}
	pods := make([]engine.Pod, j.Pods)
	for i := range pods {
		name := fmt.Sprintf("%s-%d-%d", j.Name, len(j.Runs), i)
		pods[i] = engine.Pod{
			PodInfo: engine.PodInfo{ID: engine.PodID(name), Namespace: j.Queue, Name: name, Created: created, Group: j.id(), Owner: j.Name, Grace: grace},
			Needs:   engine.Needs{Size: engine.Size{Amounts: j.PodSize(i)}, Nodes: rules},
		}
		if needs, share := &pods[i].Needs, j.Size[engine.GPU]; share%engine.OneGPU != 0 {
			needs.Size.Amounts[engine.GPU], needs.Fraction = 0, engine.Fraction{Devices: 1, Share: share}
		}
	}
	return pods
}
