package devices

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock/stocktest"
)

func TestPodsBesideComeFirst(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a", "b", "c"} {
		w.ask(name, exactly("gpu", 1))
	}
	w.expectRefusal(noDevices, "a", "n2")
	w.expectRefusal("", "b", "n1", "a")
	w.expectRefusal(noDevices, "c", "n1", "a", "b")
	w.expectRefusal("", "c", "n1", "b")

	before := w.Retries
	w.gpus("n1", 3)
	w.expectRefusal("", "c", "n1", "a", "b")
	if w.Retries == before {
		t.Error("a new device woke nothing")
	}
}

func TestPickyPodIsServedInAnyOrder(t *testing.T) {
	// Digests set the first order, so several spellings make sure that both orders occur.
	for spaces := range 6 {
		w := newWorld(t)
		w.ask("any", exactly("gpu", 1))
		w.ask("picky", exactly("gpu", 1, where("device.attributes['gpu.example.com'].index == 0"+strings.Repeat(" ", spaces))))
		w.expectRefusal("", "any", "n1", "picky")
		w.expectRefusal("", "picky", "n1", "any")
		_, devices := w.reserve("any", "picky")
		w.expectDevices(devices, "any=d1 picky=d0")
	}
}

func TestDevicesComeFreeWithTheirLastUser(t *testing.T) {
	w := newWorld(t)
	w.running("other", "d1")
	w.pod("u1", "u1", "n1", "shared")
	w.pod("u2", "u2", "n1", "shared")
	w.allocated("shared", "d0", "u1", "u2")
	w.ask("p", exactly("gpu", 1))
	w.expectRefusal(noDevices, "p", "n1", "other", "u1", "u2")
	w.expectRefusal(noDevices, "p", "n1", "other", "u2")
	w.expectRefusal("", "p", "n1", "other")

	w.pod("u3", "u3", "", "shared")
	w.expectRefusal("", "u3", "n1", "other", "u1", "u2")
	w.expectRefusal(outOfReach, "u3", "n2")
	w.expectRefusal(noDevices, "p", "n1", "other", "u3")
}

func TestDevicesOfPodsThatHaveGoneAreWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.running("gone", "d0")
	w.Pods.Remove("gone")
	w.ask("a", exactly("gpu", 1))
	w.ask("b", exactly("gpu", 1))
	w.expectRefusal("", "b", "n1", "a")

	r, devices := w.reserve("a")
	if w.expectDevices(devices, "a=d1"); r.bookings[0].plan.after != nil {
		t.Error("a waits although a device is free")
	}
	r, devices = w.reserve("b")
	if w.expectDevices(devices, "b=d0"); len(r.bookings[0].plan.after) != 1 {
		t.Error("b does not wait for the claim that has its device")
	}
}

func TestDevicesThatNoPodOfOursHoldsStayTaken(t *testing.T) {
	w := newWorld(t)
	w.gpus("n1", 1)
	w.ask("p", exactly("gpu", 1))
	w.allocated("set-aside", "d0")
	w.expectRefusal(noDevices, "p", "n1")

	w.Pods.Set("foreign", "") // being bound by another scheduler
	w.allocated("set-aside", "d0", "foreign")
	w.expectRefusal(noDevices, "p", "n1")
}

func TestNetworkDevicesAreSharedBetweenNodes(t *testing.T) {
	w := newWorld(t)
	w.slice("fabric", "nic.example.com", "allNodes: true", "{name: link}")
	w.ask("a", exactly("nic", 1))
	w.ask("b", exactly("nic", 1))
	r, err := w.devices.Reserve([]model.Placement{{Pod: "a", Node: "n1"}, {Pod: "b", Node: "n2"}})
	if r != nil || err == nil || err.Error() != "DynamicResources: node n2 cannot allocate all claims" {
		t.Fatalf("two pods got one link: %v", err)
	}
	w.expectRefusal("", "b", "n2")
	w.reserve("a")
	w.expectRefusal(noDevices, "b", "n2")

	w.pod("a2", "a", "", "a")
	w.expectRefusal("", "a2", "n2")
}

