package devices

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"allot.sh/allot/internal/model"
)

const one = model.OneGPU

func TestCharges(t *testing.T) {
	w := newWorld(t)
	w.gpus("n2", 4)
	w.class("h100", "gpu.example.com", "")
	w.class("gpu-of-others", "other.example.com", "")
	for name, c := range map[string]struct {
		request string
		want    int64
	}{
		"a count":                       {exactly("gpu", 2), 2 * one},
		"all of the largest node":       {"exactly: {deviceClassName: gpu, allocationMode: All}", 4 * one},
		"the dearest alternative":       {"firstAvailable: [{name: a, deviceClassName: gpu, count: 1}, {name: b, deviceClassName: gpu, count: 3}]", 3 * one},
		"an absurd alternative":         {fmt.Sprintf("firstAvailable: [{name: a, deviceClassName: gpu, count: %d}, {name: b, deviceClassName: gpu, count: 1}]", math.MaxInt64), 32 * one},
		"a class of a GPU driver":       {exactly("h100", 1), one},
		"a GPU class with no slice yet": {exactly("gpu-of-others", 1), one},
		"no GPU":                        {exactly("nic", 1), 0},
		"admin access":                  {exactly("gpu", 2, "adminAccess: true"), 0},
	} {
		w.ask("p", c.request)
		if got := w.PodFacts["p"]; got.Needs.OtherGPUs != c.want || got.Problem != "" || !got.Needs.Stocked {
			t.Errorf("%s: got %+v, want a charge of %d", name, got, c.want)
		}
	}
}

func TestChargeFollowsSlicesAndThenTheAllocation(t *testing.T) {
	w := newWorld(t)
	w.ask("p", "exactly: {deviceClassName: gpu, allocationMode: All}")
	w.expectCharge("p", 2*one)
	w.gpus("n2", 8)
	w.expectCharge("p", 8*one)
	w.reserve("p")
	w.expectCharge("p", 2*one)
	if reach := w.PodFacts["p"].Needs.Nodes.Reach; len(reach) != 1 || reach[0][0].Name[0].Values[0] != "n1" {
		t.Errorf("reach is %v, want n1", reach)
	}
}

func TestSharedClaimIsChargedOnce(t *testing.T) {
	w := newWorld(t)
	w.claim("shared", exactly("gpu", 1))
	w.pod("a0", "a", "", "shared")
	w.pod("a1", "a", "", "shared")
	w.pod("b", "b", "", "shared")
	expect := func(a0, a1, b int64) {
		t.Helper()
		w.expectCharge("a0", a0)
		w.expectCharge("a1", a1)
		w.expectCharge("b", b)
	}
	expect(one, 0, one) // either group may be the first to start
	for name, fact := range w.PodFacts {
		if len(fact.Needs.Pods) != 1 {
			t.Errorf("%s is not tied to the claim's other users", name)
		}
	}

	w.pod("b", "b", "n1", "shared")
	w.allocated("shared", "d0", "b")
	expect(0, 0, one)
	w.pod("a1", "a", "n1", "shared")
	expect(0, one, 0)
	w.Pods.Remove("a1")
	expect(0, 0, one)
}

func TestProblems(t *testing.T) {
	w := newWorld(t)
	w.pod("missing", "g", "", "absent")
	w.expectProblem("missing", `ResourceClaim "absent" not found`)
	w.claim("absent", exactly("gpu", 1))
	w.expectCharge("missing", one)

	w.ask("classless", exactly("tpu", 1))
	w.expectProblem("classless", `DeviceClass "tpu"`)
	w.class("tpu", "tpu.example.com", "")
	w.expectCharge("classless", 0)

	w.Pods.Set("early", "spec: {resourceClaims: [{name: c, resourceClaimTemplateName: one}]}")
	w.expectProblem("early", `ResourceClaimTemplate "one"`)
	w.Pods.Set("thief", "spec: {resourceClaims: [{name: c, resourceClaimTemplateName: one}]}, status: {resourceClaimStatuses: [{name: c, resourceClaimName: absent}]}")
	w.expectProblem("thief", "not made for this pod")

	absurd := exactly("gpu", math.MaxInt64)
	w.claims.Set("absurd", claimMetadata+", spec: {devices: {requests: [{name: a, %s}, {name: b, %[1]s}]}}", absurd)
	w.pod("absurd", "g", "", "absurd")
	w.expectProblem("absurd", `the count of request "a"`)
	if got := w.PodFacts["absurd"].Needs.OtherGPUs; got != 0 {
		t.Errorf("a refused claim asks its queue for %d", got)
	}
}

func TestNamedClaimNeedsTheQueueLabel(t *testing.T) {
	w := newWorld(t)
	w.pod("p", "g", "", "c")
	w.claims.Set("c", "spec: {devices: {requests: [{name: r, %s}]}}", exactly("nic", 1))
	w.expectCharge("p", 0)
	w.claims.Set("c", "spec: {devices: {requests: [{name: r, %s}]}}", exactly("gpu", 1))
	w.expectProblem("p", "label kai.scheduler/queue")
	w.claims.Set("c", "metadata: {labels: {kai.scheduler/queue: other}}, spec: {devices: {requests: [{name: r, %s}]}}", exactly("gpu", 1))
	w.expectRefusal(`node(s) cannot give the pod ResourceClaim "c", whose label kai.scheduler/queue is "other" and not the pod's queue "team"`, "p", "n1")
}

