package devices

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock/stocktest"
)

// world has the classes gpu and nic, and a node n1 with the GPUs d0 and d1 beside a node n2 with none.
type world struct {
	*stocktest.Loop
	testing.TB
	devices *Devices
	claims  *stocktest.Source[*resourcev1.ResourceClaim]
	slices  *stocktest.Source[*resourcev1.ResourceSlice]
	classes *stocktest.Source[*resourcev1.DeviceClass]
	rules   *stocktest.Source[*resourcev1.DeviceTaintRule]
}

func newWorld(t testing.TB) *world {
	l := stocktest.NewLoop(t)
	w := &world{
		Loop: l, TB: t, claims: stocktest.NewSource[*resourcev1.ResourceClaim](l),
		slices: stocktest.NewSource[*resourcev1.ResourceSlice](l), classes: stocktest.NewSource[*resourcev1.DeviceClass](l),
		rules: stocktest.NewSource[*resourcev1.DeviceTaintRule](l),
	}
	w.devices = New(Options{
		Tracker: l.Tracker,
		Pods:    l.Pods, Nodes: l.Nodes, Claims: w.claims, Slices: w.slices, Classes: w.classes, TaintRules: w.rules,
	})
	l.DescribePod, l.DescribeNode, l.Forget = w.devices.DescribePod, w.devices.DescribeNode, w.devices.ForgetPod
	w.class("gpu", "gpu.example.com", "")
	w.class("nic", "nic.example.com", "")
	w.Nodes.Set("n1", "")
	w.Nodes.Set("n2", "")
	w.gpus("n1", 2)
	return w
}

func (w *world) class(name, driver, more string) {
	w.classes.Set(name, `spec: {selectors: [{cel: {expression: "device.driver == '%s'"}}], %s}`, driver, more)
}

func (w *world) gpus(node string, count int) {
	var devices []string
	for i := range count {
		devices = append(devices, fmt.Sprintf("{name: d%d, attributes: {index: {int: %d}}}", i, i))
	}
	w.slice(node, "gpu.example.com", "nodeName: "+node, strings.Join(devices, ","))
}

func (w *world) slice(name, driver, where, devices string) {
	w.slices.Set(name, "spec: {driver: %s, %s, pool: {name: %s, generation: 1, resourceSliceCount: 1}, devices: [%s]}", driver, where, name, devices)
}

func exactly(class string, count int64, more ...string) string {
	return fmt.Sprintf("exactly: {deviceClassName: %s, allocationMode: ExactCount, count: %d, %s}", class, count, strings.Join(more, ","))
}

func where(condition string) string {
	return fmt.Sprintf("selectors: [{cel: {expression: %q}}]", condition)
}

const claimMetadata = "metadata: {labels: {kai.scheduler/queue: team}, finalizers: [resource.kubernetes.io/delete-protection]}"

func (w *world) claim(name, request string) {
	w.claims.Set(name, claimMetadata+", spec: {devices: {requests: [{name: r, %s}]}}", request)
}

// allocated stores a claim that has one GPU of n1, for some pods.
func (w *world) allocated(name, device string, pods ...string) {
	var consumers []string
	for _, pod := range pods {
		consumers = append(consumers, fmt.Sprintf("{resource: pods, name: %s, uid: %[1]s}", pod))
	}
	w.claims.Set(name, claimMetadata+`, spec: {devices: {requests: [{name: r, %s}]}}, status: {reservedFor: [%s], allocation: {
		devices: {results: [{request: r, driver: gpu.example.com, pool: n1, device: %s}]},
		nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}`,
		exactly("gpu", 1), strings.Join(consumers, ","), device)
}

func (w *world) pod(name, group, node, claim string) {
	w.Pods.Set(name, "metadata: {labels: {group: %q}}, spec: {nodeName: %q, resourceClaims: [{name: c, resourceClaimName: %s}]}", group, node, claim)
}

// ask adds a waiting pod with a claim of the same name.
func (w *world) ask(name, request string) {
	w.claim(name, request)
	w.pod(name, name, "", name)
}

// running adds a pod on n1 with a claim of the same name.
func (w *world) running(name, device string) {
	w.pod(name, name, "n1", name)
	w.allocated(name, device, name)
}

func (w *world) expectRefusal(want, pod, node string, beside ...string) {
	w.Helper()
	if got := w.devices.Refusal(model.PodID(pod), node, stocktest.IDs(beside...)); got != want {
		w.Errorf("%s on %s beside %v: refusal is %q, want %q", pod, node, beside, got, want)
	}
}

func (w *world) expectCharge(pod string, want int64) {
	w.Helper()
	if fact := w.PodFacts[pod]; fact.Needs.OtherGPUs != want || fact.Problem != "" {
		w.Errorf("%s is charged %d with problem %q, want %d and none", pod, fact.Needs.OtherGPUs, fact.Problem, want)
	}
}

func (w *world) expectProblem(pod, part string) {
	w.Helper()
	if got := w.PodFacts[pod].Problem; !strings.HasPrefix(got, "DynamicResources: ") || !strings.Contains(got, part) {
		w.Errorf("%s has problem %q, want one with %q", pod, got, part)
	}
}

// reserve starts a step on n1, and returns it with its devices.
func (w *world) reserve(pods ...string) (*Reservation, []string) {
	w.Helper()
	var placements []model.Placement
	for _, pod := range stocktest.IDs(pods...) {
		placements = append(placements, model.Placement{Pod: pod, Node: "n1"})
	}
	r, err := w.devices.Reserve(placements)
	if r == nil {
		w.Fatalf("%v reserved nothing: %v", pods, err)
		return nil, nil
	}
	w.Drain()
	var devices []string
	for _, b := range r.bookings {
		for _, result := range b.plan.allocation.Devices.Results {
			devices = append(devices, b.Claim.Name+"="+result.Device)
		}
	}
	slices.Sort(devices)
	return r, devices
}

func (w *world) expectDevices(got []string, want string) {
	w.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		w.Errorf("devices are %v, want %s", got, want)
	}
}
