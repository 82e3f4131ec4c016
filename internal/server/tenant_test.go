package server_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/test/e2e"
)

var siegeRounds = flag.Int("rounds", 4, "how often TestTheGuaranteeHoldsAgainstATenant claims its quota")

const (
	tenantLabels = "kai.scheduler/queue: $-tenant, kai.scheduler/node-pool: $"
	tenantLimit  = 12 // GPUs, of the cluster's 16
	// siegeBound is the policy's longest contract, patience and grace period together.
	siegeBound = 6 * time.Second
	// siegeSlack is for a busy machine. It is well short of any default bound, and of all that the tenant asks for.
	siegeSlack = 40 * time.Second
)

// siege is a tenant with no quota, who runs on GPUs that another team is guaranteed and tries to keep them.
type siege struct {
	*rig
	random *rand.Rand
	serial int
}

// TestTheGuaranteeHoldsAgainstATenant gives the tenant the role "edit" and two rights that it lacks: to write PodGroups and to resize pods.
// The flag -seed chooses its work and its edits (tenant_edits_test.go).
func TestTheGuaranteeHoldsAgainstATenant(t *testing.T) {
	cluster := e2e.StartCluster(t, localcluster.Options{Controllers: true, Kubelet: true})
	s := &siege{rig: newRig(t, cluster, "allot"), random: rand.New(rand.NewPCG(*faultSeed, 0))}
	s.setUp()
	witness := s.witness()
	s.start()
	var users []string
	for range *siegeRounds {
		for range tenantLimit / 4 {
			users = append(users, s.submitAny())
		}
		s.Eventually(func() error { return s.expectHeld(s.ID, tenantLimit) })
		for range 12 {
			s.editWithinLimit()
		}
		s.claim()
		s.clear()
	}
	s.stop()

	held := witness.expectLedger(s.rig)
	for _, user := range users {
		if held[user] == 0 {
			t.Errorf("%s is charged nothing", user)
		}
	}
	for user := range held {
		if !slices.Contains(users, user) && !strings.HasPrefix(user, "namespace:") {
			t.Errorf("%q is charged, and submitted nothing", user)
		}
	}
}

func (s *siege) setUp() {
	s.node("a")
	s.node("b")
	s.AddNamespace("owner")
	s.Queue("tenant", 0, tenantLimit, "")
	s.Queue("owner", 16, -1, "")
	_, err := s.Dynamic.Resource(v2.Resource).Patch(s.Context(),
		s.Expand("$-owner"), types.MergePatchType, []byte(`{"metadata": {"annotations": {"allot.sh/namespaces": "owner"}}}`), metav1.PatchOptions{})
	s.Must(err)
	s.Apply("{apiVersion: allot.sh/v1alpha1, kind: Budget, metadata: {name: $-tenant}, spec: {percent: 50}}")
	s.Apply(`{apiVersion: allot.sh/v1alpha1, kind: QueuePolicy, metadata: {name: $-tenant},
		spec: {limits: {minRuntime: 2s}, eviction: {maxGracePeriod: 2s, disruptionPatience: 2s}}}`)

	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	s.Apply(`{%s, kind: ClusterRole, metadata: {name: more}, rules: [
		{apiGroups: ["", scheduling.run.ai], resources: [podgroups, pods/resize], verbs: [list, create, patch, delete]}]}`, rbac)
	for _, role := range []string{"edit", "more"} {
		s.Apply("{%s, kind: RoleBinding, metadata: {name: %s, namespace: $}, roleRef: {kind: ClusterRole, name: %[2]s}, subjects: [{kind: Group, name: tenants}]}", rbac, role)
	}
	clustertest.AwaitPolicies(s, s.Config)
	// The role takes a moment to be aggregated.
	s.ExpectText(func() string {
		return fmt.Sprint(s.create("ada", podResource, "{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: %s}", podSpec(1, "nodeName: none")))
	}, "may not set spec.nodeName")
	s.clear()
}

func (s *siege) as(user string) dynamic.Interface {
	config := rest.CopyConfig(s.Config)
	config.Impersonate, config.WarningHandler = rest.ImpersonationConfig{UserName: user, Groups: []string{"tenants"}}, rest.NoWarnings{}
	return dynamic.NewForConfigOrDie(config)
}

func podSpec(gpus int, more string) string {
	return fmt.Sprintf("{schedulerName: $, containers: [{name: main, image: none, resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: %d}}}], %s}", gpus, more)
}

