package message

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
)

// maxCauses bounds a histogram, where each distinct taint is a cause.
const maxCauses = 12

func noRoom(v model.Verdict, r model.Reason) string {
	switch fit := Fit(v, r); {
	case r.Code == model.TooLarge || r.Subgroup == "" && r.Need <= 1:
		return fmt.Sprintf("Resources were not found for pod %s/%s due to: %s", r.Pod.Namespace, r.Pod.Name, fit)
	case r.Subgroup == "":
		return fmt.Sprintf("Resources were found for %d pods while %d are required for gang scheduling. "+
			"Additional pods cannot be scheduled due to: %s", r.Have, r.Need, fit)
	default:
		return fmt.Sprintf("Resources were found for %d pods from all sub-groups while sub-group %s requires %d pods for gang scheduling. "+
			"Additional pods cannot be scheduled in this sub-group due to: %s", r.Have, r.Subgroup, r.Need, fit)
	}
}

func noDomain(v model.Verdict, r model.Reason) string {
	subgroup := ""
	if r.Subgroup != "" {
		subgroup = ", subgroup " + r.Subgroup
	}
	if r.Code == model.InvalidLocality {
		return r.Text + subgroup
	}
	lines := []string{fmt.Sprintf("topology %s, requirement %s couldn't be satisfied for job <%s>%s", r.Topology, cmp.Or(r.Level, "(its labels)"), v.Group, subgroup)}
	for _, d := range r.Domains {
		if d.Pods < r.Need {
			lines = append(lines, fmt.Sprintf("node-group %s can allocate only %d of %d required pods", cmp.Or(d.Name, r.Topology), d.Pods, r.Need))
		}
	}
	if len(r.Domains) == 0 {
		lines = append(lines, "no node has all of the topology's labels")
	}
	return strings.Join(lines, ". \n")
}

// Fit says why the nodes refuse the reason's pod: how many for each cause, and then the nearest misses.
func Fit(v model.Verdict, r model.Reason) string {
	switch r.Code {
	case model.TooLarge:
		return tooLarge(v, r)
	case model.NoDomain:
		return noDomain(v, r)
	}
	causes := slices.Clone(r.Causes)
	slices.SortStableFunc(causes, func(a, b model.Cause) int { return b.Nodes - a.Nodes })
	var lines []string
	for _, c := range causes[:min(len(causes), maxCauses)] {
		lines = append(lines, fmt.Sprintf("%d %s", c.Nodes, cause(c)))
	}
	slices.Sort(lines)
	text := "no nodes with enough resources were found"
	if len(lines) > 0 {
		text += ": " + strings.Join(lines, ". \n")
	}
	lines = []string{text + "."}
	for _, m := range r.Misses {
		lines = append(lines, fmt.Sprintf("<%s>: Node didn't have enough resources: %s, requested: %s, used: %s, capacity: %s.",
			m.Node, resourceName(m.Cause), quantity(m.Cause, m.Requested), quantity(m.Cause, m.Used), quantity(m.Cause, m.Capacity)))
	}
	return strings.Join(lines, " \n")
}

func tooLarge(v model.Verdict, r model.Reason) string {
	a, pool := r.Size.Amounts, PoolName(v.Pool)
	lines := []string{fmt.Sprintf("The pod %s/%s requires GPU: %s, CPU: %s (cores), memory: %s (GB)", r.Pod.Namespace, r.Pod.Name,
		Number(model.GPU, a[model.GPU]), Number(model.CPU, a[model.CPU]), Number(model.Memory, a[model.Memory]))}
	for _, m := range r.Misses {
		name := resourceName(m.Cause)
		if m.Cause.Kind == model.LacksResource {
			name = [...]string{model.CPU: "CPU", model.Memory: "memory", model.GPU: "GPU"}[m.Cause.Resource]
		}
		if m.Capacity == 0 {
			lines = append(lines, fmt.Sprintf("No node in the %s node-pool has %s resources", pool, name))
		} else {
			lines = append(lines, fmt.Sprintf("Max %s resources available in a single node in the %s node-pool is topped at %s",
				name, pool, quantity(m.Cause, m.Capacity)))
		}
	}
	return strings.Join(lines, ". ")
}

func cause(c model.Cause) string {
	switch c.Kind {
	case model.OutOfReach:
		return "node(s) had volume node affinity conflict, or cannot reach a claimed device"
	case model.NotSharing:
		return "node(s) cannot share GPUs: they lack the condition " + api.SharingReadyCondition + ", which Allot's node agent or NVIDIA's GPU fractioning operator sets"
	case model.UnknownGPUSize:
		return "node(s) have GPUs of unknown size: they lack the label nvidia.com/gpu.memory"
	case model.TooCostly:
		return "node(s) have GPUs so small that this much of one would pass the queue's limit or quota"
	case model.LacksDevice:
		return "node(s) didn't have enough resources: GPU memory"
	case model.Skewed:
		return "node(s) didn't match pod topology spread constraints"
	case model.Unusable, model.OutOfStock:
		return c.Name
	case model.Tainted:
		return fmt.Sprintf("node(s) had untolerated taint {%s}", c.Name)
	case model.NotSelected:
		return "node(s) didn't match Pod's node affinity/selector"
	case model.LacksResource, model.LacksNamed:
		if strings.HasPrefix(c.Name, "nvidia.com/mig-") {
			return "node(s) didn't have enough of mig profile: " + c.Name
		}
		return "node(s) didn't have enough resources: " + resourceName(c)
	case model.LacksSlot:
		return "node(s) pod number exceeded"
	case model.PortTaken:
		return "node(s) didn't have free ports for the requested pod ports"
	case model.PodAffinity:
		return "node(s) didn't match pod affinity rules"
	case model.PodAntiAffinity:
		return "node(s) didn't match pod anti-affinity rules"
	case model.OthersAntiAffinity:
		return "node(s) didn't satisfy existing pods anti-affinity rules"
	}
	return ""
}

func resourceName(c model.Cause) string {
	switch c.Kind {
	case model.LacksResource:
		return words[c.Resource].name
	case model.LacksSlot:
		return "pods"
	}
	return c.Name
}

func quantity(c model.Cause, amount int64) string {
	switch {
	case c.Kind != model.LacksResource:
		return strconv.FormatInt(amount, 10)
	case c.Resource == model.Memory:
		return Number(c.Resource, amount) + " GB"
	}
	return Number(c.Resource, amount)
}
