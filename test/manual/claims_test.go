package manual

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/jsonpath"

	"allot.sh/allot/api"
	allot "allot.sh/allot/api/allot/v1alpha1"
	resources "allot.sh/allot/api/resources/v1alpha1"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/scheduler/translate"
)

const allocatedGPUs = `{.status.allocated.nvidia\.com/gpu}`

// preparations give the cluster what a page assumes of it.
var preparations = map[string]func(reader){
	"docs/node-pools.md": func(r reader) {
		for name, product := range map[string]string{"h100": "NVIDIA-H100-80GB-HBM3", "t4": "Tesla-T4"} {
			node := localcluster.Node(name, 8)
			node.Labels["nvidia.com/gpu.product"] = product
			r.must(r.AddNodes(r.ctx, node))
			r.Cleanup(func() { r.must(r.Client.CoreV1().Nodes().Delete(r.ctx, name, metav1.DeleteOptions{})) })
		}
	},
}

// claims holds what a page says will come of each example, under the example's last object.
var claims = map[string]map[string]func(reader){
	"docs/queues.md": {
		"Job train-ranker": func(r reader) {
			r.expectPods("train-ranker", phase, "1×Running")
			r.expect(v2.Resource, "search", allocatedGPUs, "2")
		},
		"Project lidar": func(r reader) {
			r.expect(resources.Projects, "lidar", "{.status.phase} {.status.namespace}", "Ready kai-lidar")
			r.expect(v2.Resource, "lidar", "{.spec.parentQueue} {.spec.resources.gpu.quota} {.spec.reclaimMinRuntime}", "perception 4 30m0s")
			r.try(lonePod("kai-lidar", "insider", "search"))
			r.try(lonePod("default", "outsider", "lidar"))
			r.expectPods("outsider", reason, "1×QueueNotAllowed")
			r.expect(v2.Resource, "perception", allocatedGPUs+" {.status.childQueues[*]}", "1 lidar")
			r.expect(v2.Resource, "search", allocatedGPUs, "2")

			err := r.dynamic.Resource(v2.Resource).Delete(r.ctx, "perception", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
			if err != nil {
				r.Errorf("deleting a queue with a child gave %v", err)
			}
		},
	},
	"docs/policies.md": {
		"QueuePolicy maps": func(r reader) {
			r.expect(allot.QueuePolicies, "maps", "{.status.queues[*]} {.status.conditions[*].reason}", "maps Applied")
		},
		"Budget maps": func(r reader) {
			r.expect(allot.Resource, "maps", "{.status.queues[*]} {.status.conditions[*].reason}", "maps Applied")
		},
	},
	"docs/node-pools.md": {
		"Project captions": func(r reader) {
			r.expect(resources.NodePools, "h100", "{.status.phase} {.status.nodes[*].name}", "Ready h100")
			r.expect(resources.NodePools, "t4", "{.status.phase} {.status.nodes[*].name}", "Ready t4")
			r.expect(resources.Projects, "captions", "{.status.phase}", "Ready")
		},
		"Deployment caption-images": func(r reader) { r.expectPods("caption-images", node, "2×, 2×h100, 8×t4") },
		"Job render-frames": func(r reader) {
			r.expect(v2.Resource, "render", allocatedGPUs, "1")
			r.expectPods("caption-images", node, "2×, 2×h100, 8×t4")
		},
	},
	"docs/gangs-and-topology.md": {
		"Job finetune-pair": func(r reader) { r.expectPods("finetune-pair", node, "2×simulated-rack1-node1") },
		"Topology racks": func(r reader) {
			r.try(`{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: five-nodes},
				spec: {queue: default-queue, minMember: 5, topologyConstraint: {topology: racks, requiredTopologyLevel: rack}}}`)
			for i := range 5 {
				r.try(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: five-nodes-%d, annotations: {pod-group-name: five-nodes}},
					spec: {schedulerName: allot, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}`, i))
			}
			r.expectQuoted("docs/gangs-and-topology.md", v2alpha2.Resource, "default/five-nodes", "{.status.schedulingConditions[*].reasons[*].message}")
			r.expectPods("five-nodes", reason, "5×Unschedulable")
		},
		"Job three-nodes": func(r reader) { r.expectPods("three-nodes", rack, "3×rack1") },
		"Deployment chat-decode": func(r reader) {
			r.expectPods("chat-", rack, "4×rack2")
			if pods := r.pods("chat-prefill"); node(&pods[0]) != node(&pods[1]) {
				r.Errorf("the prefill pods are on %s and %s", node(&pods[0]), node(&pods[1]))
			}
		},
	},
	"docs/gpu-sharing.md": {
		"Pod small-model": func(r reader) {
			r.expectPods("half-gpu", annotation(api.MemoryRequestSuffix), "1×40960Mi")
			r.expectPods("gpu-reservation", phase, "1×Running")
			reservation := r.pods("gpu-reservation")[0]
			for _, name := range []string{"half-gpu", "small-model"} {
				r.expectPods(name, annotation(api.DevicesSuffix), "1×"+reservation.Annotations[api.GPUUUIDAnnotation])
				r.expectPods(name, func(pod *corev1.Pod) string { return pod.Labels[api.GPUGroupLabel] }, "1×"+reservation.Labels[api.GPUGroupLabel])
			}
			r.expect(v2.Resource, api.DefaultQueue, allocatedGPUs+` {.status.allocated.run\.ai/gpu\.memory}`, "500m 20480")
		},
		"Pod mig-slice": func(r reader) { r.expectPods("mig-slice", reason, "1×Unschedulable") },
	},
}

func lonePod(namespace, name, queue string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: {kai.scheduler/queue: %s}},
		spec: {schedulerName: allot, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}`, namespace, name, queue)
}

// try applies a manifest that is not on the page, to see whether the page is right about it.
func (r reader) try(text string) {
	r.Helper()
	_, err := r.apply("---\n" + strings.ReplaceAll(text, "\t", " "))
	r.must(err)
}

func phase(pod *corev1.Pod) string { return string(pod.Status.Phase) }
func node(pod *corev1.Pod) string  { return pod.Spec.NodeName }

func rack(pod *corev1.Pod) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(node(pod), "simulated-"), "-")
	return name
}

func reason(pod *corev1.Pod) string {
	if c := translate.Condition(pod, corev1.PodScheduled); c != nil {
		return c.Reason
	}
	return ""
}

func annotation(suffix string) func(*corev1.Pod) string {
	return func(pod *corev1.Pod) string { return pod.Annotations[api.ContainerPrefix+"main"+suffix] }
}

// expectPods waits until the pods whose names start so have these values, each counted.
func (r reader) expectPods(prefix string, value func(*corev1.Pod) string, want string) {
	r.Helper()
	clustertest.Eventually(r, func() error {
		counts := map[string]int{}
		for _, pod := range r.pods(prefix) {
			counts[value(&pod)]++
		}
		var got []string
		for _, text := range slices.Sorted(maps.Keys(counts)) {
			got = append(got, fmt.Sprintf("%d×%s", counts[text], text))
		}
		if strings.Join(got, ", ") != want {
			return fmt.Errorf("the pods of %s have %q, want %q", prefix, got, want)
		}
		return nil
	})
}

// expect waits until a JSONPath template gives a text for an object.
func (r reader) expect(resource schema.GroupVersionResource, name, template, want string) {
	r.Helper()
	r.await(resource, name, template, want, func(got string) bool { return got == want })
}

// expectQuoted waits until it gives a text that a page shows as a block of its own.
func (r reader) expectQuoted(page string, resource schema.GroupVersionResource, name, template string) {
	r.Helper()
	text, err := fs.ReadFile(repository, page)
	r.must(err)
	r.await(resource, name, template, "what "+page+" shows", func(got string) bool {
		return strings.Contains(string(text), "```text\n"+strings.ReplaceAll(got, " \n", "\n")+"\n```")
	})
}

func (r reader) await(resource schema.GroupVersionResource, key, template, want string, matches func(got string) bool) {
	r.Helper()
	path := jsonpath.New("").AllowMissingKeys(true)
	r.must(path.Parse(template))
	namespace, name, err := cache.SplitMetaNamespaceKey(key)
	r.must(err)
	clustertest.Eventually(r, func() error {
		object, err := r.dynamic.Resource(resource).Namespace(namespace).Get(r.ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got bytes.Buffer
		if r.must(path.Execute(&got, object.Object)); !matches(got.String()) {
			return fmt.Errorf("%s %s has %q, want %q", resource.Resource, key, got.String(), want)
		}
		return nil
	})
}
