package workloadmap

import "allot.sh/allot/internal/workload/jq"

// countedRule counts the calls of shape, the one step of grouping that is given the workload.
type countedRule struct {
	rule
	shapes *int
}

func (r countedRule) shape(workload, source *view, traits []jq.Value) (*shape, error) {
	*r.shapes++
	return r.rule.shape(workload, source, traits)
}

// Counting returns a copy of the map that counts how often it evaluates a workload to group it.
func (m *Map) Counting(evaluations *int) *Map {
	counted := *m
	counted.rule = countedRule{m.rule, evaluations}
	return &counted
}
