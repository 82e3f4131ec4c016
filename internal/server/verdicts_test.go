package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
)

func (r *rig) expectNoVerdict(group string) {
	r.Helper()
	r.ExpectText(func() string { return fmt.Sprint(len(r.group(group).Status.SchedulingConditions), " conditions") }, "0 conditions")
}

func eachWaitHasItsOwnReason(r *rig) {
	r.Queue("capped", 8, 8, "")
	r.Queue("free", -1, -1, "")
	for _, node := range []string{"a", "b", "c", "d"} {
		r.node(node)
		r.submit(job{name: "on-" + node, queue: "free", gpus: 4, on: node, spec: "priorityClassName: build"})
	}
	r.node("e")
	r.submit(job{name: "six", queue: "capped", gpus: 6, on: "e", spec: "safeToDisrupt: false"})
	r.submit(job{name: "lost", queue: "missing", gpus: 1})
	r.submit(job{name: "over", queue: "capped", gpus: 4})
	r.submit(job{name: "wide", queue: "free", gpus: 8})
	short := job{name: "short", queue: "free", pods: 3, min: 4}
	r.submit(short)
	r.start()

	r.expectVerdict("lost", "[QueueDoesNotExist] Queue '$-missing' does not exist", "Waiting will not help")
	r.expectVerdict("over", "Waiting may help", "[OverLimit] $-capped quota has reached the allowable limit of GPUs. "+
		"Limit is 8 GPUs, currently 6 GPUs allocated and workload requested 4 GPUs")
	r.expectVerdict("wide", "[PodSchedulingErrors] Resources were not found for pod $/wide-0 due to: no nodes with enough resources were found: "+
		"5 node(s) didn't have enough resources: GPUs.", "<$-a>: Node didn't have enough resources: GPUs, requested: 8, used: 4, capacity: 8.")
	r.expectVerdict("short", "[NotReady] Job is not ready for scheduling. Waiting for 4 pods, currently 3 exist, 0 are gated")
	r.expectCondition("wide-0", "False [Unschedulable] no nodes with enough resources were found")
	r.expectEvent("wide-0", "Warning [Unschedulable] no nodes")
	r.expectEvent("over", "Normal [Unschedulable] OverLimit: ")
	r.expectEvent("short", "Normal [NotReady] Job is not ready")

	c := r.group("over").Status.SchedulingConditions[0]
	limit := c.Reasons[0].Details.QueueDetails.QueueResourceLimits["nvidia.com/gpu"]
	if got := fmt.Sprint(c.Type, " ", c.Status, " ", c.NodePool, " ", c.TransitionID, " ", &limit); got != "UnschedulableOnNodePool True reasons 1 8" {
		r.Errorf("the condition has %s", got)
	}

	// Removing each named blocker lets the job start, and clears its verdict.
	r.Queue("missing", 1, 1, "")
	r.Queue("capped", 8, 10, "")
	r.createPod(r.podOf(short, 3))
	r.node("f")
	for group, pod := range map[string]string{"lost": "lost-0", "over": "over-0", "wide": "wide-0", "short": "short-3"} {
		r.expectCondition(pod, "True")
		r.expectNoVerdict(group)
	}
	r.expectEvent("wide-0", "Normal [Scheduled] Successfully assigned pod $/wide-0 to node $-f at node-pool $")
}

func autoscalersSeeOnlyWhatNodesWouldCure(r *rig) {
	r.Queue("full", 8, 8, "")
	r.Queue("owed", 24, -1, "")
	r.node("old")
	r.submit(job{name: "running", queue: "full", gpus: 8, on: "old"})
	r.submit(job{name: "more", queue: "full", pods: 2, min: 1, gpus: 8})
	r.Apply("{apiVersion: v1, kind: Node, metadata: {name: $-old}, spec: {unschedulable: true}}")
	r.submit(job{name: "gang", queue: "owed", pods: 3, gpus: 8})
	r.submit(job{name: "shy", queue: "owed", gpus: 9, spec: "markUnschedulable: false"})
	r.start()

	for i := range 3 {
		r.expectCondition(fmt.Sprint("gang-", i), "False [Unschedulable]")
		r.expectCondition(fmt.Sprint("more-", i%2), "False [OverLimit]")
	}
	r.expectEvent("shy-0", "Warning [Unschedulable]", "is topped at 8")
	if conditions := r.Pod("shy-0").Status.Conditions; len(conditions) > 0 {
		r.Errorf("a pod that asked for no condition has %v", conditions)
	}
	r.node("a")
	r.node("b")
	r.expectVerdict("gang", "Resources were found for 2 pods while 3 are required")
	r.expect("gang-0 gang-1 gang-2 more-0 more-1 running-0@old shy-0")
	r.node("c")
	r.expect("gang-0@a gang-1@b gang-2@c more-0 more-1 running-0@old shy-0")
}

func aLonePodGetsItsGroup(r *rig) {
	r.Queue("q", 0, 1, "")
	r.node("a")
	r.start()
	for i := range 2 {
		pod := r.podOf(job{name: "lone", gpus: 1}, i)
		pod.Annotations, pod.Labels = nil, map[string]string{api.QueueLabel: r.ID + "-q", api.NodePoolLabel: r.ID}
		r.createPod(pod)
	}
	r.expect("lone-0@a lone-1")
	groupOf := func(pod string) string {
		want := fmt.Sprintf("pg-%s-%s", pod, r.Pod(pod).UID)
		r.ExpectText(func() string { return r.Pod(pod).Annotations[api.PodGroupAnnotation] }, want)
		return want
	}
	r.expectVerdict(groupOf("lone-1"), "[OverLimit]")
	running := groupOf("lone-0")
	r.ExpectText(func() string { return r.group(running).Annotations[api.LastStartAnnotation] }, "T")
}

