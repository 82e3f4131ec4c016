package facts

import (
	"time"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/engine"
)

// Budget translates a budget.
func Budget(budget *allot.Budget) engine.Budget {
	var p problems
	spec := &budget.Spec
	b := engine.Budget{
		Queue: budget.Name, Created: budget.CreationTimestamp.Time, Percent: spec.Percent,
		Window: p.duration("spec.window", spec.Window, false), MaxContract: p.duration("spec.maxMinRuntime", spec.MaxMinRuntime, false),
	}
	if !(b.Percent >= 0 && b.Percent <= 100) {
		p.add("spec.percent is %g; it must be from 0 to 100", b.Percent)
	}
	if w := b.Window; w != nil && (*w < time.Hour || *w > engine.MaxWindow) {
		p.add("spec.window is %s; it must be from 1h to %gh", spec.Window, engine.MaxWindow.Hours())
	}
	b.Problem = p.first
	return b
}