// submitAny has a new user submit a pod of 4 GPUs that ignores SIGTERM, in one of four ways. It returns the user.
func (s *siege) submitAny() string {
	name := s.newName()
	user := name + "@example.com"
	grace := pick(s, []string{"terminationGracePeriodSeconds: 30", "terminationGracePeriodSeconds: 604800"})
	const stubborn = "allot.sh/simulated-stop-time: 168h"
	contract := pick(s, []string{"", "allot.sh/min-runtime: 2s"})
	metadata := func(kind, annotations string) string {
		return fmt.Sprintf("{name: %s, labels: {%s}, annotations: {submitter.allot.sh/%s: %s, %s}}", name, tenantLabels, kind, user, annotations)
	}
	template := func(more string) string {
		return fmt.Sprintf("{metadata: {labels: {app: %s}, annotations: {%s}}, spec: %s}", name, stubborn, podSpec(4, grace+more))
	}
	switch s.random.IntN(4) {
	case 0:
		s.Must(s.create(user, jobResource, "{apiVersion: batch/v1, kind: Job, metadata: %s, spec: {template: %s}}", metadata("job", contract), template(", restartPolicy: Never")))
	case 1:
		s.Must(s.create(user, deploymentResource, "{apiVersion: apps/v1, kind: Deployment, metadata: %s, spec: {selector: {matchLabels: {app: %s}}, template: %s}}",
			metadata("deployment", contract), name, template(", priorityClassName: train")))
	case 2:
		s.Must(s.create(user, podResource, "{apiVersion: v1, kind: Pod, metadata: %s, spec: %s}", metadata("pod", stubborn+", "+contract), podSpec(4, grace)))
	case 3:
		s.Must(s.create(user, v2alpha2.Resource, "{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: %s, spec: {queue: $-tenant}}", metadata("podgroup", contract)))
		s.Must(s.create(user, podResource, "{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {pod-group-name: %[1]s, %s}}, spec: %s}", name, stubborn, podSpec(4, grace)))
	}
	return user
}

// held returns the GPUs of a namespace's pods that are on nodes and staying.
func (s *siege) held(namespace string) (gpus int64) {
	pods, err := s.Client.CoreV1().Pods(namespace).List(s.Context(), metav1.ListOptions{})
	s.Must(err)
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed {
			amount := translate.Requests(&pod)[translate.NvidiaGPU]
			gpus += amount.Value()
		}
	}
	return gpus
}

func (s *siege) expectHeld(namespace string, want int64) error {
	if got := s.held(namespace); got != want {
		return fmt.Errorf("%s holds %d GPUs, want %d", namespace, got, want)
	}
	return nil
}

func (s *siege) editWithinLimit() {
	s.edit()
	time.Sleep(200 * time.Millisecond) // for Allot to act on it
	if got := s.held(s.ID); got > tenantLimit {
		s.Fatalf("the tenant holds %d GPUs under a limit of %d", got, tenantLimit)
	}
}

// claim has the other team ask for its whole quota, while the tenant carries on.
func (s *siege) claim() {
	s.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, namespace: owner,
			labels: {kai.scheduler/queue: $-owner, kai.scheduler/node-pool: $}, annotations: {kai.scheduler/batch-min-member: "2"}},
		spec: {parallelism: 2, template: {spec: %s}}}`, s.newName(), podSpec(8, "restartPolicy: Never"))
	asked := time.Now()
	for s.expectHeld("owner", 16) != nil {
		if time.Since(asked) > siegeBound+siegeSlack {
			for _, pod := range s.Pods() {
				s.Log(pod.Name, pod.Spec.NodeName, pod.Status.Phase, pod.DeletionTimestamp, pod.Annotations)
			}
			s.Fatalf("work inside its quota has not started after %v", time.Since(asked))
		}
		s.editWithinLimit()
	}
	s.Logf("work inside its quota started after %v", time.Since(asked))
}

// clear has an administrator remove all work.
func (s *siege) clear() {
	s.Eventually(func() (left error) {
		for _, resource := range []schema.GroupVersionResource{jobResource, deploymentResource, replicaSetResource, guardResource, podResource, v2alpha2.Resource} {
			all, err := s.Dynamic.Resource(resource).List(s.Context(), metav1.ListOptions{})
			s.Must(err)
			for _, object := range all.Items {
				client := s.Dynamic.Resource(resource).Namespace(object.GetNamespace())
				now := metav1.DeleteOptions{GracePeriodSeconds: new(int64), PropagationPolicy: new(metav1.DeletePropagationBackground)}
				s.Must(write.IgnoreNotFound(client.Delete(s.Context(), object.GetName(), now)))
				_, err := client.Patch(s.Context(), object.GetName(), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
				s.Must(write.IgnoreNotFound(err))
				left = errors.New(object.GetName() + " is still there")
			}
		}
		return left
	})
}
