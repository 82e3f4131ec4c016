package snapshot

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/engine/ledger"
	"allot.sh/allot/internal/model"
)

// The files in testdata/d100473 were written by the release at that commit, from the facts below. Never write them again.

func TestAReleasedSnapshotOpens(t *testing.T) {
	asItWas := func(text string) string { return text }
	wantSnapshot(t, "testdata/d100473/plain.json", releasedFacts(asItWas, asItWas))
}

func TestAReleasedSnapshotWithHiddenNamesOpens(t *testing.T) {
	hidden := func(string) string { return "(hidden)" }
	var names []string
	note := func(name string) string {
		names = append(names, name)
		return name
	}
	releasedFacts(note, hidden)
	slices.Sort(names)
	names = slices.Compact(names)

	place := func(name string) string { return fmt.Sprintf("n%02d", 1+slices.Index(names, name)) }
	wantSnapshot(t, "testdata/d100473/hidden.json", releasedFacts(place, hidden))
}

func wantSnapshot(t *testing.T, path string, want engine.Snapshot) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	got, err := Read(path, file)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, *got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

// released makes the facts of a small cluster that has every kind. Names and free text pass through its functions.
type released struct {
	name, prose func(string) string
}

func releasedFacts(name, prose func(string) string) engine.Snapshot {
	r := released{name: name, prose: prose}
	return engine.Snapshot{
		Time: r.at(0),
		Settings: model.Settings{
			GPUStrategy: model.Spread, CPUStrategy: model.BinPack, PreemptMinRuntime: time.Minute, ReclaimMinRuntime: 10 * time.Minute,
			BrokenGrace: 90 * time.Second, StuckMargin: 5 * time.Minute, MoveHold: 2 * time.Minute, GPUReserveMiB: 512,
			DebugLane: 2.5, HistoryWeight: 1.5, UserFairness: true, Window: 72 * time.Hour, HalfLife: 12 * time.Hour,
		},
		Pools: []model.Pool{{
			Name: name("h100"), GPUStrategy: new(model.BinPack), CPUStrategy: new(model.Spread),
			PreemptMinRuntime: new(time.Duration(0)), ReclaimMinRuntime: new(time.Hour),
		}},
		Topologies: []model.Topology{{Name: name("fabric"), Levels: []model.Level{
			{Label: name("example.com/rack"), Alias: name("rack")}, {Label: name("kubernetes.io/hostname")},
		}}},
		Nodes: r.nodes(), Queues: r.queues(), Groups: r.groups(), Pods: r.pods(),
		DisruptionBudgets: []model.DisruptionBudget{
			{Namespace: name("lab"), Name: name("keep-one"), Pods: r.selector("app", model.In, "train"), Allowed: 1, UnreadyAreFree: true},
		},
		Budgets: []model.Budget{
			{Queue: name("vision"), Created: r.at(-48 * time.Hour), Percent: 62.5, Window: new(168 * time.Hour), MaxContract: new(8 * time.Hour)},
			{Queue: name("speech"), Created: r.at(-time.Hour), Percent: 10, Problem: prose("spec.window is too short")},
		},
		Usage: engine.Usage{
			Through: r.at(-time.Minute),
			Entries: []ledger.Entry{
				{
					Key: ledger.Key{Queue: name("vision"), Total: true}, Hour: r.at(-time.Hour),
					Tally: ledger.Tally{GPU: 8, CPU: 32, Memory: 256, Charged: 6, Asked: 12.5, Allotted: 10},
				},
				{Key: ledger.Key{Queue: name("vision"), User: name("ada")}, Hour: r.at(-time.Hour), Tally: ledger.Tally{GPU: 7.75, CPU: 31, Charged: 6}},
			},
			Ended: []engine.Run{{
				Group: r.group("lab/train"), Amounts: model.Amounts{4000, 1 << 35, model.OneGPU}, From: r.at(-time.Hour), To: r.at(-30 * time.Second),
			}},
		},
	}
}

func (released) at(offset time.Duration) time.Time {
	return time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC).Add(offset)
}

func (r released) group(id string) model.GroupID { return model.GroupID(r.name(id)) }

