package grouper_test

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/scheduler/podgroup"
)

var behaviours = map[string]func(*rig){
	"settings come from the nearest valid source":   settingsPrecedence,
	"others' groups are left alone":                 othersGroups,
	"groups follow the workload":                    followsTheWorkload,
	"a restart writes nothing":                      restartWritesNothing,
	"the submitter reaches the group":               submitters,
	"a bound pod stays in its group":                boundPodsStay,
	"a bad workload harms only itself":              badWorkloads,
	"a Karta takes effect at once":                  kartaLifecycle,
	"an unreadable owner ends the chain":            unreadableOwner,
	"a switch stops one group and no other":         switches,
	"a pod and those that it owns are one workload": podsThatOwnPods,
	"a Deployment keeps the groups that it has":     deploymentsKeepTheirGroups,
	"a minimum that is not honoured is told":        unmetMinimums,
	"native gangs are honoured":                     nativeGangsAreHonoured,
}

func settingsPrecedence(r *rig) {
	r.define("example.com", "Pipeline", "v1")
	r.addYAML(`
- apiVersion: example.com/v1
  kind: Pipeline
  name: top
  labels: {project: vision, priorityClassName: build, kai.scheduler/preemptibility: preemptible, team: a}
  annotations: {kai.scheduler/preemption-delay: 1m, kai.scheduler/last-start-timestamp: "2020-01-01T00:00:00Z"}
- apiVersion: batch/v1
  kind: Job
  name: middle
  owner: Pipeline/top
  labels: {priorityClassName: misspelt, kai.scheduler/preemptibility: non-preemptible, kai.scheduler/queue: unread}
  annotations: {kai.scheduler/preemption-delay: -5s, kai.scheduler/staleness-grace-period: -1s}
- name: step
  owner: Job/middle
  labels: {kai.scheduler/node-pool: h100, user: ada, kai.scheduler/preemptibility: preemptible}
  annotations: {kai.scheduler/safe-to-disrupt: "false", pod-group-name: stale}`)
	r.start()
	r.expect("pg-top-<Pipeline> vision-h100 build min=1: step")
	g := r.groups()[0]
	got := fmt.Sprintln(g.Spec.Preemptibility, g.Spec.PreemptionDelay, g.Spec.StalenessGracePeriod, *g.Spec.SafeToDisrupt,
		g.Labels["team"], g.Labels[api.UserLabel], g.Labels[api.NodePoolLabel], g.OwnerReferences[0].Kind, g.Annotations[api.LastStartAnnotation] == "")
	if want := "non-preemptible 1m -1s false a ada h100 Pipeline true\n"; got != want {
		r.Errorf("got %q, want %q", got, want)
	}
	r.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: misspelt}, value: 7}")
	r.expect("pg-top-<Pipeline> vision-h100 misspelt min=1: step")
}

func othersGroups(r *rig) {
	r.addYAML(`
- {apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, name: own, spec: {queue: q, priorityClassName: build, minMember: 5}}
- {apiVersion: batch/v1, kind: Job, name: skipped, annotations: {kai.scheduler/skip-podgrouper: "true"}}
- {apiVersion: batch/v1, kind: Job, name: job}
- {name: a, owner: Job/skipped}
- {name: b, owner: Job/job, annotations: {kai.scheduler/skip-podgrouper: "true"}}
- {name: c, owner: Job/job, annotations: {pod-group-name: own}}
- {name: d, annotations: {pod-group-name: own}}
- {name: e, owner: Job/job}`)
	legacy := fmt.Sprint("pg-f-", r.made["Job/job"].GetUID())
	r.addYAML(fmt.Sprintf(`
- {apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, name: %s, annotations: {kai.scheduler/top-owner-metadata: x}, spec: {queue: q, priorityClassName: train}}
- {name: f, owner: Job/job, annotations: {pod-group-name: %[1]s}}`, legacy))
	r.start()
	r.expect(`
		own q build min=5: c d
		pg-f-<Job> q train: f
		pg-job-<Job> default-queue train min=1: e
		ungrouped: a b`)
}

