package workloadmap

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/internal/workload/jq"
)

var errCannotSuspend = errors.New("its workload map does not say how it is suspended")

type suspension struct{ suspend, resume []action }

type action struct {
	path  *jq.Expression
	value jq.Value
}

func (c *compiler) suspension(components []*component) *suspension {
	var s suspension
	for _, component := range components {
		if definition := component.SuspendDefinition; definition != nil {
			s.suspend = append(s.suspend, c.actions(component.field+".suspendDefinition.suspendActions", definition.SuspendActions)...)
			s.resume = append(s.resume, c.actions(component.field+".suspendDefinition.resumeActions", definition.ResumeActions)...)
		}
	}
	if s.suspend == nil {
		return nil
	}
	return &s
}

func (c *compiler) actions(field string, definitions []v1alpha1.Action) (actions []action) {
	if len(definitions) == 0 {
		c.fail(field, "needs at least one action")
	}
	for i, definition := range definitions {
		field := fmt.Sprintf("%s[%d]", field, i)
		value, err := jq.From(json.RawMessage(definition.Value))
		if err != nil {
			c.fail(field+".value", `%q is not JSON; a string is written '"like this"'`, definition.Value)
		}
		actions = append(actions, action{c.required(field+".path", definition.Path), value})
	}
	return actions
}

// CanSuspend reports whether the map says how its kind is suspended.
func (m *Map) CanSuspend() bool { return m.suspension != nil }

// Suspend returns a copy of a workload that is told to stop. If it already
// was, the copy is equal to it.
func (m *Map) Suspend(workload *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !m.CanSuspend() {
		return nil, errCannotSuspend
	}
	return act(workload, m.suspension.suspend)
}

// Resume returns a copy of a workload that is told to run.
func (m *Map) Resume(workload *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !m.CanSuspend() {
		return nil, errCannotSuspend
	}
	return act(workload, m.suspension.resume)
}

func act(workload *unstructured.Unstructured, actions []action) (*unstructured.Unstructured, error) {
	value, err := jq.From(workload.Object)
	if err != nil {
		return nil, err
	}
	for _, a := range actions {
		paths, err := a.path.Paths(value)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if value, err = jq.Set(value, path, a.value); err != nil {
				return nil, a.path.Errorf("%w", err)
			}
		}
	}
	return toObject(value)
}
