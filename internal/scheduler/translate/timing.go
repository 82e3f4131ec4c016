package translate

import (
	"encoding/json"
	"slices"
	"time"

	"allot.sh/allot/internal/model"
)

const (
	timingVersion = 1
	// maxTiming bounds the annotation, in bytes. A plan too large for it is made again after a restart.
	maxTiming = 64 << 10
)

// storedTiming is the value of api.HistoryAnnotation.
type storedTiming struct {
	Version    int        `json:"version"`
	Overtook   time.Time  `json:"overtook,omitzero"`
	RanSeconds float64    `json:"ranSeconds,omitzero"`
	Counted    time.Time  `json:"counted,omitzero"`
	Plan       storedPlan `json:"plan,omitzero"`
}

type storedPlan struct {
	Nodes []string  `json:"nodes"`
	Due   time.Time `json:"due"`
	Start time.Time `json:"start"`
}

func readTiming(text string, h *model.History) {
	var stored storedTiming
	if text == "" || len(text) > maxTiming || json.Unmarshal([]byte(text), &stored) != nil || stored.Version != timingVersion {
		return
	}
	h.Overtook, h.Counted = stored.Overtook, stored.Counted
	h.Ran = time.Duration(min(max(stored.RanSeconds, 0), maxTerm.Seconds()) * float64(time.Second)).Round(time.Millisecond)
	if p := stored.Plan; !p.Due.IsZero() && !p.Start.Before(p.Due) {
		slices.Sort(p.Nodes)
		h.Plan = model.Plan{Nodes: slices.Compact(p.Nodes), Due: p.Due, Start: p.Start}
	}
}

// timingText is empty if there is nothing to remember.
func timingText(h *model.History) string {
	if h.Overtook.IsZero() && h.Counted.IsZero() && h.Plan.Due.IsZero() {
		return ""
	}
	// Rounded up, so that a workload which has reached its limit stays past it.
	ran := (h.Ran + time.Millisecond - 1).Truncate(time.Millisecond)
	stored := storedTiming{
		Version: timingVersion, Overtook: h.Overtook.UTC(), RanSeconds: ran.Seconds(), Counted: h.Counted.UTC(),
		Plan: storedPlan{h.Plan.Nodes, h.Plan.Due.UTC(), h.Plan.Start.UTC()},
	}
	text, _ := json.Marshal(stored) // only a year past 9999 fails, and leaves nothing
	if len(text) > maxTiming {
		stored.Plan = storedPlan{}
		text, _ = json.Marshal(stored)
	}
	return string(text)
}
