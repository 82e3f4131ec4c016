package translate

import (
	"fmt"
	"math"
	"time"

	"allot.sh/allot/api/scheduling"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/model"
)

// maxWeight keeps sums of weights finite.
const maxWeight = 1e12

// problems keeps the first thing found wrong with an object.
type problems struct{ first string }

func (p *problems) add(format string, args ...any) {
	if p.first == "" {
		p.first = Clip(fmt.Sprintf(format, args...), MaxProblem)
	}
}

// duration parses a field that may be absent.
func (p *problems) duration(field string, d scheduling.Duration, mayBeNegative bool) *time.Duration {
	if d == "" {
		return nil
	}
	parsed, err := d.Parse()
	if err != nil || parsed < 0 && !mayBeNegative {
		p.add("%s is %q, not a duration such as 90s or 1h30m", field, string(d))
		return nil
	}
	return &parsed
}

// bound converts a quota or limit that is given in units of perUnit.
func (p *problems) bound(field string, figure, perUnit float64) int64 {
	switch {
	case figure == v2.Unlimited || figure*perUnit >= 1<<62:
		return model.Unlimited
	case figure >= 0:
		return int64(math.Round(figure * perUnit))
	}
	p.add("%s is %g; it must be -1, 0 or more", field, figure)
	return 0
}

// Queue translates a queue.
func Queue(queue *v2.Queue) model.Queue {
	var p problems
	spec := &queue.Spec
	q := model.Queue{
		Name: queue.Name, Parent: spec.ParentQueue, Pool: Pool(queue.Labels), Created: queue.CreationTimestamp.Time,
		Priority:          v2.DefaultPriority,
		PreemptMinRuntime: p.duration("spec.preemptMinRuntime", spec.PreemptMinRuntime, false),
		ReclaimMinRuntime: p.duration("spec.reclaimMinRuntime", spec.ReclaimMinRuntime, false),
		MoveMinRuntime:    p.duration("spec.consolidationMinRuntime", spec.ConsolidationMinRuntime, false),
	}
	if spec.Priority != nil {
		q.Priority = *spec.Priority
	}
	read := func(r model.Resource, name string, terms v2.QueueResource, perUnit float64) {
		field := "spec.resources." + name
		q.Quota[r] = p.bound(field+".quota", terms.Quota, perUnit)
		q.Limit[r] = p.bound(field+".limit", terms.Limit, perUnit)
		if w := terms.OverQuotaWeight; w >= 0 && w <= maxWeight {
			q.Weight[r] = w
		} else {
			p.add("%s.overQuotaWeight is %g; it must be from 0 to %g", field, w, maxWeight)
		}
	}
	if spec.Resources == nil {
		p.add("spec.resources must be specified")
	} else {
		read(model.GPU, "gpu", spec.Resources.GPU, model.OneGPU)
		read(model.CPU, "cpu", spec.Resources.CPU, 1)
		read(model.Memory, "memory", spec.Resources.Memory, 1e6)
	}
	q.Problem = p.first
	return q
}