func (released) gpus(count int64) model.Size {
	return model.Size{
		Amounts: model.Amounts{count * 4000, count << 35, count * model.OneGPU},
		Named:   []model.NamedAmount{{Name: "nvidia.com/gpu", Amount: count, IsGPU: true}, {Name: "rdma/hca", Amount: 1}},
	}
}

func (r released) selector(key string, operator model.Operator, values ...string) model.Selector {
	for i, value := range values {
		values[i] = r.name(value)
	}
	return model.Selector{{Key: r.name(key), Operator: operator, Values: values}}
}

func (r released) nodes() []model.Node {
	name := r.name
	return []model.Node{
		{
			Name: name("gpu-1"), Pool: name("h100"), Size: r.gpus(8), Slots: 110, GPUMiB: 81920, Sharing: true, OtherGPUs: 2 * model.OneGPU,
			// A number that a pod compares by size is never hidden.
			Labels: map[string]string{name("example.com/rack"): name("rack-1"), name("example.com/generation"): "9"},
			Taints: []model.Taint{
				{Key: name("dedicated"), Value: name("research"), Effect: "NoSchedule"}, {Key: name("warm"), Effect: "PreferNoSchedule", Soft: true},
			},
		},
		{Name: name("gpu-2"), Size: r.gpus(4), Slots: 30, Unusable: r.prose("not ready"), Drain: r.prose("Xid 79 on gpu-2"), Forced: true},
	}
}

func (r released) queues() []model.Queue {
	name, unlimited := r.name, model.Amounts{model.Unlimited, model.Unlimited, model.Unlimited}
	return []model.Queue{
		{Name: name("research"), Pool: name("h100"), Created: r.at(-72 * time.Hour), Priority: 100, Quota: unlimited, Limit: unlimited},
		{
			Name: name("vision"), Parent: name("research"), Pool: name("h100"), Created: r.at(-71 * time.Hour), Priority: 120,
			Quota: model.Amounts{64000, 1 << 39, 4_500_000}, Limit: model.Amounts{model.Unlimited, 1 << 40, 16 * model.OneGPU}, Weight: [3]float64{1, 0.5, 2},
			PreemptMinRuntime: new(time.Duration(0)), ReclaimMinRuntime: new(30 * time.Minute), MoveMinRuntime: new(2 * time.Hour),
		},
		{Name: name("speech"), Created: r.at(-2 * time.Hour), Problem: r.prose("spec.resources must be specified")},
	}
}

func (r released) groups() []model.Group {
	name := r.name
	return []model.Group{
		{
			ID: r.group("lab/train"), Queue: name("vision"), Pool: name("h100"), Created: r.at(-5 * time.Hour), Priority: 50,
			Preemptibility: model.SemiPreemptible, Mobility: model.MoveAlways, PreemptionDelay: 45 * time.Second, BrokenGrace: new(3 * time.Minute),
			User: name("ada"), Contract: 2 * time.Hour, RunLimit: 24 * time.Hour, Min: 1, Waited: true,
			Subgroups: []model.Subgroup{
				{Name: name("replica"), Min: 1, Locality: model.Locality{Topology: name("fabric"), Required: name("rack")}},
				{Name: name("workers"), Parent: name("replica"), Min: 2},
			},
			Locality: model.Locality{Topology: name("fabric"), Preferred: name("kubernetes.io/hostname")},
			History: model.History{
				Started: r.at(-time.Hour), Evicted: r.at(-20 * time.Second), Broken: r.at(-10 * time.Second),
				Moves:    []model.Move{{Owner: name("job-uid"), Node: name("gpu-1"), Size: r.gpus(1), Until: r.at(130 * time.Second)}},
				Overtook: r.at(-time.Hour), Ran: 95*time.Minute + 250*time.Millisecond, Counted: r.at(-3 * time.Hour),
			},
		},
		{
			ID: r.group("lab/large"), Queue: name("vision"), Pool: name("h100"), Created: r.at(-4 * time.Hour), Priority: 125, Min: 2,
			Preemptibility: model.NonPreemptible, Mobility: model.MoveNever, NeverPreempts: true, Waited: true,
			Fallbacks: []model.Home{{Queue: name("speech")}, {Queue: name("research"), Pool: name("h100")}},
			History:   model.History{Plan: model.Plan{Nodes: []string{name("gpu-1"), name("gpu-2")}, Due: r.at(time.Hour), Start: r.at(65 * time.Minute)}},
		},
		{
			ID: r.group("lab/faulty"), Queue: name("speech"), Created: r.at(-time.Minute), Priority: -1, Min: 1,
			Preemptibility: model.Preemptible, Mobility: model.MoveIfFair, Parked: true,
			Barred: r.prose("namespace lab may not use queue speech"), Problem: r.prose("spec.minMember is negative"),
		},
	}
}

