package pool_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api/sandbox/v1alpha1"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/pool"
	"allot.sh/allot/internal/sandbox/sandboxtest"
	"allot.sh/allot/internal/server"
)

const namespace = install.DefaultNamespace

type rig struct {
	*sandboxtest.Rig
	cluster     *localcluster.Cluster
	kubectlPath string
}

func (r rig) output(input, program string, args ...string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), r.Output()
	output, err := cmd.Output()
	r.Must(err)
	return string(output)
}

func (r rig) kubectl(input string, args ...string) string {
	r.Helper()
	return r.output(input, r.kubectlPath, append(args, "--kubeconfig", r.cluster.Kubeconfig, "--namespace", namespace)...)
}

// workers returns a pool's pods that have a node and stay, those that are going, and those that wait.
func (r rig) workers(name string) (bound, going, waiting []corev1.Pod) {
	pods, err := r.cluster.Client.CoreV1().Pods(namespace).List(r.Context(), metav1.ListOptions{LabelSelector: v1alpha1.PoolLabel + "=" + name})
	r.Must(err)
	for _, pod := range pods.Items {
		switch {
		case pod.DeletionTimestamp != nil:
			going = append(going, pod)
		case pod.Spec.NodeName != "":
			bound = append(bound, pod)
		case len(pod.Status.Conditions) > 0: // the scheduler has judged it
			waiting = append(waiting, pod)
		}
	}
	return bound, going, waiting
}

// The API server, the controllers, the scheduler, the chart, the gateway and the workers are real.
// The test plays the kubelet, and the workers' runtime is the stand-in.
func TestPoolIsScheduledAndReclaimed(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{Controllers: true, Nodes: []*corev1.Node{localcluster.Node("node", 3)}})
	r, log := rig{sandboxtest.Start(t, sandboxtest.Options{}), cluster, ""}, slog.New(slog.NewTextHandler(t.Output(), nil))
	r.Must(install.Install(t.Context(), cluster.Config, namespace))
	helm, err := localcluster.Helm(t.Context(), log)
	r.Must(err)
	r.kubectlPath, err = localcluster.Kubectl(t.Context(), log)
	r.Must(err)
	args := []string{
		"template", "allot", "../../../deploy/helm/allot", "--namespace", namespace, "--kube-version=1.34.0", "--set", "global.image.repository=allot,global.image.tag=v1",
		"--set", "sandbox.enabled=true,sandbox.workerImage=worker,sandbox.store=s3://bucket", "--show-only", "charts/sandbox/templates/*.yaml",
	}
	r.kubectl(r.output("", helm, args...), "apply", "-f", "-")
	shared := "sandbox.recordsSecret=a,sandbox.replicas=2,sandbox.storeSecret=b,sandbox.tlsSecret=c,sandbox.tenantsSecret=d,sandbox.settings.maxParked=5"
	r.kubectl(r.output("", helm, append(args, "--set", shared)...), "apply", "--dry-run=server", "-f", "-")

	var base corev1.PodTemplate
	r.Must(yaml.UnmarshalStrict([]byte(r.kubectl("", "get", "configmap/allot-sandbox", "-o", `jsonpath={.data.worker\.yaml}`)), &base))
	asGateway := rest.CopyConfig(cluster.Config)
	asGateway.Impersonate.UserName = "system:serviceaccount:" + namespace + ":allot-sandbox"
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, run := range []func(context.Context) error{
		func(ctx context.Context) error { return pool.Run(ctx, asGateway, base, log) },
		func(ctx context.Context) error {
			return server.Run(ctx, server.Options{Config: cluster.Config, Log: log})
		},
	} {
		running.Go(func() {
			if err := run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}

	// The manual's pool wants 4 workers, in a queue with a quota of 1 GPU and a limit of 2.
	page, err := os.ReadFile("../../../docs/sandboxes-kubernetes.md")
	r.Must(err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		r.kubectl(block[1], "apply", "-f", "-")
	}
	var bound, going, waiting []corev1.Pod
	expect := func(want string) {
		t.Helper()
		r.Until("the workers that stay, go and wait are "+want, func() bool {
			bound, going, waiting = r.workers("agents")
			return fmt.Sprint(len(bound), len(going), len(waiting)) == want
		})
	}
	expect("2 0 2")
	if worker := bound[0].Spec; !slices.Contains(worker.Containers[0].Args, "--pool=agents") || len(worker.InitContainers) != 1 {
		t.Fatalf("a worker is %+v", worker)
	}
	workers := map[string]*sandboxtest.StandIn{}
	for _, pod := range bound {
		workers[pod.Name] = r.Worker(pod.Name, "agents", 1)
	}
	template := sandboxtest.Template("counter")
	template.Pool = "agents"
	r.Define(template)
	r.Create("counter", "a", "b")
	r.Expect("a", "/count", "1")
	r.Expect("b", "/count", "1")

	r.kubectl(training, "apply", "-f", "-")
	expect("1 1 3")
	reclaimed, stays := "a", "b"
	if r.Get("b").Worker == going[0].Name {
		reclaimed, stays = stays, reclaimed
	}
	workers[going[0].Name].Stop()
	if s := r.Get(reclaimed); s.State != sandbox.Stored || s.Losses > 0 {
		t.Fatalf("when its worker has ended, the sandbox is %+v", s)
	}
	r.Must(cluster.Client.CoreV1().Pods(namespace).Delete(t.Context(), going[0].Name, *metav1.NewDeleteOptions(0)))
	r.Until("training has the GPU", func() bool {
		pod, err := cluster.Client.CoreV1().Pods(namespace).Get(t.Context(), "train", metav1.GetOptions{})
		return err == nil && pod.Spec.NodeName != ""
	})
	r.Suspend(stays, sandbox.Paused)
	r.Expect(reclaimed, "/count", "2")

	r.kubectl("", "wait", "sandboxpool/agents", "--for=jsonpath={.status.workers}=4", "--timeout=2m")
	r.kubectl("", "delete", "sandboxpool/agents")
	r.kubectl("", "wait", "deployment/allot-sandbox-pool-agents", "--for=delete", "--timeout=2m")
}

const training = `---
{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: training},
 spec: {resources: {gpu: {quota: 2, limit: -1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: train, labels: {kai.scheduler/queue: training}},
 spec: {schedulerName: allot, containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 2}}}]}}
`
