package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

func TestAVerdictFitsInItsObject(t *testing.T) {
	v := model.Verdict{Group: "team/job"}
	for range 64 {
		v.Reasons = append(v.Reasons, model.Reason{Code: model.InvalidGroup, Final: true, Text: strings.Repeat("é", 1<<13)})
	}
	var group v2alpha2.PodGroup
	for i := range 3 * maxConditions {
		v.Pool = fmt.Sprint("pool", i)
		group.Status.SchedulingConditions = conditionsFor(&group, v)
	}
	stored, err := json.Marshal(group.Status)
	conditions := group.Status.SchedulingConditions
	if newest := conditions[len(conditions)-1]; err != nil || len(stored) > 320<<10 || newest.NodePool != v.Pool {
		t.Errorf("the status has %d bytes, and ends with %s: %v", len(stored), newest.NodePool, err)
	}
	if text := podCondition(v).Message; len(text) > maxSummaryText || !strings.HasSuffix(text, "Waiting will not help.") {
		t.Errorf("the pod is told %d bytes, ending with %q", len(text), text[len(text)-40:])
	}
}