func followsTheWorkload(r *rig) {
	job := func(queue, least string) {
		r.add(child{
			APIVersion: "batch/v1", Kind: "Job", Name: "job",
			Labels: map[string]string{api.QueueLabel: queue}, Annotations: map[string]string{api.BatchMinMemberAnnotation: least},
		})
	}
	r.start()
	job("first", "2")
	r.add(child{Name: "a", Owner: "Job/job"})
	r.expect("pg-job-<Job> first train min=2: a")
	job("second", "3")
	r.expect("pg-job-<Job> first train min=3: a")
	r.Must(r.Dynamic.Resource(v2alpha2.Resource).Namespace(r.ID).Delete(r.Context(), r.groups()[0].Name, metav1.DeleteOptions{}))
	r.expect("pg-job-<Job> second train min=3: a")
}

func restartWritesNothing(r *rig) {
	const running = `
		pg-llm-<LeaderWorkerSet>-group-0 default-queue train min=2
		  leader min=1: leader
		  workers min=1: worker
		  followers in ["workers"] ownLeader=false atLeast=0 near= need 0 GPUs, 0m, 0Mi
		pg-lone-<Pod> default-queue train min=1: lone`
	r.define("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "v1")
	r.addYAML(`
- {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, name: llm, spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2}}}
- {name: leader, owner: LeaderWorkerSet/llm, labels: {leaderworkerset.sigs.k8s.io/worker-index: "0"}}
- {name: worker, owner: Pod/leader, labels: {leaderworkerset.sigs.k8s.io/worker-index: "1"}}
- {name: lone}`)
	r.start()
	r.expect(running)
	r.stop()
	r.start()
	r.add(child{Name: "more"})
	r.expect(running + "\npg-more-<Pod> default-queue train min=1: more")
	if got := r.writes.Load(); got != 3+4 {
		r.Errorf("%d writes for 3 groups and 4 pods", got)
	}

	pod, err := r.Client.CoreV1().Pods(r.ID).Get(r.Context(), "lone", metav1.GetOptions{})
	r.Must(err)
	formed, stored := podgroup.Lone(pod, func(string) bool { return true }), r.groups()[1]
	if formed.Name != stored.Name || !reflect.DeepEqual(formed.Spec, stored.Spec) {
		r.Errorf("the scheduler forms %+v, and the grouper writes %+v", formed, stored)
	}
}

func badWorkloads(r *rig) {
	r.define("kubeflow.org", "PyTorchJob", "v1")
	r.define("jobset.x-k8s.io", "JobSet", "v1alpha2")
	r.start()
	r.addYAML(`
- {apiVersion: batch/v1, kind: Job, name: wordy, annotations: {kai.scheduler/batch-min-member: three}}
- {name: wordy, owner: Job/wordy}
- {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: vast, spec: {replicatedJobs: [{name: a, replicas: 2000000000}]}}
- {name: vast, owner: JobSet/vast}
- {apiVersion: batch/v1, kind: Job, name: ring}
- {apiVersion: batch/v1, kind: Job, name: round, owner: Job/ring}
- {apiVersion: batch/v1, kind: Job, name: ring, owner: Job/round}
- {name: ring, owner: Job/ring}
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  name: bert
  spec: {pytorchReplicaSpecs: {Worker: {replicas: 2, template: {metadata: {annotations: {kai.scheduler/segment-size: "2"}}}}}}
- {name: wild, owner: PyTorchJob/bert, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "1e99"}}
- {name: nameless, owner: PyTorchJob/bert}
- {name: sound, owner: PyTorchJob/bert, labels: {training.kubeflow.org/replica-type: worker, training.kubeflow.org/replica-index: "1"}}`)
	r.apply(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: none}]},
		metadata: {name: stray, ownerReferences: [{apiVersion: example.com/v9, kind: Ghost, name: gone, uid: "1"}]}}`)
	r.expect(`
		pg-bert-<PyTorchJob> default-queue train min=2
		  worker
		  worker/worker-0 min=2: sound
		ungrouped: nameless ring stray vast wild wordy`)
	r.expectWarning("wordy", `Job wordy: kai.scheduler/batch-min-member is "three", not a whole number`)
	r.expectWarning("vast", "would need 2000000000 subgroups")
	r.expectWarning("ring", "owners form a cycle")
	r.expectWarning("wild", `replica-index is "1e99", not a whole number`)
	r.expectWarning("nameless", "gives the pod no subgroup")
	r.expectWarning("stray", "example.com/v9 Ghost: the cluster does not serve this kind")
}

func (r *rig) karta(name, kind, replicasPath string) {
	r.Helper()
	r.apply(`{apiVersion: run.ai/v1alpha1, kind: Karta, metadata: {name: %s}, spec: {
		structureDefinition: {rootComponent: {
			name: root, kind: {group: example.com, version: v1, kind: %s}, statusDefinition: {statusMappings: {}},
			scaleDefinition: {replicasPath: %q, fromTheFuture: true}}},
		optimizationInstructions: {gangScheduling: {podGroup: {name: all}}}}}`, name, kind, replicasPath)
}

func (r *rig) expectConditions(karta, want string) {
	r.Helper()
	r.ExpectText(func() (text string) {
		stored, err := r.Dynamic.Resource(v1alpha1.Resource).Get(r.Context(), karta, metav1.GetOptions{})
		r.Must(err)
		var k v1alpha1.Karta
		r.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &k))
		for _, c := range k.Status.Conditions {
			text += fmt.Sprintf("%s=%s %s; ", c.Type, c.Status, c.Message)
		}
		return text
	}, want)
}

func kartaLifecycle(r *rig) {
	r.start()
	r.karta("sweep", "Sweep", ".spec.trials")
	r.expectConditions("sweep", "Ready=False example.com/v1 Sweep: the cluster does not serve this kind")
	r.define("example.com", "Sweep", "v1")
	r.expectConditions("sweep", `fromTheFuture" is ignored; CRDExists=True ; Readable=True ; Ready=True`)
	r.addYAML("[{apiVersion: example.com/v1, kind: Sweep, name: lr, spec: {trials: 4}}, {name: a, owner: Sweep/lr}]")
	r.expect("pg-<Sweep>-all default-queue train min=4: a")

	r.karta("sweep-again", "Sweep", "9")
	r.expectConditions("sweep-again", "Ready=False the older Karta sweep maps the same kind")
	r.Must(r.Dynamic.Resource(v1alpha1.Resource).Delete(r.Context(), "sweep", metav1.DeleteOptions{}))
	r.expect("pg-<Sweep>-all default-queue train min=9: a")

	r.karta("sweep-again", "Sweep", "env.HOME")
	r.expectConditions("sweep-again", "Validated=False spec.structureDefinition.rootComponent.scaleDefinition.replicasPath: `env.HOME`: env is not allowed")
	r.expect("pg-lr-<Sweep> default-queue train min=1: a")
	r.expectWarning("a", "the Karta sweep-again is invalid")
}

