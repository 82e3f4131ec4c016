package mirror

import "reflect"

func (m *Mirror) outdatePolicies() {
	if m.policiesOutdated.CompareAndSwap(false, true) {
		m.Inbox.Post(func() {
			m.policiesOutdated.Store(false)
			m.readPolicies()
		})
	}
}

// readPolicies takes in all policies and budgets, since what one covers depends on the chart and on the others.
func (m *Mirror) readPolicies() {
	holdings := m.chart.Holdings
	m.Facts.SetPolicies(holdings.Policies(m.Follower.Policies.List(), m.classes))

	before := m.budgets
	m.budgets = holdings.Budgets(m.Follower.Budgets.List())
	for queue := range before {
		if _, funded := m.budgets[queue]; !funded {
			m.Facts.RemoveBudget(queue)
		}
	}
	for queue, budget := range m.budgets {
		if !reflect.DeepEqual(budget, before[queue]) {
			m.Facts.SetBudget(budget)
		}
	}
}
