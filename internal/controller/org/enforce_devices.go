package org

import (
	"strings"

	admission "k8s.io/api/admissionregistration/v1"

	"allot.sh/allot/internal/scheduler/mirror"
)

// NVIDIA's container runtime gives a container whichever GPUs NVIDIA_VISIBLE_DEVICES names, and CUDA's
// images set it to "all". So no container in a project may set it to anything that names a GPU. Where the
// cluster can mutate, one that asks for no GPU gets the value "void", which wins over its image and its envFrom.
const devicesPolicy = "allot-visible-devices"

// isNew is true of a container c of the list $LIST that the request adds. The others cannot be changed.
const isNew = `(oldObject == null || !oldObject.spec.?$LIST.orValue([]).exists(old, old.name == c.name))`

const (
	setsNoDevices = `object.spec.?$LIST.orValue([]).all(c, !` + isNew + ` || c.?env.orValue([]).all(v,
		v.name != 'NVIDIA_VISIBLE_DEVICES' || !has(v.valueFrom) && v.?value.orValue('') in ['', 'void', 'none']))`

	hideDevices = `object.spec.?$LIST.orValue([]).transformList(i, c,
		` + isNew + ` && !c.?env.orValue([]).exists(v, v.name == 'NVIDIA_VISIBLE_DEVICES') &&
		!c.?resources.?limits.orValue({}).exists(name, amount, name.startsWith('nvidia.com/') && amount != '0'),
		has(c.env) ?
			JSONPatch{op: 'add', path: '/spec/$LIST/' + string(i) + '/env/-', value: {'name': 'NVIDIA_VISIBLE_DEVICES', 'value': 'void'}} :
			JSONPatch{op: 'add', path: '/spec/$LIST/' + string(i) + '/env', value: [{'name': 'NVIDIA_VISIBLE_DEVICES', 'value': 'void'}]})`
)

func (o *Org) devicesRule() podRule {
	forEachList := func(expression string) (all []string) {
		for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
			all = append(all, strings.ReplaceAll(expression, "$LIST", list))
		}
		return all
	}
	covered := admission.MatchCondition{Name: "not-left-to-kai", Expression: "true"}
	if o.BesideKAI { // whose webhook sets the variable for each fraction
		covered.Expression = "object.spec.schedulerName != '" + mirror.KAIName + "'"
	}
	return podRule{
		name:      devicesPolicy,
		requests:  []admission.NamedRuleWithOperations{requestsTo(admission.Create, "pods"), requestsTo(admission.Update, "pods/ephemeralcontainers")},
		condition: covered,
		patches:   forEachList(hideDevices),
		check: admission.Validation{
			Expression: strings.Join(forEachList(setsNoDevices), " && "),
			Message:    "in a project, NVIDIA_VISIBLE_DEVICES may only be void or none: a container gets the GPUs that it requests without it",
		},
	}
}
