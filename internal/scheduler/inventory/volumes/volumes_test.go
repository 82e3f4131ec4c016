package volumes

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock/stocktest"
)

// world has the nodes n1 and n2, in zones z1 and z2, and the late-binding class local.
type world struct {
	*stocktest.Loop
	*testing.T
	volumes    *Volumes
	claims     *stocktest.Source[*corev1.PersistentVolumeClaim]
	disks      *stocktest.Source[*corev1.PersistentVolume]
	classes    *stocktest.Source[*storagev1.StorageClass]
	drivers    *stocktest.Source[*storagev1.CSIDriver]
	csiNodes   *stocktest.Source[*storagev1.CSINode]
	capacities *stocktest.Source[*storagev1.CSIStorageCapacity]
}

func newWorld(t *testing.T) *world {
	l := stocktest.NewLoop(t)
	w := &world{
		Loop: l, T: t, claims: stocktest.NewSource[*corev1.PersistentVolumeClaim](l), disks: stocktest.NewSource[*corev1.PersistentVolume](l),
		classes: stocktest.NewSource[*storagev1.StorageClass](l), drivers: stocktest.NewSource[*storagev1.CSIDriver](l),
		csiNodes: stocktest.NewSource[*storagev1.CSINode](l), capacities: stocktest.NewSource[*storagev1.CSIStorageCapacity](l),
	}
	w.volumes = New(Options{
		Tracker: l.Tracker, Nodes: l.Nodes, Claims: w.claims, PersistentVolumes: w.disks,
		Classes: w.classes, Drivers: w.drivers, CSINodes: w.csiNodes, Capacities: w.capacities,
	})
	l.DescribePod, l.Forget = w.volumes.DescribePod, w.volumes.ForgetPod
	for _, i := range []int{1, 2} {
		w.Nodes.Set(fmt.Sprint("n", i), "metadata: {labels: {host: n%d, topology.kubernetes.io/zone: z%[1]d}}", i)
	}
	w.classes.Set("local", "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer")
	return w
}

func (w *world) pod(name, node, claim string) {
	w.Pods.Set(name, "spec: {nodeName: %q, volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]}", node, claim)
}

// ask adds a waiting pod with an unbound claim of the same name.
func (w *world) ask(name, class, size string) {
	w.claims.Set(name, "spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}", class, size)
	w.pod(name, "", name)
}

func (w *world) disk(name, node, size, more string) {
	w.disks.Set(name, `status: {phase: Available}, spec: {storageClassName: local, accessModes: [ReadWriteOnce], capacity: {storage: %s},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [%s]}]}]}}, %s}`, size, node, more)
}

// bound adds a claim that is bound to a CSI volume of the same name.
func (w *world) bound(name, mode string) {
	w.disks.Set(name, "spec: {claimRef: {name: %s}, csi: {driver: csi, volumeHandle: %[1]s}}", name)
	w.claims.Set(name, "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: %s, accessModes: [%s]}", name, mode)
}

func (w *world) expectRefusal(want, pod, node string, beside ...string) {
	w.Helper()
	if got := w.volumes.Refusal(model.PodID(pod), node, stocktest.IDs(beside...)); got != want {
		w.Errorf("%s on %s beside %v: refusal is %q, want %q", pod, node, beside, got, want)
	}
}

func (w *world) expectProblem(pod, part string) {
	w.Helper()
	if got := w.PodFacts[pod].Problem; !strings.Contains(got, part) || part == "" && got != "" {
		w.Errorf("%s has problem %q, want %q", pod, got, part)
	}
}

func TestProblemsClearWithTheirCause(t *testing.T) {
	w := newWorld(t)
	w.pod("p", "", "p")
	w.expectProblem("p", `VolumeBinding: persistentvolumeclaim "p" not found`)
	w.ask("p", "fast", "1Gi")
	w.expectProblem("p", `storageClassName "fast" is not found`)
	w.classes.Set("fast", "provisioner: csi, volumeBindingMode: Immediate")
	w.expectProblem("p", "unbound immediate PersistentVolumeClaims")
	w.bound("p", "ReadWriteOnce")
	if w.expectProblem("p", ""); w.PodFacts["p"].Needs.Stocked {
		t.Error("a bound volume makes the engine ask about every node")
	}
	w.disks.Remove("p")
	w.expectProblem("p", "has lost its persistentvolume")
}

func TestEphemeralVolumeMustBeThePodsOwn(t *testing.T) {
	w := newWorld(t)
	w.Pods.Set("p", "spec: {volumes: [{name: scratch, ephemeral: {}}]}")
	w.expectProblem("p", `to create persistentvolumeclaim "p-scratch"`)
	w.claims.Set("p-scratch", "spec: {storageClassName: local}")
	w.expectProblem("p", "was not created for")
	w.claims.Set("p-scratch", "metadata: {ownerReferences: [{uid: p, controller: true}]}, spec: {storageClassName: local}")
	w.expectProblem("p", "")
	w.expectRefusal(noVolume, "p", "n1")
}

func TestBoundVolumeConfinesThePod(t *testing.T) {
	w := newWorld(t)
	w.bound("c", "ReadWriteOnce")
	w.pod("p", "", "c")
	w.disk("c", "n2", "1Gi", "")
	if reach := w.PodFacts["p"].Needs.Nodes.Reach; len(reach) != 1 || reach[0][0].Labels[0].Values[0] != "n2" {
		t.Errorf("reach is %v, want n2", reach)
	}

	zoned := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelFailureDomainBetaZone: "z2__z3"}}}
	w.Nodes.Set("unzoned", "")
	for node, want := range map[string]bool{"n1": false, "n2": true, "unzoned": true} {
		if got := CanUse(w.Nodes.ByKey(node), zoned); got != want {
			t.Errorf("%s reaches the zoned volume: %t", node, got)
		}
	}
}

