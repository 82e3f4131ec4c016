package server_test

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/scheduler/translate"
)

// bounds sets the two eviction bounds of the queue "borrower".
func (r *rig) bounds(patience, grace string) {
	r.Helper()
	r.Apply("{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: $-borrower}, spec: {eviction: {disruptionPatience: %s, maxGracePeriod: %s}}}", patience, grace)
}

// guard adds a disruption budget that no controller has looked at, so that the Eviction API refuses.
func (r *rig) guard(name, job string) {
	r.Helper()
	r.Apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: $}, spec: {maxUnavailable: 0, selector: {matchLabels: {job: %s}}}}", name, job)
}

// The Eviction API refuses a pod with one disruption budget in one way, and a pod with two in another.
func disruptionBudgetsYieldAndGracePeriodsAreCut(r *rig) {
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.bounds("1h", "45s")
	r.submit(job{name: "once", queue: "borrower", gpus: 4, on: "a"})
	r.submit(job{name: "twice", queue: "borrower", gpus: 4, on: "a"})
	r.guard("only", "once")
	r.guard("first", "twice")
	r.guard("second", "twice")
	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	r.start()
	r.expectVerdict("owed", "[DisruptionBudget]", "That holds until")
	r.expect("once-0@a owed-0 twice-0@a")

	r.bounds("1s", "45s")
	r.expect("once-0! owed-0>a twice-0!")
	for _, name := range []string{"once-0", "twice-0"} {
		if pod := r.Pod(name); *pod.DeletionGracePeriodSeconds != 45 || translate.Condition(pod, corev1.DisruptionTarget) == nil {
			r.Errorf("%s has %d s to stop and the conditions %v", name, *pod.DeletionGracePeriodSeconds, pod.Status.Conditions)
		}
	}
}

func aLingeringPodIsHurriedOnceItsRoomIsNeeded(r *rig) {
	const week = 7 * 24 * 3600
	r.node("a")
	r.node("b")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.submit(job{name: "slow", queue: "borrower", gpus: 8, on: "a"})
	r.createPod(r.podOf(job{name: "slow", gpus: 8, on: "b"}, 1))
	for _, name := range []string{"slow-0", "slow-1"} {
		r.Must(r.Client.CoreV1().Pods(r.ID).Delete(r.Context(), name, *metav1.NewDeleteOptions(week)))
	}
	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	r.start()
	r.expect("owed-0>a slow-0! slow-1!")
	r.expectEvent("slow-0", "[GracePeriodShortened]", "10m left")
	if left := time.Until(r.Pod("slow-0").DeletionTimestamp.Time); left < 8*time.Minute || left > 11*time.Minute {
		r.Errorf("the pod that is in the way has %s left", left)
	}
	if grace := *r.Pod("slow-1").DeletionGracePeriodSeconds; grace != week {
		r.Errorf("the pod that is in nobody's way has %d s", grace)
	}
}

func aSuspendedJobsGraceIsCutToo(r *rig) {
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.start()
	r.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: slow, namespace: $, labels: {kai.scheduler/queue: $-borrower, kai.scheduler/node-pool: $}},
		spec: {template: {metadata: {annotations: {allot.sh/simulated-stop-time: 168h}}, spec: {schedulerName: $, restartPolicy: Never,
			terminationGracePeriodSeconds: 604800, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`)
	name := r.expectBound("slow", 1)[0].Name
	r.ExpectText(func() string { return string(r.Pod(name).Status.Phase) }, "Running")
	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	r.ExpectExactly(func() string { return fmt.Sprint(*cmp.Or(r.Pod(name).DeletionGracePeriodSeconds, new(int64))) }, "600")
}

func anotherNamespacesWorkloadIsNotNamed(r *rig) {
	other := r.ID + "-other"
	r.AddNamespace(other)
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.bounds("1h", "10m")
	r.submit(job{name: "victim", queue: "borrower", gpus: 8, on: "a"})
	r.guard("private", "victim")
	r.Apply(`{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: secret, namespace: %s, labels: {kai.scheduler/node-pool: $}},
		spec: {queue: $-lender, minMember: 1}}`, other)
	claimant := r.podOf(job{name: "secret", gpus: 8}, 0)
	claimant.Namespace = other
	r.createPod(claimant)
	r.start()

	// readable returns all that a member of a namespace could read in its events, once they have a phrase.
	readable := func(namespace, phrase string) (text string) {
		r.ExpectText(func() string {
			events, err := r.Client.CoreV1().Events(namespace).List(r.Context(), metav1.ListOptions{})
			r.Must(err)
			text = fmt.Sprint(events.Items)
			return text
		}, phrase)
		return text
	}
	if text := readable(other, "guarded by a PodDisruptionBudget in another namespace"); strings.Contains(text, "private") {
		r.Errorf("the claimant is told the victim's disruption budget: %s", text)
	}
	r.bounds("1s", "10m")
	if text := readable(r.ID, "preempted by workload of queue $-lender"); strings.Contains(text, "secret") || strings.Contains(text, other) {
		r.Errorf("the victim is told the claimant's name: %s", text)
	}
}