func TestNodeGPUs(t *testing.T) {
	w := newWorld(t)
	expect := func(node string, gpus int64) {
		t.Helper()
		if got := w.NodeFacts[node]; got.OtherGPUs != gpus || got.Sharing != (gpus == 0) {
			t.Errorf("%s has %d GPUs and sharing %t, want %d", node, got.OtherGPUs, got.Sharing, gpus)
		}
	}
	expect("n1", 2*one)
	w.slice("nics", "nic.example.com", "nodeName: n2", "{name: eth}")
	expect("n2", 0)

	w.slices.Set("newer", "spec: {driver: gpu.example.com, nodeName: n1, pool: {name: n1, generation: 2, resourceSliceCount: 1}, devices: [{name: d0}]}")
	expect("n1", one)

	const card = "consumesCounters: [{counterSet: card, counters: {}}]"
	w.slice("n2", "gpu.example.com", "nodeName: n2", "{name: whole, "+card+"}, {name: part, attributes: {profile: {string: 3g.40gb}}, "+card+"}")
	expect("n2", one)
	w.slices.Remove("n2")
	expect("n2", 0)
}

func TestMIGIsChargedByItsPart(t *testing.T) {
	w := newWorld(t)
	w.slice("n1", "gpu.example.com", "nodeName: n1", "{name: small, attributes: {profile: {string: 1g.10gb}}}, {name: large, attributes: {profile: {string: 3g.40gb}}}")
	w.ask("p", exactly("gpu", 1))
	w.expectCharge("p", 3*one/7)
	w.reserve("p")
	w.expectCharge("p", one/7)
}

func TestUnchargedClassIsFlagged(t *testing.T) {
	w := newWorld(t)
	w.slice("nics", "nic.example.com", "nodeName: n1", "{name: eth}")
	w.ask("charged", exactly("gpu", 1))
	w.ask("free", exactly("nic", 1))
	w.reserve("charged", "free")
	if len(w.Warnings) != 1 || !strings.HasPrefix(w.Warnings[0], "free DevicesNotCharged: Devices of class [nic]") {
		t.Errorf("warnings are %q", w.Warnings)
	}
}

func TestExtendedResources(t *testing.T) {
	w := newWorld(t)
	const asks = "spec: {containers: [{name: main, resources: {requests: {%s: 2}}}], initContainers: [{name: init, resources: {requests: {%[1]s: 1}}}]}"
	w.Pods.Set("plain", asks, "nvidia.com/gpu")
	w.Pods.Set("implicit", asks, "deviceclass.resource.kubernetes.io/gpu")
	w.expectProblem("implicit", "DRAExtendedResource")
	if w.PodFacts["plain"].Needs.Stocked {
		t.Error("a pod is stocked although no class backs its resource")
	}

	w.Nodes.Set("n2", "status: {allocatable: {nvidia.com/gpu: 8}}")
	w.class("gpu", "gpu.example.com", "extendedResourceName: nvidia.com/gpu")
	w.expectCharge("plain", 0) // its size has the two GPUs
	w.expectCharge("implicit", 2*one)
	if n := w.NodeFacts["n1"]; n.Size.Amounts[model.GPU] != 2*one || n.OtherGPUs != 0 {
		t.Errorf("n1 is %+v, want two GPUs, counted once", n)
	}
	w.expectRefusal("", "plain", "n2")
	w.expectRefusal(noDevices, "implicit", "n2")
	w.expectRefusal(noDevices, "plain", "n1", "implicit")
	_, devices := w.reserve("plain")
	w.expectDevices(devices, "extended-resources-plain=d0 extended-resources-plain=d1")
	w.expectCharge("plain", 0)
	w.expectRefusal(noDevices, "implicit", "n1", "plain")
}

func TestEveryClassHasAnImplicitNameOnceExtendedResourcesAreServed(t *testing.T) {
	w := newWorld(t)
	w.Pods.Set("p", "spec: {containers: [{name: main, resources: {requests: {deviceclass.resource.kubernetes.io/gpu: 2}}}]}")
	w.expectProblem("p", "spec.extendedResourceName")
	w.class("nic", "nic.example.com", "extendedResourceName: example.com/nic")
	w.expectCharge("p", 2*model.OneGPU)
	w.expectRefusal("", "p", "n1")
}

func TestACardThatIsAlsoOfferedForPassthroughCountsOnce(t *testing.T) {
	w := newWorld(t)
	w.slice("n1", "gpu.example.com", "nodeName: n1", `
		{name: a, attributes: {type: {string: gpu}}}, {name: a-vfio, attributes: {type: {string: vfio}}},
		{name: b, attributes: {type: {string: gpu}}}, {name: b-vfio, attributes: {type: {string: vfio}}}`)
	if got := w.NodeFacts["n1"].OtherGPUs; got != 2*model.OneGPU {
		t.Errorf("the node has %d", got)
	}
}