func (r released) pods() []model.Pod {
	name := r.name
	pod := func(podName string, phase model.Phase) model.Pod {
		return model.Pod{PodInfo: model.PodInfo{
			ID: model.PodID(name("uid-" + podName)), Namespace: name("lab"), Name: name(podName), Created: r.at(-2 * time.Hour), Phase: phase,
		}}
	}

	worker := pod("train-1", model.Running)
	worker.Group, worker.Subgroup, worker.Owner = r.group("lab/train"), name("workers"), name("job-uid")
	worker.Leader, worker.Rank, worker.Index = true, 7, 1
	worker.Labels, worker.NamespaceLabels = map[string]string{name("app"): name("train")}, map[string]string{name("team"): name("vision")}
	worker.Node, worker.Bound = name("gpu-1"), r.at(-time.Hour)
	worker.Grace, worker.Deadline = 30*time.Second, r.at(10*time.Second)
	worker.Needs = r.demandingNeeds()

	fraction := pod("notebook", model.Unready)
	fraction.Node, fraction.Devices = name("gpu-1"), []string{name("device-a"), name("device-b")}
	fraction.Needs.Fraction = model.Fraction{Devices: 2, Share: model.OneGPU / 4, MiB: 20480, Mode: "mps"}

	reservation := pod("reservation", model.Running)
	reservation.Node, reservation.Reserves = name("gpu-1"), name("device-a")

	held := pod("large-0", model.Pending)
	held.Group, held.Nominated = r.group("lab/large"), name("gpu-1")
	held.Needs.Size = r.gpus(8)

	gated := pod("faulty-0", model.Gated)
	gated.Group, gated.Problem = r.group("lab/faulty"), r.prose("gpu-fraction is 2")

	return []model.Pod{worker, fraction, reservation, held, gated, pod("done", model.Succeeded)}
}

func (r released) demandingNeeds() model.Needs {
	name := r.name
	generation := func(operator model.Operator, number string) model.Selector {
		return model.Selector{{Key: name("example.com/generation"), Operator: operator, Values: []string{number}}}
	}
	peers := model.PodTerm{
		Labels: r.selector("app", model.In, "train", "serve"), TopologyKey: name("example.com/rack"),
		Namespaces: []string{name("lab")}, NamespaceLabels: new(r.selector("team", model.Exists)),
	}
	return model.Needs{
		Size: r.gpus(2), OtherGPUs: model.OneGPU, Stocked: true,
		Ports: []model.Port{{IP: name("192.0.2.1"), Protocol: "TCP", Number: 29500}},
		Nodes: model.NodeRules{
			Selector:  r.selector("spot", model.DoesNotExist),
			Required:  []model.NodeTerm{{Labels: generation(model.GreaterThan, "8"), Name: r.selector("metadata.name", model.NotIn, "gpu-2")}},
			Preferred: []model.NodeTerm{{Labels: generation(model.LessThan, "11"), Weight: 40}},
			Reach:     [][]model.NodeTerm{{{Labels: r.selector("example.com/rack", model.In, "rack-1")}}},
			Tolerations: []model.Toleration{
				{Key: name("dedicated"), Value: name("research"), Effect: "NoSchedule"}, {Key: name("warm"), AnyValue: true},
			},
		},
		Pods:   []model.PodRule{{Pods: peers}, {Pods: peers, Away: true, Weight: 10}},
		Spread: []model.SpreadRule{{Pods: peers, MaxSkew: 1, MinDomains: 2, IgnoreSelector: true, HonourTaints: true}},
	}
}
