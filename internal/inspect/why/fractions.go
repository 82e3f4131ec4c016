package why

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/nodeagent/nodestatus"
	"allot.sh/allot/internal/scheduler/translate"
)

// sizeUpFraction adds to a blocker how a fraction compares with the pool's GPUs, if they are why it waits.
func (a attempt) sizeUpFraction(b *Blocker, r model.Reason) {
	if !lacksDevice(r) {
		return
	}
	f, free := a.pod(r).Needs.Fraction, a.freestGPU(r)
	if f.MiB == 0 {
		b.Message += fmt.Sprintf("\n- it asks for %s of a GPU, and the most that is free of one is %s", message.Number(model.GPU, f.Share), message.Number(model.GPU, free))
		b.Figures["requestedFraction"], b.Figures["freeFraction"] = figure(model.GPU, f.Share), figure(model.GPU, free)
		return
	}
	mib := a.mebibytesIn(free)
	b.Message += fmt.Sprintf("\n- it asks for %d MiB, and the most that is free of one GPU is %d MiB", f.MiB, mib)
	b.Figures["requestedMiB"], b.Figures["freeMiB"] = float64(f.MiB), float64(mib)
}

func lacksDevice(r model.Reason) bool {
	return slices.ContainsFunc(r.Causes, func(c model.Cause) bool { return c.Kind == model.LacksDevice })
}

// freestGPU returns the most that is free of any one GPU in the pool.
func (a attempt) freestGPU(r model.Reason) (free int64) {
	for i := range a.view.Nodes {
		if n := &a.view.Nodes[i]; n.Ready && n.Pool == message.PoolName(a.poolOf(r)) {
			for _, gpu := range n.GPUs {
				free = max(free, model.OneGPU-int64(gpu.Used*model.OneGPU+0.5))
			}
		}
	}
	return free
}

// mebibytesIn returns the memory in so much of the pool's largest GPU that can be shared.
func (d *draft) mebibytesIn(share int64) (mib int64) {
	for i := range d.facts.Nodes {
		if n := &d.facts.Nodes[i]; n.Sharing && message.PoolName(n.Pool) == d.workload.Pool {
			mib = max(mib, n.GPUMiB*share/model.OneGPU-d.facts.Settings.GPUReserveMiB)
		}
	}
	return mib
}

// noteEnforcement says how a fraction's memory is held to its size, or how many nodes could do so as it demands.
func (q *inquiry) noteEnforcement() {
	nodes := q.view.State.Nodes
	if placed := q.podsWhere(func(pod *corev1.Pod) bool { return len(translate.GroupLabels(pod)) > 0 && !finished(pod) }); len(placed) > 0 {
		pod := placed[0]
		if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName }); i >= 0 {
			q.note("On node %s, GPU memory is enforced by: %s.", nodes[i].Name, cmp.Or(nodes[i].Labels[api.GPUEnforcementKey], "unknown"))
			if since, idle := nodestatus.Of(nodes[i]).Idle[pod.UID]; idle {
				q.note("The GPUs of pod %s have been idle since %s.", pod.Name, message.Stamp(since))
			}
		}
	}
	demanding := q.podsWhere(func(pod *corev1.Pod) bool { return waits(pod) && pod.Annotations[api.GPUEnforcementKey] != "" })
	if len(demanding) == 0 || len(nodes) == 0 {
		return
	}
	want, have, all := api.GPUEnforcement(demanding[0].Annotations[api.GPUEnforcementKey]), 0, 0
	for _, n := range q.view.Nodes {
		if n.Capacity.GPU == 0 {
			continue
		}
		if all++; translate.Enforces(api.GPUEnforcement(cmp.Or(n.Labels[api.GPUEnforcementKey], string(api.EnforcedByNone))), want) {
			have++
		}
	}
	q.note("It demands the enforcement %s, which %d of %d GPU nodes have.", want, have, all)
}
