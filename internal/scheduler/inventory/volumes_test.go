package inventory_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	helpers "k8s.io/component-helpers/storage/volume"
)

const volumeClaimSpec = "spec: {storageClassName: $, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"

func (r *rig) storageClass(provisioner string) {
	r.Helper()
	r.applyFields("apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $}, provisioner: %s, volumeBindingMode: WaitForFirstConsumer", provisioner)
}

func (r *rig) disk(node, more string) {
	r.Helper()
	r.applyFields(`apiVersion: v1, kind: PersistentVolume, metadata: {name: $-%s}, spec: {storageClassName: $, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi},
		local: {path: /data}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [$-%[1]s]}]}]}}, %s}`, node, more)
}

// mounting adds a volume claim, and returns the part of a pod's spec that uses it.
func (r *rig) mounting(name string) string {
	r.Helper()
	r.applyFields("apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: $}, "+volumeClaimSpec, name)
	return fmt.Sprintf("volumes: [{name: v, persistentVolumeClaim: {claimName: %s}}]", name)
}

func staticVolumesDecideTheNodes(r *rig) {
	for _, name := range []string{"a", "b", "c"} {
		r.AddNode(name, 0)
	}
	r.Queue("team", -1, -1, "")
	r.storageClass(helpers.NotSupportedProvisioner)
	r.disk("c", "")
	r.start()
	data := r.mounting("data")
	r.gang("first", "team", data)
	r.expect("first0@c")

	r.gang("again", "team", data)
	r.gang("scratch", "team", "volumes: [{name: v, ephemeral: {volumeClaimTemplate: {"+volumeClaimSpec+"}}}]")
	r.expectReason("scratch0", "3 node(s) didn't find available persistent volumes to bind")
	r.disk("b", "")
	r.expect("again0@c first0@c scratch0@b")
}

// The test is the provisioner.
func volumesAreProvisionedBeforeTheBind(r *rig) {
	r.AddNode("a", 0)
	r.Queue("team", -1, -1, "")
	r.storageClass("csi.example.com")
	r.start()
	claims := r.Client.CoreV1().PersistentVolumeClaims(r.ID)
	expectSelected := func(name string) {
		r.Helper()
		r.ExpectExactly(func() string {
			claim, err := claims.Get(r.Context(), name, metav1.GetOptions{})
			r.Must(err)
			return claim.Annotations[helpers.AnnSelectedNode]
		}, "$-a")
	}
	r.gang("gang", "team", "", r.mounting("data"))
	expectSelected("data")
	r.expect("gang0 gang1")

	giveUp := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: null}}}`, helpers.AnnSelectedNode)
	_, err := claims.Patch(r.Context(), "data", types.MergePatchType, giveUp, metav1.PatchOptions{})
	r.Must(err)
	r.expectEvent(`persistentvolumeclaim "data": its volume could not be provisioned`)
	expectSelected("data")
	r.disk("a", "claimRef: {namespace: $, name: data, uid: "+r.uidOfVolumeClaim("data")+"}")
	r.expect("gang0@a gang1@a")

	// A step stops waiting for the volume of a pod that has gone.
	r.gang("waits", "team", "", r.mounting("never"))
	expectSelected("never")
	r.RemovePods("waits1")
	r.expectEvent("pod $/waits1 was deleted")
}

func (r *rig) uidOfVolumeClaim(name string) string {
	r.Helper()
	claim, err := r.Client.CoreV1().PersistentVolumeClaims(r.ID).Get(r.Context(), name, metav1.GetOptions{})
	r.Must(err)
	return fmt.Sprintf("%q", claim.UID)
}

func missingConfigMapEvictsNothing(r *rig) {
	r.AddNode("a", 8)
	r.Queue("borrower", 0, -1, "")
	r.Queue("owner", 8, -1, "")
	r.start()
	r.gang("low", "borrower", askingOne("nvidia.com/gpu"))
	r.expect("low0@a")
	r.gang("owed", "owner", "containers: [{name: main, image: none, envFrom: [{configMapRef: {name: settings}}], resources: {limits: {nvidia.com/gpu: 8}}}]")
	r.expectReason("owed0", "ConfigMap: Missing required configmaps: [settings]")
	r.expect("low0@a owed0")

	r.applyFields("apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $}")
	r.expect("low0! owed0")
}
