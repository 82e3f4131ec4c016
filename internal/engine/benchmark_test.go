package engine_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/model"
)

func bySize(b *testing.B, run func(b *testing.B, nodes int)) {
	for _, nodes := range []int{1000, 10_000} {
		b.Run("nodes="+strconv.Itoa(nodes), func(b *testing.B) { run(b, nodes) })
	}
}

func nodeName(i int) string { return fmt.Sprintf("n%05d", i) }

func sizeOf(gpus, cpus int) model.Size {
	return model.Size{Amounts: model.Amounts{model.GPU: int64(gpus) * model.OneGPU, model.CPU: int64(cpus) * 1000, model.Memory: int64(gpus) << 34}}
}

func newNode(i int) model.Node {
	return model.Node{Name: nodeName(i), Size: sizeOf(8, 128), Slots: 110, Sharing: true}
}

// newCluster returns an engine with nodes of 8 GPUs, and queues q0, q1 and so on with these GPU quotas.
func newCluster(nodes int, quotas ...int) *engine.Engine {
	e := engine.New(model.DefaultSettings())
	for i := range nodes {
		e.SetNode(newNode(i))
	}
	all := model.Amounts{model.Unlimited, model.Unlimited, model.Unlimited}
	for i, gpus := range quotas {
		q := model.Queue{Name: "q" + strconv.Itoa(i), Quota: all, Limit: all, Weight: [...]float64{1, 1, 1}}
		q.Quota[model.GPU] = int64(gpus) * model.OneGPU
		e.SetQueue(q)
	}
	return e
}

// gang is the facts of one job.
type gang struct {
	group model.Group
	pods  []model.Pod
}

func newGang(name string, queue, pods int, size model.Size) gang {
	g := gang{group: model.Group{ID: model.GroupID(name), Queue: "q" + strconv.Itoa(queue), Min: pods, Created: epoch}}
	for i := range pods {
		id := name + "-" + strconv.Itoa(i)
		g.pods = append(g.pods, model.Pod{PodInfo: model.PodInfo{ID: model.PodID(id), Name: id, Index: i, Group: g.group.ID, Owner: name}, Needs: model.Needs{Size: size}})
	}
	return g
}

func (g *gang) submit(e *engine.Engine) {
	e.SetGroup(g.group)
	for _, p := range g.pods {
		e.SetPod(p)
	}
}

// occupy runs one-GPU jobs on the first so many GPUs, from each of the first so many queues in turn.
func occupy(e *engine.Engine, gpus, queues int) {
	for i := range gpus {
		g := newGang(fmt.Sprintf("r%06d", i), i%queues, 1, sizeOf(1, 4))
		g.pods[0].Node, g.pods[0].Phase = nodeName(i/8), model.Running
		g.submit(e)
	}
}

// BenchmarkFill reports and places a one-GPU job for each GPU of an empty cluster.
func BenchmarkFill(b *testing.B) {
	bySize(b, func(b *testing.B, nodes int) {
		gangs := make([]gang, 8*nodes)
		for i := range gangs {
			gangs[i] = newGang(fmt.Sprintf("j%06d", i), i%10, 1, sizeOf(1, 4))
		}
		fill(b, nodes, gangs)
	})
}

func fill(b *testing.B, nodes int, gangs []gang) {
	for b.Loop() {
		b.StopTimer()
		e := newCluster(nodes, make([]int, 10)...)
		e.Pass(epoch)
		runtime.GC()
		b.StartTimer()
		for i := range gangs {
			gangs[i].submit(e)
		}
		if d := e.WholePass(epoch); len(d.Starts) != len(gangs) {
			b.Fatalf("%d jobs start, want %d", len(d.Starts), len(gangs))
		}
	}
}

// BenchmarkArrival reports and decides one job, in a cluster with one GPU free
// and 10,000 jobs of 3,600 kinds waiting in 100 queues.
func BenchmarkArrival(b *testing.B) {
	for _, c := range []struct {
		name         string
		gpus, starts int
	}{{"starts", 1, 1}, {"blocked", 2, 0}} {
		b.Run(c.name, func(b *testing.B) {
			bySize(b, func(b *testing.B, nodes int) { arrive(b, nodes, c.gpus, c.starts) })
		})
	}
}

