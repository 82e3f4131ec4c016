package org_test

import "strings"

func testPolicyStatus(r rig) {
	for spec, refusal := range map[string]string{
		"project: a, department: b":        "not both",
		"defaults: {maxRuntime: soon}":     "spec.defaults.maxRuntime",
		"limits: {maxRuntime: 0d}":         "must be more than 0",
		"limits: {gpusPerUser: -1}":        "greater than or equal to 0",
		"limits: {jobsPerUser: 1.5}":       "integer",
		"limits: {priorityClasses: []}":    "at least 1 items",
		"eviction: {maxGracePeriod: 0.0s}": "must be more than 0",
	} {
		if _, err := r.tryCreate("QueuePolicy bad", "spec: {"+spec+"}"); err == nil || !strings.Contains(err.Error(), refusal) {
			r.Errorf("%s: got %v, want %q", spec, err, refusal)
		}
	}

	status := "{.status.queues[*]} " + condition("Valid")
	r.create("QueuePolicy nowhere", "")
	r.expect("QueuePolicy nowhere", status, " False QueueDoesNotExist: *no Queue called nowhere")

	r.create("QueuePolicy ruled", "spec: {project: ruled, defaults: {maxRuntime: 2d, priorityClassName: rare}}")
	r.expect("QueuePolicy ruled", status, " False OwnerDoesNotExist: *no Project called ruled")
	r.create("NodePool extra", "spec: {labelKey: model, labelValue: extra}")
	r.create("Department rulers", "spec: {queues: ["+entry("extra", 1)+"]}")
	r.create("Project ruled", "spec: {parent: rulers, queues: ["+entry("default", 1)+"]}")
	r.expect("QueuePolicy ruled", status, `ruled False PriorityClassDoesNotExist: *"rare"`)
	r.create("PriorityClass rare", "value: 60")
	r.expect("QueuePolicy ruled", status, "ruled True Applied: ")

	r.create("QueuePolicy above", "spec: {department: rulers, limits: {maxRuntime: 1d12h}}")
	r.expect("QueuePolicy above", status, "rulers-extra True Applied: ")
	r.patch("Project ruled", "spec: {queues: ["+entry("default", 1)+", "+entry("extra", 1)+"]}")
	r.expect("QueuePolicy ruled", status, `ruled ruled-extra False DefaultBeyondLimit: spec.defaults.maxRuntime *"above"`)
	r.patch("QueuePolicy above", "spec: {limits: {maxRuntime: 99999999w}}")
	r.expect("QueuePolicy above", status, "rulers-extra False InvalidSpec: *spec.limits.maxRuntime*")
	r.expect("QueuePolicy ruled", status, "ruled ruled-extra True Applied: ")
}

func testOwnersBudget(r rig) {
	status := "{.status.queues[*]} " + condition("Valid")
	r.create("Budget all", "spec: {project: funded, percent: 30}")
	r.expect("Budget all", status, " False OwnerDoesNotExist: *")
	r.create("NodePool paid", "spec: {labelKey: model, labelValue: paid}")
	r.create("Project funded", "spec: {queues: ["+entry("default", 1)+", "+entry("paid", 1)+"]}")
	r.expect("Budget all", status, "funded funded-paid True Applied: ")

	r.create("Budget later", "spec: {project: funded, percent: 5}")
	r.expect("Budget later", status, " False Superseded: *the Budget all does funded")
	r.create("Budget funded-paid", "spec: {percent: 70}")
	r.expect("Budget funded-paid", status, " True Applied: ")
	r.expect("Budget all", status, "funded True Applied: ")
	r.remove("Budget all")
	r.expect("Budget later", status, "funded True Applied: ")
}

func testTerms(r rig) {
	const open = "cpu: {limit: -1}, memory: {limit: -1}"
	terms := func(resources string) string { return "queues: [{nodepool: small, resources: {" + resources + "}}]" }
	r.create("NodePool small", "spec: {labelKey: model, labelValue: small}")
	r.node("small1", "small")
	r.create("Project terse", "spec: {"+terms("gpu: {deserved: 8}")+"}")
	r.expect("Project terse", phase, `NotReady: in node pool "small", the limits of queue "terse-small" refuse every pod that asks for gpu or cpu or memory (*`)
	r.patch("Project terse", "spec: {"+terms("gpu: {deserved: 8}, "+open)+"}")
	r.expect("Project terse", condition("LimitsUsable"), "False ZeroLimit: *asks for gpu (*")

	r.patch("Project terse", "spec: {"+terms("gpu: {deserved: 12, limit: -1}, "+open)+"}")
	r.expect("Project terse", phase, `Ready: its quota of 12 GPUs exceeds the 8 that node pool "small" has`)
	r.node("small2", "small")
	r.expect("Project terse", phase, "Ready: ")

	r.create("Department shut", "spec: {"+terms("gpu: {limit: -1}")+"}")
	r.patch("Project terse", "spec: {parent: shut}")
	r.expect("Department shut", condition("LimitsUsable"), "False ZeroLimit: *")
	r.expect("Project terse", phase, `NotReady: *queue "shut-small" refuse every pod that asks for cpu or memory (*`)
}
