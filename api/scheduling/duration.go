// Package scheduling holds what the versions of the scheduling.run.ai API group share.
package scheduling

import (
	"fmt"
	"time"
)

// GroupName is the API group of Queue and PodGroup.
const GroupName = "scheduling.run.ai"

// Duration is a length of time in Go's notation, such as "90s" or "1h30m".
// The empty string means that the field is absent.
//
// It stays text because CRDs that another scheduler installed admit any
// string, and one object that fails to decode fails the list that holds it.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule="self.matches('^[-+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) == duration(self)",message="must be a duration such as 90s or 1h30m"
type Duration string

// Parse returns the length of time, which is zero for an absent field.
func (d Duration) Parse() (time.Duration, error) {
	if d == "" {
		return 0, nil
	}
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 90s or 1h30m", string(d))
	}
	return parsed, nil
}