func arrive(b *testing.B, nodes, gpus, starts int) {
	const queues = 100
	e := newCluster(nodes, make([]int, queues)...)
	occupy(e, 8*nodes, queues)
	e.SetNode(model.Node{Name: "spare", Size: sizeOf(1, 128), Slots: 110})
	for i := range 10_000 {
		kind := i / queues
		g := newGang(fmt.Sprintf("w%06d", i), i%queues, 1+kind%4, sizeOf(2<<(kind/4%3), 4+kind/12%3))
		g.submit(e)
	}
	if d := e.Pass(epoch); len(d.Starts)+len(d.Claims) > 0 {
		b.Fatal("the backlog does not wait")
	}
	runtime.GC()
	for i := 0; b.Loop(); i++ {
		g := newGang("new", i%queues, 1, sizeOf(gpus, 1))
		g.submit(e)
		if d := e.Pass(epoch); len(d.Starts) != starts || len(d.Claims) > 0 {
			b.Fatalf("%d jobs start and %d claim, want %d and 0", len(d.Starts), len(d.Claims), starts)
		}
		b.StopTimer()
		e.RemovePod(g.pods[0].ID)
		e.RemoveGroup(g.group.ID)
		e.Pass(epoch)
		b.StartTimer()
	}
}

// BenchmarkReclaim decides a gang of whole nodes that is owed half of a cluster full of one-GPU jobs.
func BenchmarkReclaim(b *testing.B) {
	bySize(b, func(b *testing.B, nodes int) {
		g := newGang("gang", 1, nodes/2, sizeOf(8, 32))
		for b.Loop() {
			b.StopTimer()
			e := newCluster(nodes, 0, 4*nodes)
			occupy(e, 8*nodes, 1)
			e.Pass(epoch)
			runtime.GC()
			b.StartTimer()
			g.submit(e)
			d := e.Pass(epoch.Add(time.Second))
			if len(d.Claims) != 1 || len(d.Claims[0].Holds) != nodes/2 || len(d.Claims[0].Evictions) != 4*nodes {
				b.Fatalf("want one claim with %d holds and %d evictions", nodes/2, 4*nodes)
			}
		}
	})
}

// BenchmarkFillMixed is BenchmarkFill with pods of 320 shapes, half of them fractions, which ask for nine tenths of the GPUs.
func BenchmarkFillMixed(b *testing.B) {
	bySize(b, func(b *testing.B, nodes int) {
		var gangs []gang
		random := rand.New(rand.NewPCG(1, 0))
		for asked := int64(0); asked < int64(nodes)*8*model.OneGPU*9/10; {
			g := newGang(fmt.Sprintf("j%06d", len(gangs)), 0, 1, sizeOf(1, 1+random.IntN(20)))
			g.group.Created = epoch.Add(time.Duration(len(gangs)))
			if needs := &g.pods[0].Needs; random.IntN(2) == 0 {
				needs.Fraction = model.Fraction{Devices: 1, Share: (2 + random.Int64N(15)) * model.OneGPU / 20}
				needs.Size.Amounts = model.Amounts{model.CPU: needs.Size.Amounts[model.CPU] / 2, model.Memory: 1 << 32}
			}
			gangs, asked = append(gangs, g), asked+g.pods[0].Needs.Size.Amounts[model.GPU]+g.pods[0].Needs.Fraction.Share
		}
		fill(b, nodes, gangs)
	})
}

// newFabric returns 10,000 nodes in zones, blocks and racks, with half their GPUs taken at random, and the zone of each.
func newFabric() (*engine.Engine, map[string]int) {
	const nodes, perRack, perBlock, perZone = 10_000, 20, 500, 2500
	e := newCluster(0, 0)
	e.SetTopology(model.Topology{Name: "fabric", Levels: []model.Level{{Label: "zone"}, {Label: "block"}, {Label: "rack"}}})
	random, zoneOf := rand.New(rand.NewPCG(1, 0)), map[string]int{}
	for i := range nodes {
		n := newNode(i)
		n.Labels = map[string]string{"zone": strconv.Itoa(i / perZone), "block": strconv.Itoa(i / perBlock), "rack": strconv.Itoa(i / perRack)}
		e.SetNode(n)
		zoneOf[n.Name] = i / perZone
		for j := range random.IntN(9) {
			g := newGang(fmt.Sprintf("r%05d-%d", i, j), 0, 1, sizeOf(1, 4))
			g.pods[0].Node, g.pods[0].Phase = n.Name, model.Running
			g.submit(e)
		}
	}
	e.Pass(epoch)
	return e, zoneOf
}