func unreadableOwner(r *rig) {
	grantAllBut := func(withheld string) {
		served, err := r.Client.Discovery().ServerGroups()
		r.Must(err)
		var groups []string
		for _, group := range served.Groups {
			if group.Name != withheld {
				groups = append(groups, strconv.Quote(group.Name))
			}
		}
		r.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: narrow},
			rules: [{apiGroups: [%s], resources: ["*"], verbs: ["*"]}]}`, strings.Join(groups, ", "))
	}
	grantAllBut("example.com")
	r.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: narrow},
		subjects: [{kind: User, name: narrow}], roleRef: {kind: ClusterRole, name: narrow, apiGroup: rbac.authorization.k8s.io}}`)
	r.define("example.com", "Vault", "v1")
	r.addYAML("[{apiVersion: example.com/v1, kind: Vault, name: top, spec: {size: 2}}, {apiVersion: batch/v1, kind: Job, name: job, owner: Vault/top}, {name: a, owner: Job/job}]")
	r.karta("vault", "Vault", ".spec.size")
	r.startAs("narrow", func(pod *corev1.Pod) bool { return pod.Namespace == r.ID })
	r.expect("pg-job-<Job> default-queue train min=1: a")
	r.expectWarning("a", "may not list the kind of the owner Vault top")
	r.expectConditions("vault", "Readable=False Allot needs get, list and watch on vaults.example.com")
	grantAllBut("none")
	r.expect("pg-<Vault>-all default-queue train min=2: a")
	r.expectConditions("vault", "Ready=True")
}