func TestRefusalsAreTheSameOnEveryNode(t *testing.T) {
	w := newWorld(t)
	w.gpus("n2", 2)
	w.ask("p", exactly("gpu", 1, where("device.attributes['gpu.example.com'].absent == 1")))
	first := w.devices.Refusal("p", "n1", nil)
	if !strings.Contains(first, "no such key: absent") {
		t.Errorf("refusal is %q", first)
	}
	w.expectRefusal(first, "p", "n2")
}

func TestHopelessSearchEnds(t *testing.T) {
	w := newWorld(t)
	w.gpus("n1", 31)
	w.ask("p", exactly("gpu", 32))
	if got := w.devices.Refusal("p", "n1", nil); !strings.HasPrefix(got, noDevices) {
		t.Errorf("refusal is %q", got)
	}
}

// The naive twin counts devices. It never sees a trial, a cached answer or a step that failed.
func TestAnswersMatchACount(t *testing.T) {
	const size = 4
	w, random := newWorld(t), rand.New(rand.NewPCG(1, 2))
	w.gpus("n1", size)
	counts, steps := map[string]int{}, map[string]*Reservation{}
	for range 600 {
		name := fmt.Sprint("p", random.IntN(8))
		beside, used := slices.Sorted(maps.Keys(steps)), 0
		for _, other := range beside {
			used += counts[other]
		}
		switch {
		case counts[name] == 0:
			counts[name] = 1 + random.IntN(3)
			w.ask(name, exactly("gpu", int64(counts[name])))
		case steps[name] != nil:
			if random.IntN(2) == 0 {
				w.Pods.Remove(name)
				w.claims.Remove(name)
				delete(counts, name)
			}
			steps[name].End(stocktest.IDs(name))
			w.Drain()
			delete(steps, name)
		case used+counts[name] > size:
			w.expectRefusal(noDevices, name, "n1", beside...)
		default:
			w.expectRefusal("", name, "n1", beside...)
			steps[name], _ = w.reserve(name)
		}
	}
	for name := range counts {
		w.Pods.Remove(name)
		w.claims.Remove(name)
	}
	for name, r := range steps {
		r.End(stocktest.IDs(name))
	}
	if w.Drain(); len(w.devices.claims)+len(w.devices.users)+len(w.devices.allocated) != 0 {
		t.Errorf("left behind: %v %v %v", w.devices.claims, w.devices.users, w.devices.allocated)
	}
}

func BenchmarkRefusalOfAFullNode(b *testing.B) {
	w := newWorld(b)
	w.gpus("n1", 8)
	var beside []model.PodID
	for i := range 8 {
		w.running(fmt.Sprint("r", i), fmt.Sprint("d", i))
		beside = append(beside, model.PodID(fmt.Sprint("r", i)))
	}
	w.ask("p", exactly("gpu", 1))
	for b.Loop() {
		if w.devices.Refusal("p", "n1", beside) != noDevices {
			b.Fatal("a ninth pod fits")
		}
	}
}

func TestADeviceTaintRuleKeepsItsDevicesFromClaims(t *testing.T) {
	w := newWorld(t)
	w.ask("both", exactly("gpu", 2))
	w.ask("tolerant", exactly("gpu", 2, "tolerations: [{key: faulty, operator: Exists}]"))
	w.ask("one", exactly("gpu", 1))
	const taint = "taint: {key: faulty, effect: NoExecute}"
	w.rules.Set("none", "spec: {%s}", taint)
	w.rules.Set("elsewhere", "spec: {deviceSelector: {pool: n2}, %s}", taint)
	w.expectRefusal("", "both", "n1")

	retries := w.Retries
	w.rules.Set("d0", "spec: {deviceSelector: {driver: gpu.example.com, device: d0}, %s}", taint)
	w.expectRefusal(noDevices, "both", "n1")
	w.expectRefusal("", "tolerant", "n1")
	w.rules.Remove("d0")
	w.expectRefusal("", "both", "n1")
	if w.Retries != retries+2 {
		t.Errorf("waiting pods were tried again %d times, want 2", w.Retries-retries)
	}

	w.rules.Set("d0", "spec: {deviceSelector: {device: d0}, %s}", taint)
	_, devices := w.reserve("one")
	w.expectDevices(devices, "one=d1")
}
