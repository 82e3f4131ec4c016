package engine

import (
	"reflect"

	"allot.sh/allot/internal/model"
)

// SetPolicies replaces all policies. They must be sorted by name.
func (e *Engine) SetPolicies(policies []model.Policy) {
	if !reflect.DeepEqual(policies, e.policies) {
		e.policies, e.dirty.queues = policies, true
	}
}