// BenchmarkTopology reports and places a gang of 1,024 pods that requires a zone and prefers a rack.
func BenchmarkTopology(b *testing.B) {
	const pods = 1024
	for _, c := range []struct {
		name     string
		gpus     int
		rackSize int // of the subgroups that each require a rack; zero for none
	}{{"gpus=1", 1, 0}, {"gpus=4", 4, 0}, {"subgroups=64", 1, 16}} {
		b.Run(c.name, func(b *testing.B) {
			e, zoneOf := newFabric()
			g := newGang("gang", 0, pods, sizeOf(c.gpus, 4))
			g.group.Locality = model.Locality{Topology: "fabric", Required: "zone", Preferred: "rack"}
			for i := 0; c.rackSize > 0 && i < pods; i++ {
				if g.pods[i].Subgroup = "s" + strconv.Itoa(i/c.rackSize); i%c.rackSize == 0 {
					g.group.Subgroups = append(g.group.Subgroups, model.Subgroup{
						Name: g.pods[i].Subgroup, Min: c.rackSize, Locality: model.Locality{Topology: "fabric", Required: "rack"},
					})
					g.group.Min = len(g.group.Subgroups)
				}
			}
			runtime.GC()
			for b.Loop() {
				g.submit(e)
				d := e.Pass(epoch)
				b.StopTimer()
				if len(d.Starts) != 1 || len(d.Starts[0].Pods) != pods {
					b.Fatalf("want one start of %d pods", pods)
				}
				zones := map[int]bool{}
				for _, p := range d.Starts[0].Pods {
					zones[zoneOf[p.Node]] = true
					e.RemovePod(p.Pod)
				}
				if len(zones) != 1 {
					b.Fatalf("the gang is in %d zones", len(zones))
				}
				e.RemoveGroup(g.group.ID)
				e.Pass(epoch)
				b.StartTimer()
			}
		})
	}
}

// BenchmarkNodeChange takes in a change to one node of a full cluster, and reviews the verdicts of 200 different pods that wait.
func BenchmarkNodeChange(b *testing.B) {
	const nodes, waiting = 2000, 200
	for name, change := range map[string]func(i int) model.Node{
		"label": func(i int) model.Node {
			n := newNode(0)
			n.Labels = map[string]string{"unselected": strconv.Itoa(i)}
			return n
		},
		"new-node": func(i int) model.Node {
			return model.Node{Name: "small" + strconv.Itoa(i), Size: sizeOf(4, 64), Slots: 110}
		},
	} {
		b.Run(name, func(b *testing.B) {
			e := newCluster(nodes, 0)
			for i := range nodes {
				g := newGang(fmt.Sprint("r", i), 0, 1, sizeOf(8, 4))
				g.pods[0].Node, g.pods[0].Phase = nodeName(i), model.Running
				g.submit(e)
			}
			for i := range waiting {
				g := newGang(fmt.Sprint("w", i), 0, 1, sizeOf(8, 1+i%100))
				g.pods[0].Needs.Nodes.Selector = model.Selector{{Key: "rack", Operator: model.NotIn, Values: []string{strconv.Itoa(i)}}}
				g.submit(e)
			}
			now := epoch
			settle := func() {
				now = now.Add(time.Minute)
				if d := e.Pass(now); len(d.Starts)+len(d.Claims) > 0 {
					b.Fatal("the backlog does not wait")
				}
				for again := now; again.Equal(now); {
					_, again = e.News()
				}
			}
			settle()
			for i := 0; b.Loop(); i++ {
				e.SetNode(change(i))
				settle()
			}
		})
	}
}
