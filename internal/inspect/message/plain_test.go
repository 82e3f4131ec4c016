package message_test

import (
	"strings"
	"testing"

	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/model"
)

func TestOnePodIsNotPlural(t *testing.T) {
	for want, reason := range map[string]model.Reason{
		"leader needs 1 pod, and":  {Code: model.NoRoom, Subgroup: "leader", Need: 1},
		"workers needs 2 pods,":    {Code: model.NoRoom, Subgroup: "workers", Need: 2},
		"in which 1 pod must be":   {Code: model.NoDomain, Need: 1},
		"Room is held for 1 pod,":  {Code: model.AwaitingRoom, Have: 1},
		"Room is held for 3 pods,": {Code: model.AwaitingRoom, Have: 3},
	} {
		if got := message.Plain(model.Verdict{}, reason); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
