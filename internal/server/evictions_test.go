package server_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/internal/server"
	"allot.sh/allot/test/e2e"
)

func heldRoomOutlivesARestart(r *rig) {
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.submit(job{name: "quick", queue: "borrower", gpus: 4, on: "a"})
	r.submit(job{name: "slow", queue: "borrower", gpus: 4, on: "a"})
	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	r.start()
	r.expect("owed-0>a quick-0! slow-0!")
	r.expectVerdict("owed", "[Pipelined]")
	if pod := r.Pod("slow-0"); *pod.DeletionGracePeriodSeconds != 600 || translate.Condition(pod, corev1.DisruptionTarget) == nil {
		r.Errorf("the victim has %d s to stop and the conditions %v", *pod.DeletionGracePeriodSeconds, pod.Status.Conditions)
	}

	// Even with the quotas swapped, so that the borrower's turn comes first, the freed half stays held.
	r.stop()
	r.RemovePods("quick-0")
	r.Queue("borrower", 8, -1, "")
	r.Queue("lender", 0, -1, "")
	r.submit(job{name: "again", queue: "borrower", gpus: 4, spec: "preemptionDelay: 1h"})
	r.start()
	r.expectVerdict("again", "[PodSchedulingErrors]", "[PreemptionDelayNotElapsed]")
	r.expect("again-0 owed-0>a slow-0!")
	r.RemovePods("slow-0")
	r.expect("again-0 owed-0@a")
}

func aMovedJobsPlaceOutlivesARestart(r *rig) {
	r.node("a")
	r.node("b")
	r.Queue("owner", 8, -1, "")
	r.Queue("borrower", 0, -1, "")
	mobile := job{name: "mobile", queue: "owner", gpus: 4, on: "a", spec: "safeToDisrupt: true"}
	r.submit(mobile)
	r.submit(job{name: "fixed", queue: "owner", gpus: 4, on: "b"})
	r.submit(job{name: "whole", queue: "borrower", gpus: 8})
	r.start()
	r.expect("fixed-0@b mobile-0! whole-0>a")
	if moves := r.group("mobile").Annotations[api.MovesAnnotation]; !strings.Contains(moves, `"node":"move-b"`) {
		r.Errorf("the job was evicted with its moves recorded as %q", moves)
	}

	r.stop()
	r.RemovePods("mobile-0")
	r.submit(job{name: "squatter", queue: "borrower", gpus: 4})
	r.start()
	r.expectVerdict("squatter", "[PodSchedulingErrors]")
	mobile.on = ""
	r.createPod(r.podOf(mobile, 1))
	r.expect("fixed-0@b mobile-1@b squatter-0 whole-0@a")
	r.ExpectText(func() string { return "<" + r.group("mobile").Annotations[api.MovesAnnotation] + ">" }, "<>")
}

func protectionsOutliveARestart(r *rig) {
	r.node("a")
	r.Queue("service", 0, -1, "")
	r.Queue("training", 0, -1, "reclaimMinRuntime: 30m")
	r.Queue("lender", 8, -1, "")
	r.Apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard, namespace: $}, spec: {maxUnavailable: 1, selector: {matchLabels: {job: web}}}}")
	budgets := r.Client.PolicyV1().PodDisruptionBudgets(r.ID)
	pdb, err := budgets.Get(r.Context(), "guard", metav1.GetOptions{})
	r.Must(err)
	pdb.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: pdb.Generation, DisruptionsAllowed: 1, CurrentHealthy: 4, DesiredHealthy: 3, ExpectedPods: 4}
	_, err = budgets.UpdateStatus(r.Context(), pdb, metav1.UpdateOptions{})
	r.Must(err)
	r.submit(job{name: "web", queue: "service", pods: 4, min: 1, gpus: 1, on: "a"})
	r.submit(job{name: "train", queue: "training", gpus: 4})
	r.start()
	var started time.Time
	r.Eventually(func() (err error) {
		started, err = time.Parse(time.RFC3339, r.group("train").Annotations[api.LastStartAnnotation])
		return err
	})

	r.restart()
	r.submit(job{name: "owed", queue: "lender", gpus: 3})
	r.expectVerdict("owed", "[DisruptionBudget]", "$/guard",
		"[MinRuntimeNotElapsed] Work that could make room is within its minimum runtime until "+started.Add(30*time.Minute).Format(time.RFC3339))
	r.expect("owed-0 train-0@a web-0@a web-1@a web-2@a web-3@a")
	r.Queue("training", 0, -1, "reclaimMinRuntime: 1s")
	r.expect("owed-0>a train-0! web-0@a web-1@a web-2@a web-3@a")
}

