package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
)

// The objects are as KAI leaves them: its names, labels and annotations, its reservation pod and a webhook's ConfigMap.
func takingOverFromKAIEvictsNothing(r *rig) {
	r.node("a")
	r.Queue("team", 0, -1, "reclaimMinRuntime: 24h")
	r.Queue("owed", 8, -1, "")
	started := time.Now().Add(-3 * time.Hour).UTC().Format(time.RFC3339)
	container := func(gpus int) string {
		return fmt.Sprintf("containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: %d}}}]", gpus)
	}
	group := func(name, owner string, minimum int) {
		r.Apply(`{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: %s, namespace: $, ownerReferences: [%s],
			labels: {kai.scheduler/node-pool: $, kai.scheduler/queue: $-team}, annotations: {kai.scheduler/last-start-timestamp: "%s"}},
			spec: {queue: $-team, minMember: %d, priorityClassName: train}}`, name, owner, started, minimum)
	}
	labels := "kai.scheduler/queue: $-team, kai.scheduler/node-pool: $"

	r.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: train, namespace: $, labels: {%s}, annotations: {kai.scheduler/batch-min-member: "2"}},
		spec: {parallelism: 2, completions: 2, template: {spec: {schedulerName: $, restartPolicy: Never, %s}}}}`, labels, container(3))
	train, err := r.Client.BatchV1().Jobs(r.ID).Get(r.Context(), "train", metav1.GetOptions{})
	r.Must(err)
	owner := fmt.Sprintf("{apiVersion: batch/v1, kind: Job, name: train, uid: %s, controller: true}", train.UID)
	gang := fmt.Sprint("pg-train-", train.UID)
	group(gang, owner, 2)
	for i := range 2 {
		r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: train-%d, namespace: $, ownerReferences: [%s], labels: {%s},
			annotations: {pod-group-name: %s, received-resource-type: Regular}}, spec: {schedulerName: $, nodeName: $-a, %s}}`, i, owner, labels, gang, container(3))
	}

	r.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: kai-resource-reservation}}")
	r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: gpu-reservation-$-a-x7k2p, namespace: kai-resource-reservation,
		labels: {app: kai-resource-reservation, runai-gpu-group: shared}, annotations: {run.ai/reserve_for_gpu_index: GPU-5f1e}}, spec: {nodeName: $-a, %s}}`, container(1))
	r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: half, namespace: $, labels: {%s, runai-gpu-group: shared},
		annotations: {gpu-fraction: "0.5", received-resource-type: Fraction, runai/shared-gpu-configmap: half-shared-gpu}},
		spec: {schedulerName: $, nodeName: $-a, %s}}`, labels, container(0))
	half := fmt.Sprint("pg-half-", r.Pod("half").UID)
	group(half, fmt.Sprintf("{apiVersion: v1, kind: Pod, name: half, uid: %s}", r.Pod("half").UID), 1)
	r.Apply("{apiVersion: v1, kind: Pod, metadata: {name: half, namespace: $, labels: {%s, runai-gpu-group: shared}, annotations: {pod-group-name: %s,"+
		`gpu-fraction: "0.5", received-resource-type: Fraction, runai/shared-gpu-configmap: half-shared-gpu}}, spec: {schedulerName: $, nodeName: $-a, %s}}`, labels, half, container(0))

	var seen writes
	r.startReplica(func(p *replica) {
		p.meddle.Store(new(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if request.Method == http.MethodDelete || strings.HasSuffix(request.URL.Path, "/eviction") {
				seen.note(request)
			}
			return next.RoundTrip(request)
		}))
	})
	// The minimum runtime counts from KAI's start, and the rest of the shared GPU is used before the last whole one.
	r.submit(job{name: "owed", queue: "owed", gpus: 8})
	until, _ := time.Parse(time.RFC3339, started)
	r.expectVerdict("owed", "[MinRuntimeNotElapsed]", until.Add(24*time.Hour).Format("2006-01-02T15"))
	r.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: other-half, namespace: $, labels: {kai.scheduler/queue: $-owed, kai.scheduler/node-pool: $},
		annotations: {gpu-fraction: "0.5"}}, spec: {schedulerName: $, %s}}`, container(0))
	r.expect("half@a other-half@a owed-0 train-0@a train-1@a")
	r.ExpectText(func() string { return gpus(r.queueStatus("team").Allocated) }, "6500m")

	got := []string{r.Pod("other-half").Labels[api.GPUGroupLabel], r.Pod("train-0").Annotations[api.PodGroupAnnotation], r.group(gang).Annotations[api.LastStartAnnotation]}
	if want := []string{"shared", gang, started}; !slices.Equal(got, want) {
		r.Errorf("got the device, group and start %v, want %v", got, want)
	}
	if paths := seen.take(); len(paths) > 0 {
		r.Errorf("taking over removed %v", paths)
	}
}