func TestReadWriteOncePodHasOneUser(t *testing.T) {
	w := newWorld(t)
	w.bound("c", "ReadWriteOncePod")
	w.pod("first", "", "c")
	w.pod("second", "", "c")
	w.expectProblem("first", "")
	w.expectProblem("second", "ReadWriteOncePod")

	w.pod("running", "n1", "c")
	w.expectProblem("first", "ReadWriteOncePod")
	w.Pods.Remove("running")
	w.expectProblem("first", "")
	w.expectProblem("second", "ReadWriteOncePod")
	w.Pods.Remove("first")
	w.expectProblem("second", "")
}

func TestStaticVolumes(t *testing.T) {
	w := newWorld(t)
	w.disk("small", "n1", "1Gi", "")
	w.disk("large", "n1", "9Gi", "")
	w.ask("a", "local", "1Gi")
	w.ask("b", "local", "5Gi")
	w.ask("c", "local", "5Gi")
	w.expectRefusal(noVolume, "a", "n2")
	w.expectRefusal("", "b", "n1", "a")
	w.expectRefusal(noVolume, "c", "n1", "b")

	r, err := w.volumes.Reserve([]model.Placement{{Pod: "b", Node: "n1"}})
	if err != nil || r.choices[0].volume.Name != "large" {
		t.Fatalf("reserved %v, %v", r, err)
	}
	w.expectRefusal(noVolume, "c", "n1")
	w.expectRefusal("", "a", "n1", "b")
	r.End()
	w.Drain()
	w.expectRefusal("", "c", "n1")

	w.disk("meant-for-a", "n2", "1Gi", "claimRef: {name: a}")
	w.expectRefusal(noVolume, "a", "n1")
	w.expectRefusal("", "a", "n2")
}

func TestUsersOfALateClaimAreKeptTogether(t *testing.T) {
	w := newWorld(t)
	w.ask("a", "local", "1Gi")
	if w.PodFacts["a"].Needs.Pods != nil {
		t.Error("a lone user has a rule about others")
	}
	w.pod("b", "", "a")
	for name, fact := range w.PodFacts {
		if len(fact.Needs.Pods) != 1 {
			t.Errorf("%s is not tied to the claim's other user", name)
		}
	}
	w.disk("only", "n1", "1Gi", "")
	w.expectRefusal("", "b", "n1", "a")

	w.bound("a", "ReadWriteOnce")
	if len(w.volumes.awaiting)+len(w.volumes.users) != 0 {
		t.Errorf("left behind: %v %v", w.volumes.awaiting, w.volumes.users)
	}
}

func TestProvisioning(t *testing.T) {
	w := newWorld(t)
	w.classes.Set("fast", `provisioner: csi, volumeBindingMode: WaitForFirstConsumer,
		allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [z1]}]}]`)
	w.ask("a", "fast", "6Gi")
	w.ask("b", "fast", "6Gi")
	w.expectRefusal("", "a", "n1")
	w.expectRefusal(noTopology, "a", "n2")

	w.drivers.Set("csi", "spec: {storageCapacity: true}")
	w.capacities.Set("other-node", "storageClassName: fast, capacity: 1Ti, nodeTopology: {matchLabels: {host: n2}}")
	w.expectRefusal(noCapacity, "a", "n1")
	w.capacities.Set("n1", "storageClassName: fast, capacity: 10Gi, nodeTopology: {matchLabels: {host: n1}}")
	w.expectRefusal("", "a", "n1")
	w.expectRefusal(noCapacity, "b", "n1", "a")

	w.claims.Set("a", "metadata: {annotations: {volume.kubernetes.io/selected-node: n2}}, spec: {storageClassName: fast}")
	w.expectRefusal(elsewhere, "a", "n1")
	w.expectRefusal("", "a", "n2")
}

func TestAttachLimitCountsASharedVolumeOnce(t *testing.T) {
	w := newWorld(t)
	w.bound("shared", "ReadWriteMany")
	w.bound("own", "ReadWriteOnce")
	w.pod("running", "n1", "shared")
	w.pod("sharer", "", "shared")
	w.pod("p", "", "own")
	w.csiNodes.Set("n1", "spec: {drivers: [{name: csi, allocatable: {count: 1}}]}")
	if !w.PodFacts["running"].Needs.Stocked {
		t.Error("the engine will not list the running pod beside others")
	}
	w.expectRefusal("", "sharer", "n1", "running")
	w.expectRefusal(tooManyDisks, "p", "n1", "running")
	w.expectRefusal("", "p", "n1")
	w.expectRefusal("", "p", "n2", "running")
}

func TestADriverCanKeepPodsOffNodesThatLackIt(t *testing.T) {
	w := newWorld(t)
	w.bound("data", "ReadWriteOnce")
	w.pod("p", "", "data")
	w.expectRefusal("", "p", "n1")
	w.drivers.Set("csi", "spec: {preventPodSchedulingIfMissing: true}")
	w.expectRefusal(noDriver, "p", "n1")
	w.csiNodes.Set("n1", "spec: {drivers: [{name: csi}]}")
	w.expectRefusal("", "p", "n1")
	w.expectRefusal(noDriver, "p", "n2")
}
