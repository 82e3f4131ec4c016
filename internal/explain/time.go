package explain

import (
	"fmt"
	"strings"
	"time"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/engine"
)

// aboutTime returns the sentence for a reason that comes of budgets, contracts or seniority.
func aboutTime(r engine.Reason) string {
	switch r.Code {
	case engine.LongContract:
		return fmt.Sprintf("%s is %s, and the budget of queue '%s' allows at most %s", api.MinRuntimeAnnotation, Duration(r.Delay), r.Queue, Duration(r.Most))
	case engine.Expired:
		return fmt.Sprintf("Workload has run for its %s of %s, and is not started again", api.MaxRuntimeAnnotation, Duration(r.Most))
	case engine.Contracted:
		return "Work that could make room is under contract until " + Stamp(r.Until)
	case engine.Outranked:
		if r.Free {
			return fmt.Sprintf("Workload has no contract (%s), so it runs only on idle GPUs and evicts nothing for the budget of queue '%s'", api.MinRuntimeAnnotation, r.Queue)
		}
		return fmt.Sprintf("Queue '%s' has used %.2f times the GPU time allotted to it, and cannot evict queues that stand about as well or better", r.Queue, r.Ratio)
	case engine.LaneKept:
		return fmt.Sprintf("The debug lane is kept free: %s of at most %s are under contracts longer than %s, and this workload asks for %s more",
			Number(engine.GPU, r.Share.Allocated[engine.GPU]), Amount(engine.GPU, r.Share.Limit[engine.GPU]), Duration(engine.DebugContract), Number(engine.GPU, r.Step[engine.GPU]))
	case engine.Planned:
		// Verdicts are read by tenants, so the other workload goes unnamed.
		return fmt.Sprintf("Room is kept for a workload of queue '%s' that has waited longer and starts by %s. Only work that is sure to be gone or evictable by then may use it", r.Queue, Stamp(r.Until))
	case engine.Promised:
		return fmt.Sprintf("Workload starts by %s at the latest, while nodes stay healthy and no better-placed work arrives", Stamp(r.Until))
	}
	return ""
}

// Duration writes a length of time as users do: 8h, not 8h0m0s.
func Duration(d time.Duration) string {
	text := d.Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