func anEvictionIsCountedOnceAndExplained(r *rig) {
	listener, err := new(net.ListenConfig).Listen(r.Context(), "tcp", "127.0.0.1:0")
	r.Must(err)
	r.options.Listener = listener
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.submit(job{name: "gang", queue: "borrower", pods: 8, gpus: 1, on: "a"})
	r.submit(job{name: "owed", queue: "lender", gpus: 1})
	r.start()
	for i := range 8 {
		r.expectEvent("gang", fmt.Sprintf("Normal [Evict] Pod $/gang-%d was preempted by workload $/owed.", i))
	}
	r.expectEvent("gang", "That workload's queue $-lender now holds 1 GPUs", "evictor-action-type:reclaim", "evictor-pod-group-name:owed", "num-evicted-pods:8")
	r.expectEvent("gang-0", "The pod has no owner")
	r.ExpectText(func() string { return r.group("gang").Annotations[api.LastEvictionAnnotation] }, "T")

	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+listener.Addr().String()+"/metrics", nil)
	r.Must(err)
	response, err := http.DefaultClient.Do(request)
	r.Must(err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	r.Must(err)
	r.ExpectText(func() string { return string(metrics) },
		`allot_evicted_pods_total{queue="$-borrower",rule="reclaim"} 8`+"\n", `allot_evicted_groups_total{queue="$-borrower",rule="reclaim"} 1`+"\n")
	if strings.Contains(string(metrics), "allot_bound_pods_total{") {
		r.Error("a pod that only has a hold is counted as bound")
	}

	r.Must(r.Dynamic.Resource(v2.Resource).Delete(r.Context(), r.ID+"-borrower", metav1.DeleteOptions{}))
	r.ExpectExactly(func() string {
		return fmt.Sprint(strings.Count(r.page(listener.Addr(), "/metrics")(), "allot_evicted_"), " series")
	}, "0 series")
}

func aRefusedEvictionIsPlannedAround(r *rig) {
	r.node("a")
	r.node("b")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.submit(job{name: "dear", queue: "borrower", pods: 2, gpus: 4, on: "b"})
	r.submit(job{name: "cheap", queue: "borrower", gpus: 8, on: "a"})
	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	refusals := r.refuse("/cheap-0/eviction", "not this one")
	r.start()
	r.expect("cheap-0@a dear-0! dear-1! owed-0>b")
	if refusals.Load() != 1 {
		r.Errorf("the cheapest victim was tried %d times, want once", refusals.Load())
	}
}

func aJobThatCannotBindStepsAside(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	r.submit(job{name: "cursed", queue: "q", gpus: 8})
	r.submit(job{name: "sound", queue: "q", gpus: 4})
	refusals := r.refuse("/cursed-0/binding", "policy says no")
	r.start()
	r.expect("cursed-0 sound-0@a")
	r.expectEvent("cursed-0", "Warning [FailedBinding] Failed to bind pod $/cursed-0 to node $-a: policy says no")

	r.RemovePods("sound-0")
	r.expectVerdict("cursed", "[BindingError] Failed to bind pod $/cursed-0: policy says no. The next try is at")
	r.Eventually(func() error {
		if refusals.Load() < 2 {
			return errors.New("the bind was not tried again")
		}
		return nil
	})
	r.expectCondition("cursed-0", "False [BindingError]")
	r.ExpectText(func() string {
		s := r.group("cursed").Status.ResourcesStatus
		return "=" + gpus(s.Requested, s.Allocated)
	}, "=8;0;")

	r.intercept.Store(nil)
	r.expect("cursed-0@a")
	r.expectNoVerdict("cursed")
}

func aGangThatCannotBindWholeIsCleanedUp(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	r.submit(job{name: "gang", queue: "q", pods: 4, gpus: 2, spec: "stalenessGracePeriod: 3s"})
	r.refuse("/gang-3/binding", "policy says no")
	r.start()
	r.expect("gang-0! gang-1! gang-2! gang-3")
	r.expectEvent("gang", "Normal [StaleJob] Job is stale.", "minMember is 4",
		"Normal [Evict] Workload doesn't meet the minimum required number of pods (4), evicting remaining pod: $/gang-2")
}

// Each group names a queue of the default pool, and runs in that queue's sibling in the rig's pool.
func anEvictionNamesTheQueuesThatPay(r *rig) {
	listener, err := server.Listen(r.Context(), ":0")
	r.Must(err)
	r.options.Listener = listener
	r.node("a")
	r.Queue("borrower-$", 0, -1, "")
	r.Queue("lender-$", 8, -1, "")
	for _, j := range []job{{name: "old", queue: "borrower", gpus: 8, on: "a"}, {name: "owed", queue: "lender", gpus: 2}} {
		r.Apply(`{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: %s, namespace: $, annotations: {%s: $}},
			spec: {queue: $-%s, minMember: 1}}`, j.name, api.NodePoolsAnnotation, j.queue)
		r.createPod(r.podOf(j, 0))
	}
	r.start()
	r.expectEvent("old", "Its queue $-borrower-$ now holds 0 GPUs", "That workload's queue $-lender-$ now holds 2 GPUs, with a quota of 8")
	r.ExpectText(r.page(listener.Addr(), "/metrics"),
		`allot_evicted_pods_total{queue="$-borrower-$",rule="reclaim"} 1`, `allot_evicted_groups_total{queue="$-borrower-$",rule="reclaim"} 1`)
}

// The history's write is refused here, which must not keep the eviction back.
func historiesAreSentBeforeEvictions(r *rig) {
	r.node("a")
	r.Queue("borrower", 0, -1, "")
	r.Queue("lender", 8, -1, "")
	r.submit(job{name: "old", queue: "borrower", gpus: 8, on: "a"})
	r.submit(job{name: "owed", queue: "lender", gpus: 8})
	var sent atomic.Bool
	r.intercept.Store(new(func(request *http.Request) *http.Response {
		switch {
		case request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/podgroups/old"):
			patch, _ := io.ReadAll(request.Body)
			if strings.Contains(string(patch), api.LastEvictionAnnotation) {
				sent.Store(true)
			}
			return e2e.Refusal(http.StatusForbidden, "not now")
		case strings.HasSuffix(request.URL.Path, "/eviction") && !sent.Load():
			r.Error("the eviction was sent before the victim's history")
		}
		return nil
	}))
	r.start()
	r.expect("old-0! owed-0>a")
}
