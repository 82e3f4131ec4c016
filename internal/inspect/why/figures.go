package why

import (
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// units holds each resource's name in a Queue, and how many of the engine's units make one of JSON's.
var units = [...]struct {
	name   string
	listed corev1.ResourceName
	per    float64
}{
	model.CPU:    {"cpu", corev1.ResourceCPU, 1000},
	model.Memory: {"memory", corev1.ResourceMemory, 1},
	model.GPU:    {"gpu", translate.NvidiaGPU, model.OneGPU},
}

func figure(r model.Resource, amount int64) float64 {
	if amount == model.Unlimited {
		return -1
	}
	return float64(amount) / units[r].per
}

var causeNames = map[model.CauseKind]string{
	model.Unusable: "unusable", model.Tainted: "taint", model.NotSelected: "selector", model.OutOfReach: "volumeOrClaim",
	model.NotSharing: "noGPUSharing", model.UnknownGPUSize: "unknownGPUSize", model.TooCostly: "gpuTooSmall", model.LacksDevice: "gpuMemory",
	model.OutOfStock: "volumeOrClaim", model.Skewed: "spread", model.LacksSlot: "pods", model.PortTaken: "port",
	model.PodAffinity: "podAffinity", model.PodAntiAffinity: "podAntiAffinity", model.OthersAntiAffinity: "othersAntiAffinity",
}

func causeName(c model.Cause) string {
	switch c.Kind {
	case model.LacksResource:
		return units[c.Resource].name
	case model.LacksNamed:
		return c.Name
	}
	if name := causeNames[c.Kind]; name != "" {
		return name
	}
	return "other"
}

// addFigures gives a blocker the numbers of the engine's reason.
func (b *Blocker) addFigures(o *outcome, r model.Reason) {
	of := func(a model.Amounts) float64 { return figure(r.Resource, a[r.Resource]) }
	switch r.Code {
	case model.OverLimit, model.LaneKept, model.OverJobGPUs, model.OverUserGPUs:
		b.Resource, b.Figures = units[r.Resource].name, map[string]float64{"requested": of(r.Step), "allocated": of(r.Share.Allocated), "limit": of(r.Share.Limit)}
	case model.OverQuota:
		b.Resource, b.Figures = units[r.Resource].name, map[string]float64{"requested": of(r.Step), "allocated": of(r.Share.Protected), "quota": of(r.Share.Quota)}
	case model.OverFairShare:
		b.Resource, b.Figures = units[r.Resource].name, map[string]float64{"requested": of(r.Step), "allocated": of(r.Share.Allocated), "fairShare": of(r.Share.Fair)}
	case model.OverUserJobs:
		b.Figures = map[string]float64{"jobs": float64(r.Have), "limit": float64(r.Need)}
	case model.LongContract, model.LongRun:
		b.Figures = map[string]float64{"requestedSeconds": r.Delay.Seconds(), "limitSeconds": r.Most.Seconds()}
	case model.Expired:
		b.Figures = map[string]float64{"limitSeconds": r.Most.Seconds()}
	case model.Outranked:
		b.Figures = map[string]float64{"standing": r.Ratio}
	case model.NotReady:
		b.Figures = map[string]float64{"podsNeeded": float64(r.Need), "podsExisting": float64(r.Have), "podsGated": float64(r.Gated)}
	case model.AwaitingRoom:
		b.Figures = map[string]float64{"pods": float64(r.Have)}
	case model.TooLarge:
		m, per := r.Misses[0], 1.0
		if m.Cause.Kind == model.LacksResource {
			per = units[m.Cause.Resource].per
		}
		b.Resource, b.Figures = causeName(m.Cause), map[string]float64{"requested": float64(m.Requested) / per, "largestNode": float64(m.Capacity) / per}
	case model.NoRoom:
		b.Figures, b.Nodes = shortfall(r.Have+o.short(r), r.Have), map[string]int{}
		for _, c := range r.Causes {
			b.Nodes[causeName(c)] += c.Nodes
		}
	case model.NoDomain:
		if b.Figures = shortfall(r.Need, 0); len(r.Domains) > 0 {
			b.Figures = shortfall(r.Need, r.Domains[0].Pods)
		}
	}
}

func shortfall(need, have int) map[string]float64 {
	return map[string]float64{"podsNeeded": float64(need), "podsFitting": float64(have), "podsShort": float64(max(need-have, 0))}
}

// addDetails gives a blocker the numbers of a recorded reason.
func (b *Blocker) addDetails(d *v2alpha2.QueueDetails) {
	held, bound, boundName := d.QueueAllocatedResources, d.QueueResourceLimits, "limit"
	if b.Reason == v2alpha2.ReasonNonPreemptibleOverQuota {
		held, bound, boundName = d.QueueAllocatedNonPreemptibleResources, d.QueueDeservedResources, "quota"
	}
	for _, unit := range units {
		of := func(list corev1.ResourceList) float64 { return list.Name(unit.listed, "").AsApproximateFloat64() }
		if asked := of(d.PodGroupRequestedResources); asked > 0 && of(bound) >= 0 && asked+of(held) > of(bound) {
			b.Queue, b.Resource, b.Figures = d.Name, unit.name, map[string]float64{"requested": asked, "allocated": of(held), boundName: of(bound)}
			b.Final = asked > of(bound)
			return
		}
	}
}
