package why

import (
	"cmp"
	"fmt"
	"slices"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/explain"
)

const maxHolders = 8

// addHolders lists the work in the way, if that is what keeps the workload waiting.
func (q *inquiry) addHolders(o *outcome) {
	for _, h := range o.holders() {
		next := Holder{Queue: h.Queue, Pods: h.Pods, GPUs: figure(engine.GPU, h.Amounts[engine.GPU])}
		next.Reason, next.Message = q.shield(h)
		if w := q.view.WorkloadOf(h.Group); w != nil && q.sees(w.Namespace) {
			next.Namespace, next.Kind, next.Name = w.Namespace, w.Kind, w.Name
		}
		// A workload's several groups make one line, and so do all the hidden ones of a queue.
		same := func(other Holder) bool { other.Pods, other.GPUs = next.Pods, next.GPUs; return other == next }
		switch i := slices.IndexFunc(q.Holders, same); {
		case i >= 0:
			q.Holders[i].Pods += next.Pods
			q.Holders[i].GPUs = figure(engine.GPU, int64(q.Holders[i].GPUs*engine.OneGPU+0.5)+h.Amounts[engine.GPU])
		case len(q.Holders) < maxHolders:
			q.Holders = append(q.Holders, next)
		default:
			q.MoreHolders++
		}
	}
	slices.SortStableFunc(q.Holders, func(a, b Holder) int { return cmp.Compare(b.GPUs, a.GPUs) })
}

// holders returns the work below the queue that is full, or else on the nodes that are.
func (o *outcome) holders() []engine.Holder {
	if explain.Final(o.verdict) {
		return nil
	}
	for _, r := range o.verdict.Reasons {
		switch r.Code {
		case engine.OverLimit:
			return o.engine.Holders(o.verdict.Group, r.Queue)
		case engine.OverQuota:
			return slices.DeleteFunc(o.engine.Holders(o.verdict.Group, r.Queue), func(h engine.Holder) bool { return h.Shield != engine.NotPreemptible })
		case engine.NoRoom, engine.NoDomain, engine.LaneKept:
			return o.engine.Holders(o.verdict.Group, "")
		}
	}
	return nil
}

// shield says why a holder is not evicted.
func (q *inquiry) shield(h engine.Holder) (reason, message string) {
	switch h.Shield {
	case engine.OtherScheduler:
		return "OtherScheduler", "placed by another scheduler"
	case engine.NotPreemptible:
		return "NonPreemptible", "it is not preemptible"
	case engine.NotOutranked:
		return "Priority", "same queue, and its priority is not lower"
	case engine.WaiterNeverPreempts:
		return "NeverPreempts", "this workload's priority class never preempts"
	case engine.WithinShare:
		return "WithinShare", fmt.Sprintf("queue %s is within its share", h.Text)
	case engine.WaiterOverShare:
		return "OverFairShare", fmt.Sprintf("queue %s would pass its own fair share", h.Text)
	case engine.WaiterStanding:
		return "BudgetStanding", fmt.Sprintf("this workload has no contract, or queue %s does not stand well enough", h.Text)
	case engine.UnderContract:
		return "Contract", "under contract until " + explain.Stamp(h.Until)
	case engine.WithinMinRuntime:
		return "MinRuntime", "within its minimum runtime until " + explain.Stamp(h.Until)
	case engine.GuardedByBudget:
		return "DisruptionBudget", q.redact("guarded by PodDisruptionBudget " + h.Text)
	}
	return "NotEnough", "it could be evicted, but that would not be enough"
}
