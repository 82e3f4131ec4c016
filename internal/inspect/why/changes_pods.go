package why

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// This file holds the changes to a workload's pods. Pods cannot be edited, so each means resubmitting.

// pod returns the pod that a reason is about, or else the first that waits.
func (d *draft) pod(r model.Reason) *model.Pod {
	i := slices.IndexFunc(d.pods, func(p model.Pod) bool { return p.ID == r.Pod.ID })
	if i < 0 {
		i = slices.IndexFunc(d.pods, func(p model.Pod) bool { return p.Node == "" })
	}
	return &d.pods[max(i, 0)]
}

// toEachPod completes a change that edits what every pod needs.
func toEachPod(c Change, edit func(*model.Needs)) []Change {
	c.Resubmit, c.apply = true, func(d *draft) {
		for i := range d.pods {
			edit(&d.pods[i].Needs)
		}
	}
	return []Change{c}
}

// fewerPods takes so many pods out of the minimum of a subgroup or, if none is named, of the largest.
func (d *draft) fewerPods(subgroup string, short int) []Change {
	minimum := func(d *draft) *int32 {
		var found *int32
		for _, s := range d.spec.Spec.SubGroups {
			if s.MinMember != nil && (s.Name == subgroup || subgroup == "" && (found == nil || *s.MinMember > *found)) {
				found = s.MinMember
			}
		}
		if len(d.spec.Spec.SubGroups) == 0 {
			return d.spec.Spec.MinMember
		}
		return found
	}
	had := minimum(d)
	if had == nil || short <= 0 || int(*had) <= short {
		return nil
	}
	n := int(*had) - short
	c := Change{Action: FewerPods, Value: strconv.Itoa(n), Resubmit: true}
	for _, s := range d.spec.Spec.SubGroups {
		if s.MinMember == had {
			c.Target = s.Name
		}
	}
	asked := count(d.workload.Members, func(p *model.Pod) bool { return c.Target == "" || p.Subgroup == c.Target })
	c.Message = fmt.Sprintf("run it with %s instead of %d", plural(n, strings.TrimSpace(c.Target+" pod")), asked)
	c.apply = func(d *draft) {
		*minimum(d) = int32(n)
		kept := 0
		d.pods = slices.DeleteFunc(d.pods, func(p model.Pod) bool {
			if c.Target != "" && p.Subgroup != c.Target {
				return false
			}
			kept++
			return kept > n
		})
	}
	return []Change{c}
}

// fitWithin makes a step fit what is left under one of a queue's bounds: with fewer pods, or else smaller ones.
func (d *draft) fitWithin(r model.Reason, left int64) []Change {
	pods := int64(max(d.workload.Pods.Min, 1))
	if n := d.spec.Spec.MinMember; n != nil && len(d.spec.Spec.SubGroups) == 0 {
		pods = int64(max(*n, 1))
	}
	asked := r.Step[r.Resource]
	if each := asked / pods; left <= 0 || each == 0 {
		return nil
	} else if left >= each {
		return d.fewerPods("", int((asked-left+each-1)/each))
	}
	return d.smallerPods(d.pod(r), r.Resource, left/pods)
}

// fitNode makes the pods fit the node that they miss by least, or the largest GPU.
func (a attempt) fitNode(r model.Reason) []Change {
	pod := a.pod(r)
	if lacksDevice(r) {
		return a.smallerPods(pod, model.GPU, a.freestGPU(r))
	}
	if len(r.Misses) == 0 || r.Misses[0].Cause.Kind != model.LacksResource || r.Code == model.NoRoom && r.Need > 1 {
		return nil
	}
	m := r.Misses[0]
	return a.smallerPods(pod, m.Cause.Resource, m.Capacity-m.Used)
}

// roundings are the steps in which people ask for each resource.
var roundings = model.Amounts{model.CPU: 1000, model.Memory: 1 << 30, model.GPU: model.OneGPU}

// smallerPods has no pod ask for more than so much of a resource.
func (d *draft) smallerPods(pod *model.Pod, r model.Resource, most int64) []Change {
	if f := pod.Needs.Fraction; r == model.GPU && f.Devices > 0 {
		return d.smallerFraction(f, most)
	}
	asked := pod.Needs.Size.Amounts[r]
	if most -= most % roundings[r]; most <= 0 || most >= asked {
		return nil
	}
	quantity := translate.ResourceList(model.Amounts{most, most, most})[units[r].listed]
	c := Change{Action: SmallerPods, Resource: units[r].name, Value: quantity.String()}
	c.Message = fmt.Sprintf("ask for %s a pod instead of %s", message.Amount(r, most), message.Number(r, asked))
	switch r {
	case model.GPU:
		c.Message = fmt.Sprintf("ask for %s a pod instead of %s", plural(int(most/model.OneGPU), "GPU"), message.Number(r, asked))
	case model.Memory:
		c.Message = fmt.Sprintf("ask for %s of memory a pod", c.Value)
	}
	return toEachPod(c, func(needs *model.Needs) {
		needs.Size.Amounts[r], needs.Size.Named = min(needs.Size.Amounts[r], most), slices.Clone(needs.Size.Named)
		for i, named := range needs.Size.Named {
			if r == model.GPU && named.IsGPU {
				needs.Size.Named[i].Amount = min(named.Amount, most/model.OneGPU)
			}
		}
	})
}

