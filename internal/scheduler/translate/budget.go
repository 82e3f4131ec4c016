package translate

import (
	"time"

	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/internal/model"
)

// Budget translates a budget, as if it funded the queue of its name.
func Budget(budget *allot.Budget) model.Budget {
	var p problems
	spec := &budget.Spec
	b := model.Budget{
		Queue: budget.Name, Created: budget.CreationTimestamp.Time, Percent: spec.Percent,
		Window: p.duration("spec.window", spec.Window, false), MaxContract: p.duration("spec.maxMinRuntime", spec.MaxMinRuntime, false),
	}
	p.scope(spec.Scope)
	if !(b.Percent >= 0 && b.Percent <= 100) {
		p.add("spec.percent is %g; it must be from 0 to 100", b.Percent)
	}
	if w := b.Window; w != nil && (*w < time.Hour || *w > model.MaxWindow) {
		p.add("spec.window is %s; it must be from 1h to %gh", spec.Window, model.MaxWindow.Hours())
	}
	b.Problem = p.first
	return b
}

func (p *problems) scope(s allot.Scope) {
	if s.Project != "" && s.Department != "" {
		p.add("spec has both project and department; it must have one at most")
	}
}
