package inventory_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// class adds the DeviceClass $-kind, for the driver kind.$.example.com.
func (r *rig) class(kind, more string) {
	r.Helper()
	r.applyFields(`apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: $-%s},
		spec: {selectors: [{cel: {expression: "device.driver == '%[1]s.$.example.com'"}}], %s}`, kind, more)
}

func (r *rig) slice(kind, node string, count int) {
	r.Helper()
	var devices []string
	for i := range count {
		devices = append(devices, fmt.Sprintf("{name: d%d}", i))
	}
	r.applyFields(`apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: $-%s-%s}, spec: {driver: %[1]s.$.example.com, nodeName: $-%[2]s,
		pool: {name: %[2]s, generation: 1, resourceSliceCount: 1}, devices: [%[3]s]}`, kind, node, strings.Join(devices, ","))
}

// claimableNodes adds nodes whose GPUs are of the class $-gpu.
func (r *rig) claimableNodes(gpus int, names ...string) {
	r.Helper()
	r.class("gpu", "")
	for _, name := range names {
		r.AddNode(name, 0)
		r.slice("gpu", name, gpus)
	}
}

// claiming adds a template, and returns the part of a pod's spec that uses it.
func (r *rig) claiming(kind string, count int64) string {
	r.Helper()
	name := fmt.Sprint(kind, count)
	r.applyFields(`apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %s, namespace: $},
		spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: $-%s, count: %d}}]}}}`, name, kind, count)
	return "resourceClaims: [{name: c, resourceClaimTemplateName: " + name + "}]"
}

// expectClaims waits until so many devices are allocated, each to one claim, and so many pods are on those claims.
func (r *rig) expectClaims(devices, reservations int) {
	r.Helper()
	r.ExpectExactly(func() string {
		claims, err := r.Client.ResourceV1().ResourceClaims(r.ID).List(r.Context(), metav1.ListOptions{})
		r.Must(err)
		taken, pods := map[string]bool{}, 0
		for _, claim := range claims.Items {
			if pods += len(claim.Status.ReservedFor); claim.Status.Allocation == nil {
				continue
			}
			for _, result := range claim.Status.Allocation.Devices.Results {
				device := result.Driver + "/" + result.Pool + "/" + result.Device
				if taken[device] || len(claim.Finalizers) == 0 {
					r.Fatalf("%s is allocated twice, or with no finalizer, in %v", device, claims.Items)
				}
				taken[device] = true
			}
		}
		return fmt.Sprintf("%d devices for %d pods", len(taken), pods)
	}, fmt.Sprintf("%d devices for %d pods", devices, reservations))
}

func sharedClaimIsCountedOnce(r *rig) {
	r.claimableNodes(1, "a")
	r.Queue("team", 1, 1, "")
	r.applyFields(`apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: shared, namespace: $, labels: {kai.scheduler/queue: $-team}},
		spec: {devices: {requests: [{name: r, exactly: {deviceClassName: $-gpu}}]}}`)
	r.Queue("other", 0, -1, "")
	const uses = "resourceClaims: [{name: c, resourceClaimName: shared}]"
	r.start()
	r.gang("pair", "team", uses, uses)
	r.gang("cpu", "team", "nodeSelector: {kubernetes.io/hostname: $-a}")
	r.gang("stranger", "other", uses)
	r.expect("cpu0@a pair0@a pair1@a stranger0")
	r.expectReason("stranger0", `is "$-team" and not the pod's queue "$-other"`)
	r.RemovePods("stranger0")
	r.expectClaims(1, 2)
	r.expectAllocated("$-gpu:1")

	r.gang("next", "other", r.claiming("gpu", 1))
	r.RemovePods("pair0")
	r.expectClaims(1, 1)
	r.expectReason("next0", "1 node(s) cannot allocate all claims")
	r.expectAllocated("$-gpu:1")
	r.RemovePods("pair1")
	r.expect("cpu0@a next0@a")
	r.expectAllocated("")
	r.expectClaims(1, 1)
}

