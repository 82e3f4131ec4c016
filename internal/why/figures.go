package why

import (
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/facts"
)

// units holds each resource's name in a Queue, and how many of the engine's units make one of JSON's.
var units = [...]struct {
	name   string
	listed corev1.ResourceName
	per    float64
}{
	engine.CPU:    {"cpu", corev1.ResourceCPU, 1000},
	engine.Memory: {"memory", corev1.ResourceMemory, 1},
	engine.GPU:    {"gpu", facts.NvidiaGPU, engine.OneGPU},
}

func figure(r engine.Resource, amount int64) float64 {
	if amount == engine.Unlimited {
		return -1
	}
	return float64(amount) / units[r].per
}

var causeNames = map[engine.CauseKind]string{
	engine.Unusable: "unusable", engine.Tainted: "taint", engine.NotSelected: "selector", engine.OutOfReach: "volumeOrClaim",
	engine.NotSharing: "noGPUSharing", engine.UnknownGPUSize: "unknownGPUSize", engine.TooCostly: "gpuTooSmall", engine.LacksDevice: "gpuMemory",
	engine.OutOfStock: "volumeOrClaim", engine.Skewed: "spread", engine.LacksSlot: "pods", engine.PortTaken: "port",
	engine.PodAffinity: "podAffinity", engine.PodAntiAffinity: "podAntiAffinity", engine.OthersAntiAffinity: "othersAntiAffinity",
}

func causeName(c engine.Cause) string {
	switch c.Kind {
	case engine.LacksResource:
		return units[c.Resource].name
	case engine.LacksNamed:
		return c.Name
	}
	if name := causeNames[c.Kind]; name != "" {
		return name
	}
	return "other"
}

// addFigures gives a blocker the numbers of the engine's reason.
func (b *Blocker) addFigures(o *outcome, r engine.Reason) {
	of := func(a engine.Amounts) float64 { return figure(r.Resource, a[r.Resource]) }
	switch r.Code {
	case engine.OverLimit, engine.LaneKept:
		b.Resource, b.Figures = units[r.Resource].name, map[string]float64{"requested": of(r.Step), "allocated": of(r.Share.Allocated), "limit": of(r.Share.Limit)}
	case engine.OverQuota:
		b.Resource, b.Figures = units[r.Resource].name, map[string]float64{"requested": of(r.Step), "allocated": of(r.Share.Protected), "quota": of(r.Share.Quota)}
	case engine.OverFairShare:
		b.Resource, b.Figures = units[r.Resource].name, map[string]float64{"requested": of(r.Step), "allocated": of(r.Share.Allocated), "fairShare": of(r.Share.Fair)}
	case engine.LongContract:
		b.Figures = map[string]float64{"requestedSeconds": r.Delay.Seconds(), "limitSeconds": r.Most.Seconds()}
	case engine.Expired:
		b.Figures = map[string]float64{"limitSeconds": r.Most.Seconds()}
	case engine.Outranked:
		b.Figures = map[string]float64{"standing": r.Ratio}
	case engine.NotReady:
		b.Figures = map[string]float64{"podsNeeded": float64(r.Need), "podsExisting": float64(r.Have), "podsGated": float64(r.Gated)}
	case engine.AwaitingRoom:
		b.Figures = map[string]float64{"pods": float64(r.Have)}
	case engine.TooLarge:
		m, per := r.Misses[0], 1.0
		if m.Cause.Kind == engine.LacksResource {
			per = units[m.Cause.Resource].per
		}
		b.Resource, b.Figures = causeName(m.Cause), map[string]float64{"requested": float64(m.Requested) / per, "largestNode": float64(m.Capacity) / per}
	case engine.NoRoom:
		b.Figures, b.Nodes = shortfall(r.Have+o.short(r), r.Have), map[string]int{}
		for _, c := range r.Causes {
			b.Nodes[causeName(c)] += c.Nodes
		}
	case engine.NoDomain:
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
