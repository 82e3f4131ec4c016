package explain_test

import (
	"strings"
	"testing"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/explain"
)

func TestOnePodIsNotPlural(t *testing.T) {
	for want, reason := range map[string]engine.Reason{
		"leader needs 1 pod, and":  {Code: engine.NoRoom, Subgroup: "leader", Need: 1},
		"workers needs 2 pods,":    {Code: engine.NoRoom, Subgroup: "workers", Need: 2},
		"in which 1 pod must be":   {Code: engine.NoDomain, Need: 1},
		"Room is held for 1 pod,":  {Code: engine.AwaitingRoom, Have: 1},
		"Room is held for 3 pods,": {Code: engine.AwaitingRoom, Have: 3},
	} {
		if got := explain.Plain(engine.Verdict{}, reason); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