func isBind(request *http.Request) bool { return strings.HasSuffix(request.URL.Path, "/binding") }

func failuresLeakNoDevices(r *rig) {
	const size = 16
	var nodes []string
	for i := range size + 2 {
		nodes = append(nodes, fmt.Sprint("n", i))
	}
	r.claimableNodes(1, nodes...)
	r.Queue("team", -1, -1, "")
	one := r.claiming("gpu", 1)
	r.start()

	// Every trial fails on the last pod, since one node too few has the label that the gang wants.
	welcome := func(node string) {
		r.applyFields("apiVersion: v1, kind: Node, metadata: {name: $-%s, labels: {gangs: welcome}}", node)
	}
	for _, node := range nodes[:size-1] {
		welcome(node)
	}
	r.gang("gang", "team", slices.Repeat([]string{one + ", nodeSelector: {gangs: welcome}"}, size)...)
	r.expectReason("gang0", "didn't match Pod's node affinity/selector")
	for round := range 100 { // each change to a node has the gang tried again
		r.applyFields("apiVersion: v1, kind: Node, metadata: {name: $-n17, labels: {round: r%d}}", round)
	}
	r.expectClaims(0, 0)

	// A second gang is deleted between its claims and its binds.
	binding, deleted := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(binding) })
	r.fault.Store(new(func(request *http.Request) int {
		if isBind(request) {
			announce()
			select {
			case <-deleted:
			case <-r.Context().Done():
			}
		}
		return 0
	}))
	r.gang("doomed", "team", one, one, one)
	r.expectClaims(3, 3)
	<-binding
	r.RemovePods("doomed0", "doomed1", "doomed2")
	close(deleted)
	r.expectClaims(0, 0)

	// The obstacle goes, but binds fail.
	r.fault.Store(new(func(request *http.Request) int {
		if isBind(request) {
			return http.StatusForbidden
		}
		return 0
	}))
	welcome(nodes[size-1])
	r.expectEvent("FailedBinding: Failed to bind pod $/gang")
	r.stop()
	r.expectClaims(0, 0)

	// Allot cannot even clean up before it ends, as in a crash. The next one must free what it finds.
	r.fault.Store(new(func(request *http.Request) int {
		if isBind(request) || request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/pods/") {
			return http.StatusForbidden
		}
		return 0
	}))
	r.start()
	r.expectClaims(size, size)
	r.stop()
	r.fault.Store(nil)
	r.Queue("team", 0, 0, "")
	r.start()
	r.expectClaims(0, 0)

	r.Queue("team", -1, -1, "")
	r.expectCounts("0 waiting, 16 bound, 0 terminating") // once its back-off is over, during which others could take its nodes
	r.gang("rest", "team", one, one)
	r.expectCounts("0 waiting, 18 bound, 0 terminating")
	r.expectClaims(size+2, size+2)
}