func switches(r *rig) {
	r.define("argoproj.io", "Workflow", "v1alpha1")
	r.define("trainer.kubeflow.org", "TrainJob", "v1alpha1")
	r.define("jobset.x-k8s.io", "JobSet", "v1alpha2")
	r.addYAML(`
- {apiVersion: argoproj.io/v1alpha1, kind: Workflow, name: flow, spec: {}}
- {name: a, owner: Workflow/flow}
- {apiVersion: batch/v1, kind: Job, name: step, owner: Workflow/flow}
- {name: b, owner: Job/step}
- {apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, name: tune, spec: {}}
- {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: tune, owner: TrainJob/tune, spec: {}}
- {name: c, owner: JobSet/tune}
- {apiVersion: batch/v1, kind: Job, name: split}
- {name: d, owner: Job/split}
- {name: e, owner: Job/split, annotations: {pod-group-name: own}}
- {apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, name: own, spec: {queue: q}}`)
	r.start()
	r.ExpectText(func() (text string) {
		pods, err := r.Client.CoreV1().Pods(r.ID).List(r.Context(), metav1.ListOptions{})
		r.Must(err)
		for _, pod := range pods.Items {
			if s, ok := r.grouper.SwitchOf(&pod); ok {
				text += fmt.Sprintf(" %s:%s/%s", pod.Name, s.Kind.Kind, s.Name)
			} else if pod.Annotations[api.PodGroupAnnotation] != "" {
				text += " " + pod.Name
			}
		}
		return text + "."
	}, " a b:Job/step c:TrainJob/tune d e.")
}

func TestGroupOf(t *testing.T) {
	type texts = map[string]string
	owned := []metav1.OwnerReference{{Name: "job"}}
	for _, c := range []struct {
		pod  metav1.ObjectMeta
		name string
		lone bool
	}{
		{metav1.ObjectMeta{}, "pg-p-1", true},
		{metav1.ObjectMeta{Annotations: texts{api.PodGroupAnnotation: "pg-p-1"}}, "pg-p-1", true},
		{metav1.ObjectMeta{Annotations: texts{api.PodGroupAnnotation: "mine"}}, "mine", false},
		{metav1.ObjectMeta{Annotations: texts{api.SkipGrouperAnnotation: "true"}}, "", false},
		{metav1.ObjectMeta{Labels: texts{"spark-app-name": "a", "spark-app-selector": "b"}}, "", false},
		{metav1.ObjectMeta{OwnerReferences: owned}, "", false},
		{metav1.ObjectMeta{OwnerReferences: owned, Annotations: texts{api.PodGroupAnnotation: "pg-job"}}, "pg-job", false},
	} {
		c.pod.Name, c.pod.UID = "p", "1"
		if name, lone := podgroup.Of(&corev1.Pod{ObjectMeta: c.pod}); name != c.name || lone != c.lone {
			t.Errorf("%+v: got %q, %t; want %q, %t", c.pod, name, lone, c.name, c.lone)
		}
	}
	name, _ := podgroup.Of(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strings.Repeat("a.", 126) + "a", UID: "1"}})
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		t.Errorf("a long pod name gives %s: %v", name, faults)
	}
}