// smallerFraction has a fraction take no more than so much of each GPU.
func (d *draft) smallerFraction(f model.Fraction, most int64) []Change {
	const cent = model.OneGPU / 100
	most = min(most, model.OneGPU) / cent * cent
	if f.MiB == 0 {
		if most <= 0 || most >= f.Share {
			return nil
		}
		value := message.Number(model.GPU, most)
		return toEachPod(Change{
			Action: SmallerPods, Resource: api.GPUFractionAnnotation, Value: value,
			Message: fmt.Sprintf("ask for %s of a GPU instead of %s", value, message.Number(model.GPU, f.Share)),
		}, func(needs *model.Needs) { needs.Fraction.Share = min(needs.Fraction.Share, most) })
	}
	mib := d.mebibytesIn(most)
	if mib <= 0 || mib >= f.MiB {
		return nil
	}
	return toEachPod(Change{
		Action: SmallerPods, Resource: api.GPUMemoryAnnotation, Value: strconv.FormatInt(mib, 10),
		Message: fmt.Sprintf("ask for %d MiB of GPU memory instead of %d", mib, f.MiB),
	}, func(needs *model.Needs) { needs.Fraction.MiB = min(needs.Fraction.MiB, mib) })
}

// relaxRules lifts, one at a time, each of the pod's own rules that keeps it off some node.
func (d *draft) relaxRules(r model.Reason) (changes []Change) {
	for _, cause := range r.Causes {
		switch cause.Kind {
		case model.Tainted:
			changes = append(changes, tolerate(cause)...)
		case model.NotSelected:
			changes = append(changes, toEachPod(Change{Action: DropNodeRules, Message: "drop its node selector and required node affinity"},
				dropNodeRules)...)
		case model.PodAffinity, model.PodAntiAffinity, model.Skewed:
			if !d.pod(r).Needs.Stocked { // some of its rules may stand for a shared volume or claim
				changes = append(changes, toEachPod(Change{Action: DropPodRules, Message: "drop its pod affinity, anti-affinity and spread rules"},
					func(needs *model.Needs) { needs.Pods, needs.Spread = nil, nil })...)
			}
		case model.NotSharing, model.UnknownGPUSize:
			changes = append(changes, wholeGPUs(d.pod(r).Needs.Fraction.Devices)...)
		}
	}
	return changes
}

// dropNodeRules keeps the one requirement that comes of a fraction's annotations.
func dropNodeRules(needs *model.Needs) {
	needs.Nodes.Required = nil
	needs.Nodes.Selector = slices.DeleteFunc(slices.Clone(needs.Nodes.Selector), func(r model.Requirement) bool { return r.Key != api.GPUEnforcementKey })
}

func tolerate(cause model.Cause) []Change {
	key := cause.Key
	if strings.HasPrefix(key, "node.kubernetes.io/") {
		return nil // these mark nodes that are unwell
	}
	return toEachPod(Change{Action: Tolerate, Value: key, Message: "tolerate the taint " + key}, func(needs *model.Needs) {
		needs.Nodes.Tolerations = append(slices.Clip(needs.Nodes.Tolerations), model.Toleration{Key: key, AnyValue: true})
	})
}

func wholeGPUs(n int) []Change {
	c := Change{Action: WholeGPUs, Value: strconv.Itoa(n), Message: "ask for " + plural(n, "whole GPU") + " instead of a fraction"}
	return toEachPod(c, func(needs *model.Needs) {
		if devices := int64(needs.Fraction.Devices); devices > 0 {
			needs.Fraction, needs.Size.Amounts[model.GPU] = model.Fraction{}, devices*model.OneGPU
			needs.Size.Named = append(slices.Clone(needs.Size.Named), model.NamedAmount{Name: string(translate.NvidiaGPU), Amount: devices, IsGPU: true})
			slices.SortFunc(needs.Size.Named, func(a, b model.NamedAmount) int { return strings.Compare(a.Name, b.Name) })
		}
	})
}