func claimsCountAgainstLimits(r *rig) {
	r.claimableNodes(4, "a")
	r.class("gpu", "extendedResourceName: example.com/gpu")
	r.class("fpga", "")
	r.slice("fpga", "a", 1)
	r.Queue("team", 1, 1, "")
	r.start()
	r.gang("extended", "team", askingOne("example.com/gpu"))
	r.expect("extended0@a") // a pod is not told again when only a count changes
	r.gang("absurd", "team", r.claiming("gpu", math.MaxInt64), r.claiming("gpu", math.MaxInt64))
	r.gang("double", "team", r.claiming("gpu", 2))
	r.gang("fpga", "team", r.claiming("fpga", 1))
	r.expect("absurd0 absurd1 double0 extended0@a fpga0@a")
	r.expectReason("absurd0", "past the 32 devices")
	r.expectReason("double0", "Limit is 1 GPUs")
	r.expectEvent("fpga0 DevicesNotCharged")
	r.expectAllocated("example.com/gpu:1")
	r.expectReason("double0", "currently 1 GPUs allocated")
	r.expectClaims(2, 2)
	if status := r.Pod("extended0").Status.ExtendedResourceClaimStatus; status == nil || status.RequestMappings[0].ContainerName != "main" {
		r.Errorf("the kubelet is not told of the claim: %v", status)
	}

	// The usual name is charged once too, and its claim is made anew after a failed bind.
	r.RemovePods("extended0")
	r.class("gpu", "extendedResourceName: nvidia.com/gpu")
	var failed sync.Once
	r.fault.Store(new(func(request *http.Request) (code int) {
		if isBind(request) {
			failed.Do(func() { code = http.StatusForbidden })
		}
		return code
	}))
	r.gang("usual", "team", askingOne("nvidia.com/gpu"))
	r.expect("absurd0 absurd1 double0 fpga0@a usual0@a")
	r.expectAllocated("nvidia.com/gpu:1")
	r.expectClaims(2, 2)
}

func claimedDevicesAreReclaimed(r *rig) {
	r.claimableNodes(2, "a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("owner", 1, 1, "")
	r.start()
	one := r.claiming("gpu", 1)
	r.gang("early", "borrower", one)
	r.expect("early0@a")
	r.gang("late", "borrower", one)
	r.expect("early0@a late0@a")

	r.gang("owed", "owner", one)
	r.expect("early0@a late0! owed0")
	r.gang("more", "borrower", one)
	r.expectReason("more0", "cannot allocate all claims")
	r.RemovePods("late0")
	r.expect("early0@a more0 owed0@a")
	r.expectClaims(2, 2)
}

func invalidRequestsChangeNothingForOthers(r *rig) {
	const bare = "containers: [{name: main, image: none}], "
	r.AddNode("plugin", 96)
	r.claimableNodes(1, "claims")
	r.Queue("borrower", 0, -1, "")
	r.Queue("owner", 8, -1, "")
	reasons := map[string]string{"huge0": "past the 32 devices", "huge1": "past the 32 devices"}
	for name := range reasons {
		r.lone(name, "owner", "", bare+r.claiming("gpu", math.MaxInt64))
	}
	for i, share := range []string{"NaN", "-1", "0"} {
		name := fmt.Sprint("fraction", i)
		r.lone(name, "owner", fmt.Sprintf("gpu-fraction: %q", share), bare)
		reasons[name] = fmt.Sprintf("gpu-fraction is %q", share)
	}
	for i := range 96 {
		r.lone(fmt.Sprint("borrowed", i), "borrower", "", askingOne("nvidia.com/gpu"))
	}
	r.start()
	r.expectCounts("5 waiting, 96 bound, 0 terminating")

	for i := range 4 {
		r.lone(fmt.Sprint("owed", i), "owner", "", askingOne("nvidia.com/gpu"))
	}
	r.expectCounts("9 waiting, 92 bound, 4 terminating")
	for _, pod := range r.Pods() {
		if pod.DeletionTimestamp != nil {
			r.RemovePods(pod.Name)
		}
	}
	r.expectCounts("5 waiting, 96 bound, 0 terminating")
	for name, reason := range reasons {
		r.expectReason(name, reason)
	}
}

func clusterWithoutClaimsIsServed(r *rig) {
	r.fault.Store(new(func(request *http.Request) int {
		if strings.HasPrefix(request.URL.Path, "/apis/resource.k8s.io") {
			return http.StatusNotFound
		}
		return 0
	}))
	r.AddNode("a", 1)
	r.Queue("team", -1, -1, "")
	r.start()
	r.gang("claims", "team", r.claiming("gpu", 1))
	r.gang("plain", "team", askingOne("nvidia.com/gpu"))
	r.expect("claims0 plain0@a")
	r.expectReason("claims0", "spec.resourceClaims needs the API resource.k8s.io/v1")
}
