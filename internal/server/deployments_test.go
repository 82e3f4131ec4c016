package server_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/scheduler/translate"
)

// deployment is a Deployment of two replicas, called w.
type deployment struct {
	queue, image, spec string
	gpus               int
}

func (r *rig) deploy(d deployment) {
	r.Helper()
	r.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: w, namespace: $,
			labels: {kai.scheduler/queue: $-%s, kai.scheduler/node-pool: $, priorityClassName: train}},
		spec: {replicas: 2, selector: {matchLabels: {app: w}}, template: {metadata: {labels: {app: w}},
			spec: {schedulerName: $, containers: [{name: main, image: %s, resources: {limits: {nvidia.com/gpu: %d}}}], %s}}}}`,
		d.queue, d.image, d.gpus, d.spec)
}

var deploymentsOwnGroup = regexp.MustCompile(`^pg-w-[0-9a-f-]{36}$`)

// expectReplicas lists each pod's image and, once it is bound, its queue and whose group it is in.
func (r *rig) expectReplicas(want ...string) {
	r.Helper()
	r.ExpectExactly(func() string {
		pods, err := r.Client.CoreV1().Pods(r.ID).List(r.Context(), metav1.ListOptions{LabelSelector: "app=w"})
		r.Must(err)
		var lines []string
		for _, pod := range pods.Items {
			line := pod.Spec.Containers[0].Image
			if record := translate.RecordOf(&pod); record != nil {
				owner := map[bool]string{true: "Deployment", false: "ReplicaSet"}[deploymentsOwnGroup.MatchString(record.Group)]
				line += fmt.Sprint(" ", strings.TrimPrefix(record.Terms.Home.Queue, r.ID+"-"), " ", owner)
			}
			lines = append(lines, line)
		}
		slices.Sort(lines)
		return strings.Join(lines, ", ")
	}, strings.Join(want, ", "))
}

func aDeploymentsRolloutIsNeverHeldUp(r *rig) {
	r.node("a", "model", "new")
	r.Queue("team", 0, -1, "")
	r.Queue("other", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.start()
	r.deploy(deployment{queue: "team", image: "first", gpus: 2})
	r.expectReplicas("first team Deployment", "first team Deployment")

	r.submit(job{name: "owed", queue: "lender", gpus: 6})
	r.expectBound("owed", 1)
	r.expectReplicas("first", "first team Deployment")
	r.RemovePods("owed-0")
	r.expectReplicas("first team Deployment", "first team Deployment")

	r.deploy(deployment{queue: "team", image: "second", gpus: 2})
	r.expectReplicas("second team Deployment", "second team Deployment")

	// The pod that cannot start stays until the next revision is available.
	r.deploy(deployment{queue: "team", image: "huge", gpus: 9})
	r.expectReplicas("huge", "second team Deployment", "second team Deployment")
	r.deploy(deployment{queue: "team", image: "mended", gpus: 2})
	r.ExpectText(r.deploymentStatus, "2 of 2 are updated and 2 available")

	r.deploy(deployment{queue: "other", image: "moved", gpus: 2})
	r.expectReplicas("moved other ReplicaSet", "moved other ReplicaSet")

	r.deploy(deployment{queue: "team", image: "back", gpus: 2})
	r.expectReplicas("back team Deployment", "back team Deployment")

	r.deploy(deployment{queue: "team", image: "choosy", gpus: 2, spec: "nodeSelector: {model: new}"})
	r.expectReplicas("choosy team ReplicaSet", "choosy team ReplicaSet")
}

func (r *rig) deploymentStatus() string {
	d, err := r.Client.AppsV1().Deployments(r.ID).Get(r.Context(), "w", metav1.GetOptions{})
	r.Must(err)
	if d.Status.ObservedGeneration != d.Generation {
		return "not observed"
	}
	return fmt.Sprintf("%d of %d are updated and %d available", d.Status.UpdatedReplicas, d.Status.Replicas, d.Status.AvailableReplicas)
}
