package server_test

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/api"
	allot "allot.sh/allot/api/allot/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/cli"
	"allot.sh/allot/internal/scheduler/translate"
)

// budget adds or changes the budget of the queue $-name.
func (r *rig) budget(name, spec string) {
	r.Helper()
	r.Apply("{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: $-%s}, spec: {%s}}", name, spec)
}

func (r *rig) expectBudget(name string, parts ...string) {
	r.Helper()
	r.ExpectText(func() (text string) {
		for _, c := range get[allot.Budget](r, allot.Resource, "", r.ID+"-"+name).Status.Conditions {
			text += fmt.Sprintf("%s=%s [%s] %s", c.Type, c.Status, c.Reason, c.Message)
		}
		return text
	}, parts...)
}

// lonePod adds a pod that nothing owns, and returns the name of the group that it will get.
func (r *rig) lonePod(name, queue string, gpus int, annotations map[string]string) string {
	r.Helper()
	pod := r.podOf(job{gpus: gpus}, 0)
	pod.Name, pod.Annotations = name, annotations
	pod.Labels = map[string]string{api.QueueLabel: r.ID + "-" + queue, api.NodePoolLabel: r.ID}
	r.createPod(pod)
	return v2alpha2.NameFor(r.Pod(name))
}

func contract(length string) map[string]string {
	return map[string]string{api.MinRuntimeAnnotation: length}
}

func (r *rig) annotate(pod, key, value string) {
	r.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
	_, err := r.Client.CoreV1().Pods(r.ID).Patch(r.Context(), pod, types.MergePatchType, patch, metav1.PatchOptions{})
	r.Must(err)
}

func (r *rig) timeIn(group, annotation string) (at time.Time) {
	r.Helper()
	r.Eventually(func() (err error) {
		at, err = time.Parse(time.RFC3339, r.group(group).Annotations[annotation])
		return err
	})
	return at
}

// allot runs a command, and returns its status and all that it printed.
func (r *rig) allot(args string) string {
	var out strings.Builder
	args = strings.ReplaceAll(args+" --allot-namespace $", "$", r.ID)
	status := cli.Main(append(strings.Fields(args), "--kubeconfig", r.Kubeconfig), nil, &out, &out)
	return fmt.Sprintf("%sstatus %d", out.String(), status)
}

func (r *rig) expectOutput(args string, parts ...string) {
	r.Helper()
	r.ExpectText(func() string { return r.allot(args) }, parts...)
}

func aContractHoldsAcrossARestartAndThenRotates(r *rig) {
	r.options.Namespace = r.ID
	r.node("a")
	for _, name := range []string{"a", "b"} {
		r.Queue(name, 0, -1, "")
		r.budget(name, "percent: 50")
	}
	r.start()
	first := r.lonePod("first", "a", 8, contract("1h"))
	started := r.timeIn(first, api.LastStartAnnotation)
	second := r.lonePod("second", "b", 8, contract("1h"))
	promised := r.timeIn(second, api.LatestStartAnnotation)
	if late := promised.Sub(started.Add(time.Hour + 600*time.Second)); late.Abs() > time.Second {
		r.Errorf("the promise is %v off the end of the contract and the grace period", late)
	}

	r.restart()
	r.submit(job{name: "probe", queue: "b"}) // shows that the new scheduler has made a pass
	r.expect("first@a probe-0@a second")
	r.expectVerdict(second, "under contract until "+started.Add(time.Hour).Format(time.RFC3339))
	r.ExpectText(func() string { return r.group(second).Annotations[api.HistoryAnnotation] }, `"plan":{"nodes":["$-a"]`)
	r.expectOutput("get budgets -q $-a", "$-a", "status 0")

	r.annotate("first", api.MinRuntimeAnnotation, "1s")
	r.expect("first! probe-0@a second>a")
	r.expectEvent(first, "has a contract under the budget of queue $-b", "evictor-action-type:budget")
	r.RemovePods("first")
	r.expect("probe-0@a second@a")
	r.ExpectText(func() string { return "<" + r.group(second).Annotations[api.LatestStartAnnotation] + ">" }, "<>")
}

func badBudgetsAndContractsSaySo(r *rig) {
	r.options.Namespace = r.ID
	r.node("a")
	for _, name := range []string{"a", "b", "c"} {
		r.Queue(name, 0, -1, "")
	}
	r.budget("a", "percent: 90, maxMinRuntime: 2h")
	r.budget("b", "percent: 60")
	r.budget("c", "percent: 10, window: 10m")
	r.budget("none", "percent: 10")
	r.start()
	r.expectBudget("a", "Valid=False [Over100Percent] It and its siblings add up to 150%, so its 90% counts as 60%")
	r.expectBudget("c", "Valid=False [InvalidSpec]", "spec.window is 10m")
	r.expectBudget("none", "Valid=False [QueueDoesNotExist]")
	r.budget("b", "percent: 10")
	r.expectBudget("a", "Valid=True [Applied]")

	r.expectVerdict(r.lonePod("long", "a", 1, contract("3h")), "allot.sh/min-runtime is 3h, and the budget of queue '$-a' allows at most 2h")
	r.expectVerdict(r.lonePod("typo", "a", 1, contract("2 days")), `allot.sh/min-runtime is "2 days"`)
	r.lonePod("unfunded", "c", 1, contract("1h"))
	r.expectEvent("unfunded", "Warning [NoBudget] allot.sh/min-runtime gives no protection")
	r.expect("long typo unfunded@a")
	r.annotate("typo", api.MinRuntimeAnnotation, "")
	r.expect("long typo@a unfunded@a")
}

