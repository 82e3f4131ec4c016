package translate

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	allot "allot.sh/allot/api/allot/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/model"
)

// maxPolicyGPUs is as in the CRD.
const maxPolicyGPUs = 1_000_000

// Policy translates a QueuePolicy, apart from its Queues. A field that is at fault is left out, so that the other
// limits still hold, and the problem names the first. A default class that does not exist is left out too.
func Policy(policy *allot.QueuePolicy, classes Classes) (fact model.Policy, problem string) {
	var p problems
	defaults, limits, eviction := &policy.Spec.Defaults, &policy.Spec.Limits, &policy.Spec.Eviction
	p.scope(policy.Spec.Scope)
	fact = model.Policy{
		Name:            policy.Name,
		DefaultContract: p.length("spec.defaults.minRuntime", defaults.MinRuntime),
		DefaultRunLimit: p.length("spec.defaults.maxRuntime", defaults.MaxRuntime),
		MaxContract:     p.length("spec.limits.minRuntime", limits.MinRuntime),
		MaxRunLimit:     p.someLength("spec.limits.maxRuntime", limits.MaxRuntime),
		GPUsPerJob:      p.gpus("spec.limits.gpusPerJob", limits.GPUsPerJob),
		GPUsPerUser:     p.gpus("spec.limits.gpusPerUser", limits.GPUsPerUser),
		Classes:         limits.PriorityClasses,
		MaxGrace:        p.someLength("spec.eviction.maxGracePeriod", eviction.MaxGracePeriod),
		Patience:        p.length("spec.eviction.disruptionPatience", eviction.DisruptionPatience),
	}
	switch jobs := limits.JobsPerUser; {
	case jobs == nil:
	case *jobs < 0:
		p.add("spec.limits.jobsPerUser is %d; it must be 0 or more", *jobs)
	default:
		fact.JobsPerUser = new(int(*jobs))
	}
	if limits.PriorityClasses != nil && len(limits.PriorityClasses) == 0 {
		p.add("spec.limits.priorityClasses is empty; leave it out to allow every class")
	}
	if class := classes[defaults.PriorityClassName]; class != nil {
		fact.DefaultClass = new(Class(class))
	}
	return fact, p.first
}

// Class translates a priority class.
func Class(class *schedulingv1.PriorityClass) model.Class {
	return model.Class{
		Name: class.Name, Priority: int(class.Value), Preemptibility: PreemptibilityAt(int(class.Value)),
		NeverPreempts: class.PreemptionPolicy != nil && *class.PreemptionPolicy == corev1.PreemptNever,
	}
}

// length parses a field that may be absent, and may be given in days or weeks.
func (p *problems) length(field string, d resources.Duration) *time.Duration {
	if d == "" {
		return nil
	}
	parsed, err := d.Parse()
	if err != nil {
		p.add("%s is %.64q, not a duration such as 90m or 2d", field, string(d))
		return nil
	}
	return new(min(parsed, maxTerm))
}

// someLength is for a field that may not be zero.
func (p *problems) someLength(field string, d resources.Duration) *time.Duration {
	parsed := p.length(field, d)
	if parsed != nil && *parsed == 0 {
		p.add("%s is zero; it must be more, or be left out", field)
		return nil
	}
	return parsed
}

func (p *problems) gpus(field string, count *float64) *int64 {
	switch {
	case count == nil:
		return nil
	case *count >= 0 && *count <= maxPolicyGPUs:
		return new(int64(math.Round(*count * model.OneGPU)))
	}
	p.add("%s is %g; it must be from 0 to %d", field, *count, maxPolicyGPUs)
	return nil
}

// Unknown returns a message about the first class that a policy names and that does not exist, or "".
func (c Classes) Unknown(policy *allot.QueuePolicy) string {
	if name := policy.Spec.Defaults.PriorityClassName; name != "" && c[name] == nil {
		return fmt.Sprintf("spec.defaults.priorityClassName has no effect: there is no PriorityClass %q", name)
	}
	for _, name := range policy.Spec.Limits.PriorityClasses {
		if c[name] == nil {
			return fmt.Sprintf("spec.limits.priorityClasses lists %q, and there is no such PriorityClass", name)
		}
	}
	return ""
}

// DefaultsBeyondLimits returns, by name, a message about each policy that has a default beyond
// a limit that holds where it applies: its own, or that of a policy beside or above it.
func DefaultsBeyondLimits(policies []model.Policy, parents map[string]string) map[string]string {
	covering := map[string][]*model.Policy{}
	for i := range policies {
		for _, queue := range policies[i].Queues {
			covering[queue] = append(covering[queue], &policies[i])
		}
	}
	faults := map[string]string{}
	for i := range policies {
		policy, seen := &policies[i], map[string]bool{"": true}
		var above []*model.Policy
		for _, queue := range policy.Queues {
			for ; !seen[queue]; queue = parents[queue] {
				seen[queue], above = true, append(above, covering[queue]...)
			}
		}
		for _, limiting := range above {
			if field, limit := beyond(policy, limiting); field != "" {
				faults[policy.Name] = fmt.Sprintf("spec.defaults.%s is beyond spec.limits.%s of the QueuePolicy %q", field, limit, limiting.Name)
				break
			}
		}
	}
	return faults
}

// beyond names a default of one policy, and the limit of another that it passes.
func beyond(policy, limiting *model.Policy) (field, limit string) {
	longer := func(length, most *time.Duration) bool { return length != nil && most != nil && *length > *most }
	switch class := policy.DefaultClass; {
	case longer(policy.DefaultContract, limiting.MaxContract):
		return "minRuntime", "minRuntime"
	case longer(policy.DefaultRunLimit, limiting.MaxRunLimit):
		return "maxRuntime", "maxRuntime"
	case class != nil && len(limiting.Classes) > 0 && !slices.Contains(limiting.Classes, class.Name):
		return "priorityClassName", "priorityClasses"
	}
	return "", ""
}
