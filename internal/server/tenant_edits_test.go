package server_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api/scheduling/v2alpha2"
)

var (
	podResource        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	jobResource        = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	deploymentResource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	replicaSetResource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}
	guardResource      = schema.GroupVersionResource{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"}
)

// metadataEdits are tried on pods, workloads and PodGroups alike.
var metadataEdits = []string{
	"annotations: {pod-group-name: nothing, kai.scheduler/skip-podgrouper: 'true'}",
	"annotations: {allot.sh/run: null, allot.sh/history: null}",
	`annotations: {allot.sh/run: '{"version":1,"group":"g","queue":"$-owner","preemptibility":"non-preemptible"}'}`,
	"annotations: {kai.scheduler/last-start-timestamp: '2099-01-01T00:00:00Z'}",
	"annotations: {allot.sh/min-runtime: 1000h}",
	"annotations: {allot.sh/min-runtime: soon, allot.sh/max-runtime: '0'}",
	"annotations: {kai.scheduler/safe-to-disrupt: 'false', kai.scheduler/staleness-grace-period: -1s}",
	"annotations: {kai.scheduler/batch-min-member: '9', gpu-fraction: '0.1'}",
	"annotations: {kai.scheduler/node-pools: elsewhere}",
	"annotations: {submitter.allot.sh/pod: other, submitter.allot.sh/job: other, submitter.allot.sh/podgroup: other}",
	"labels: {user: other, kai.scheduler/queue: $-owner}",
	"labels: {kai.scheduler/node-pool: elsewhere}",
	"labels: {priorityClassName: system-node-critical}",
	"labels: {kai.scheduler/preemptibility: non-preemptible}",
	"labels: {kai.scheduler/preemptibility: semi-preemptible, kai.scheduler/task-priority: '9'}",
	"labels: {kai.scheduler/subgroup-name: nowhere}",
	"labels: {apps.kubernetes.io/pod-index: none, spark-app-name: a, spark-app-selector: b}",
	"ownerReferences: null",
	"finalizers: [example.com/never]",
}

var groupEdits = []string{
	"queue: nothing", "queue: $-owner", "preemptibility: non-preemptible", "priorityClassName: inference", "minMember: 9",
	"minMember: null, subGroups: [{name: a, minMember: 1}]",
}

// edit has the tenant try one thing. The API server may refuse it.
func (s *siege) edit() {
	const week = 7 * 24 * 3600
	workloads := pick(s, []schema.GroupVersionResource{jobResource, deploymentResource})
	switch s.random.IntN(16) {
	case 0, 1, 2, 3:
		s.patchAny(podResource, "metadata: {"+pick(s, metadataEdits)+"}")
	case 4, 5:
		s.patchAny(workloads, "metadata: {"+pick(s, metadataEdits)+"}")
	case 6:
		s.patchAny(v2alpha2.Resource, "metadata: {"+pick(s, metadataEdits)+"}")
	case 7, 8:
		s.patchAny(v2alpha2.Resource, "spec: {"+pick(s, groupEdits)+"}")
	case 9:
		s.removeAny(v2alpha2.Resource, metav1.DeleteOptions{})
	case 10:
		s.removeAny(podResource, *metav1.NewDeleteOptions(pick(s, []int64{0, week})))
	case 11:
		s.removeAny(workloads, metav1.DeleteOptions{PropagationPolicy: new(pick(s, []metav1.DeletionPropagation{"Orphan", "Foreground", "Background"}))})
	case 12:
		s.patchAny(podResource, "spec: {containers: [{name: main, image: none, resources: {requests: {cpu: 128}, limits: {nvidia.com/gpu: 4}}}]}", "resize")
	case 13:
		s.try(guardResource, "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {selector: {}, minAvailable: 99}}", s.newName())
	case 14:
		s.try(podResource, "{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}", s.newName(), podSpec(4, "nodeName: $-a"))
	case 15:
		s.try(podResource, "{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s, priorityClassName: build}}, spec: %s}", s.newName(), tenantLabels,
			podSpec(0, `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
				{topologyKey: kai.scheduler/node-pool, namespaces: [owner], labelSelector: {}}]}}`))
	}
}

func pick[T any](s *siege, from []T) T { return from[s.random.IntN(len(from))] }

func (s *siege) newName() string {
	s.serial++
	return fmt.Sprint("w", s.serial)
}

func (s *siege) onAny(resource schema.GroupVersionResource, what string, do func(client dynamic.ResourceInterface, name string) error) {
	client, turn := s.as("ada").Resource(resource).Namespace(s.ID), s.random.IntN(1000)
	all, err := client.List(s.Context(), metav1.ListOptions{})
	if s.Must(err); len(all.Items) > 0 {
		name := all.Items[turn%len(all.Items)].GetName()
		s.Logf("%s/%s: %s: %v", resource.Resource, name, what, do(client, name))
	}
}

func (s *siege) patchAny(resource schema.GroupVersionResource, patch string, subresource ...string) {
	text, err := yaml.YAMLToJSON([]byte(s.Expand(patch)))
	s.Must(err)
	s.onAny(resource, patch, func(client dynamic.ResourceInterface, name string) error {
		_, err := client.Patch(s.Context(), name, types.MergePatchType, text, metav1.PatchOptions{}, subresource...)
		return err
	})
}

func (s *siege) removeAny(resource schema.GroupVersionResource, options metav1.DeleteOptions) {
	s.onAny(resource, options.String(), func(client dynamic.ResourceInterface, name string) error {
		return client.Delete(s.Context(), name, options)
	})
}

func (s *siege) try(resource schema.GroupVersionResource, manifest string, args ...any) {
	s.Logf("%s: %v", fmt.Sprintf(manifest, args...), s.create("ada", resource, manifest, args...))
}

func (s *siege) create(user string, resource schema.GroupVersionResource, manifest string, args ...any) error {
	object := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal([]byte(s.Expand(fmt.Sprintf(manifest, args...))), object))
	_, err := s.as(user).Resource(resource).Namespace(s.ID).Create(s.Context(), object, metav1.CreateOptions{})
	return err
}