func invalidObjectsStopNothingElse(r *rig) {
	r.node("a")
	r.Queue("parent", -1, -1, "")
	r.Queue("q", -1, -1, "parentQueue: $-parent")
	r.Queue("ping", 1, 1, "parentQueue: $-pong")
	r.Queue("pong", 1, 1, "parentQueue: $-ping")
	r.submit(job{name: "looped", queue: "ping"})
	r.submit(job{name: "inner", queue: "parent"})
	r.submit(job{name: "tree", queue: "q", spec: "subGroups: [{name: a, parent: b}, {name: b, parent: a}]"})
	r.submit(job{name: "label", queue: "q", spec: "subGroups: [{name: a, minMember: 1}]"})
	r.submit(job{name: "vast", queue: "q", gpus: 1<<63 - 1})
	r.createPod(r.podOf(job{name: "groupless"}, 0))
	r.submit(job{name: "sound", queue: "q", gpus: 8})
	r.start()

	r.expect("groupless-0 inner-0 label-0 looped-0 sound-0@a tree-0 vast-0")
	r.expectVerdict("looped", "[InvalidQueue]", "cycle ($-ping -> $-pong -> $-ping)")
	r.expectVerdict("inner", "[InvalidQueue] Queue '$-parent' has child queues")
	r.expectVerdict("tree", `[InvalidPodGroup] PodGroup $/tree is invalid: the parents of subgroup "a" form a cycle`)
	r.expectVerdict("label", `[InvalidPod] Pod references subgroup "default", which does not exist in PodGroup $/label`)
	r.expectVerdict("vast", "[InvalidPod]", "of nvidia.com/gpu is out of range")
	r.expectCondition("groupless-0", "False [PodGroupDoesNotExist]")
	r.ExpectText(func() string { return fmt.Sprint(r.queueStatus("ping").Conditions) }, "Orphan True InvalidQueue")
}

func gpus(lists ...corev1.ResourceList) (text string) {
	for _, list := range lists {
		text += list.Name("nvidia.com/gpu", "").String() + ";"
	}
	return text
}

func queueAndGroupStatusAreKeptCurrent(r *rig) {
	r.node("a")
	r.Queue("dept", 8, -1, "")
	r.Queue("team", 8, 8, "parentQueue: $-dept")
	r.submit(job{name: "serve", queue: "team", gpus: 4, spec: "priorityClassName: inference"})
	r.submit(job{name: "train", queue: "team", pods: 6, min: 1, gpus: 1, spec: "preemptibility: semi-preemptible"})
	r.start()
	queue := func(name string) func() string {
		return func() string {
			s := r.queueStatus(name)
			return fmt.Sprint("=", gpus(s.Requested, s.Allocated, s.AllocatedNonPreemptible), s.ChildQueues, s.Conditions)
		}
	}
	r.ExpectText(queue("team"), "=10;8;5;[] []")
	r.ExpectText(queue("dept"), "=10;8;5;[$-team] []")
	r.ExpectText(func() string {
		s := r.group("train").Status
		return fmt.Sprint("=", gpus(s.ResourcesStatus.Requested, s.ResourcesStatus.Allocated, s.ResourcesStatus.AllocatedNonPreemptible), s.SchedulingState.CorePods)
	}, "=6;4;1;[train-0]")

	r.Queue("team", 2, 2, "parentQueue: $-dept")
	r.Queue("other", 10, -1, "parentQueue: $-dept")
	r.ExpectText(queue("team"), "OverQuota True OverLimit It holds 6 GPUs over its limit of 2")
	r.ExpectText(queue("dept"), "[$-other $-team]", "ChildrenOverQuota Its children's quotas add up to 12 GPUs, and its own is 8")
	r.expect("serve-0@a train-0@a train-1@a train-2@a train-3@a train-4 train-5")

	r.Must(r.Client.CoreV1().Pods(r.ID).DeleteCollection(r.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	r.ExpectText(queue("team"), "=0;0;0;[] []")
}

// nothingIsWrittenAtRest takes a further job's event as the sign that a restarted Allot has been through everything.
func nothingIsWrittenAtRest(r *rig) {
	r.node("a")
	r.Queue("q", -1, -1, "")
	r.submit(job{name: "old-running", queue: "q", gpus: 8})
	r.submit(job{name: "old-waiting", queue: "q", pods: 2, gpus: 8})
	r.start()
	r.expectEvent("old-waiting-1", "[Unschedulable]")
	r.expectEvent("old-waiting-0", "[Unschedulable]")
	r.ExpectText(func() string {
		running := r.group("old-running")
		return gpus(running.Status.ResourcesStatus.Allocated, r.group("old-waiting").Status.ResourcesStatus.Requested) + running.Annotations[api.LastStartAnnotation]
	}, "8;16;", "Z")
	r.stop()

	var mu sync.Mutex
	var writes []string
	r.intercept.Store(new(func(request *http.Request) *http.Response {
		if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/old-") {
			mu.Lock()
			defer mu.Unlock()
			writes = append(writes, request.URL.Path)
		}
		return nil
	}))
	r.start()
	r.submit(job{name: "new", queue: "q", gpus: 9})
	r.expectEvent("new-0", "[Unschedulable]")
	r.ExpectText(func() string { return gpus(r.group("new").Status.ResourcesStatus.Requested) }, "9;")
	if r.stop(); len(writes) > 0 {
		r.Errorf("a restart rewrote %v", writes)
	}
}