// expectDrain looks in the condition of the node a.
func (r *rig) expectDrain(parts ...string) {
	r.Helper()
	r.ExpectText(func() string {
		stored, err := r.Client.CoreV1().Nodes().Get(r.Context(), r.ID+"-a", metav1.GetOptions{})
		r.Must(err)
		if c := translate.DrainedCondition(stored); c != nil {
			return fmt.Sprintf("%s [%s] %s", c.Status, c.Reason, c.Message)
		}
		return "none"
	}, parts...)
}

func aDrainWaitsForContractsAndSaysHowFarItIs(r *rig) {
	r.options.Namespace = r.ID
	r.node("a")
	r.Queue("q", 4, -1, "")
	r.budget("q", "percent: 100")
	r.submit(job{name: "fixed", queue: "q", gpus: 1, on: "a", spec: "preemptibility: non-preemptible"})
	r.submit(job{name: "loose", queue: "q", gpus: 1, on: "a"})
	r.start()
	safe := r.lonePod("safe", "q", 1, contract("1h"))
	r.timeIn(safe, api.LastStartAnnotation)

	r.expectOutput("drain $-a $-typo --reason Xid", `there is no node "$-typo"`, "status 1")
	r.expectOutput("drain node/$-a --reason Xid", "node/$-a draining\nstatus 0")
	r.expect("fixed-0@a loose-0! safe@a")
	r.expectEvent("loose", "evicted to drain node $-a: Xid", "evictor-action-type:drain")
	r.expectDrain("False [DrainBlocked]", ": $/fixed-0. Cause: Xid")
	r.submit(job{name: "new", queue: "q", gpus: 1})
	r.expectVerdict("new", "draining")

	r.expectOutput("drain $-a --reason Xid --force --wait --timeout 2s", "The node will be empty by", "is not empty yet", "status 1")
	r.expect("fixed-0! loose-0! new-0 safe@a")
	r.annotate("safe", api.MinRuntimeAnnotation, "1s")
	r.expect("fixed-0! loose-0! new-0 safe!")
	r.RemovePods("fixed-0", "loose-0", "safe")
	r.expectOutput("drain $-a --reason Xid --wait --timeout 1m", "node/$-a drained\nstatus 0")
	r.expectDrain("True [Drained]")
	r.ExpectText(func() string {
		events, err := r.Client.CoreV1().Events(corev1.NamespaceDefault).List(r.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + r.ID + "-a"})
		r.Must(err)
		return fmt.Sprint(events.Items)
	}, "The drain waits for", "The node will be empty by", "The node is empty")

	r.stop()
	r.expectOutput("drain $-a --undo", "no longer draining")
	r.options.DrainOn.Conditions = []string{"GPUProblem"}
	r.start()
	r.expectDrain("none")
	r.expect("new-0@a")

	sick := `{"status": {"conditions": [{"type": "GPUProblem", "status": "True", "reason": "Xid79"}]}}`
	_, err := r.Client.CoreV1().Nodes().PatchStatus(r.Context(), r.ID+"-a", []byte(sick))
	r.Must(err)
	r.expect("new-0!")
	r.expectDrain("Cause: condition GPUProblem is True: Xid79")
	r.expectOutput("drain $-a --undo", "still draining, for its condition GPUProblem")
}

func aRunLimitOutlastsSuspensionAndEndsTheJob(r *rig) {
	r.options.Namespace = r.ID
	r.node("a")
	r.Queue("team", -1, -1, "")
	r.start()
	set := func(suspend bool, limit string) {
		r.Helper()
		r.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {%s, annotations: {allot.sh/max-runtime: %s}},
			spec: {backoffLimit: 0, suspend: %t, template: {spec: {schedulerName: %s, restartPolicy: Never,
				containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`,
			workloadMetadata, limit, suspend, r.ID)
	}
	set(false, "1h")
	group := r.expectBound("w", 1)[0].Annotations[api.PodGroupAnnotation]
	ran := func() time.Duration { return translate.Group(new(r.group(group)), nil).History.Ran }
	started := r.timeIn(group, api.LastStartAnnotation)
	r.ExpectText(func() string { return fmt.Sprint(r.group(group).Status.ResourcesStatus.Allocated) }, "nvidia.com/gpu")
	time.Sleep(time.Until(started.Add(3 * time.Second)))

	// The first run ends while Allot is down, and still counts.
	r.stop()
	set(true, "1h")
	r.expectBound("w", 0)
	r.start()
	r.ExpectText(func() string { return fmt.Sprint(ran() >= time.Second) }, "true")
	first := ran()

	limit := first + 3*time.Second
	set(false, limit.String())
	r.expectEvent(group, "has run for its allot.sh/max-runtime. The workload is suspended", "evictor-action-type:maxruntime")
	r.expectJob("w", "suspend=true marked=false active=0 failed=0.")
	r.ExpectText(func() string { return fmt.Sprint(ran() >= limit) }, "true")
	h := translate.Group(new(r.group(group)), nil).History
	if second := h.Counted.Sub(h.Started); (h.Ran - first - second).Abs() > 1100*time.Millisecond {
		r.Errorf("runs of %v and %v add up to %v", first, second, h.Ran)
	}

	r.restart()
	set(false, limit.String())
	r.expectVerdict(group, "is not started again")
	r.expectBound("w", 0)
	set(false, "1h")
	r.expectBound("w", 1)

	r.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {%s, annotations: {allot.sh/max-runtime: 1h, allot.sh/group-per-pod: "true"}}, spec: {selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {schedulerName: $, containers: [{name: main, image: none}]}}}}`, workloadMetadata)
	r.ExpectText(func() string {
		pods, err := r.Client.CoreV1().Pods(r.ID).List(r.Context(), metav1.ListOptions{LabelSelector: "app=web"})
		r.Must(err)
		return fmt.Sprint(pods.Items)
	}, "allot.sh/max-runtime cannot be kept")
}
