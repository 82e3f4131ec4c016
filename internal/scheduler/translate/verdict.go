package translate

import (
	"encoding/json"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
)

// MaxReasons is how many of a verdict's reasons are recorded.
const MaxReasons = 16

// VerdictValues are what a reader of a recorded verdict needs, and its status has only as sentences.
type VerdictValues struct {
	// Final says that waiting cannot help.
	Final bool `json:"final,omitempty"`
	// Guards are the disruption budgets that its reasons name, each as "namespace/name", or empty for another namespace's.
	Guards []string `json:"guards,omitempty"`
}

// VerdictAnnotation returns the value of [api.VerdictAnnotation] for a verdict. An empty one means absent.
func VerdictAnnotation(v model.Verdict) string {
	var values VerdictValues
	for _, r := range v.Reasons {
		values.Final = values.Final || r.Final
		if r.Code == model.Guarded && len(values.Guards) < MaxReasons {
			values.Guards = append(values.Guards, r.Text)
		}
	}
	if !values.Final && len(values.Guards) == 0 {
		return ""
	}
	text, _ := json.Marshal(values) // strings cannot fail
	return string(text)
}

// RecordedValues returns those of a group's recorded verdict. It treats what it cannot read as absent.
func RecordedValues(group *v2alpha2.PodGroup) (values VerdictValues) {
	if json.Unmarshal([]byte(group.Annotations[api.VerdictAnnotation]), &values) != nil {
		return VerdictValues{}
	}
	return values
}
