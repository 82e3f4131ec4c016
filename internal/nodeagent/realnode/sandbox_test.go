//go:build node && linux

package realnode_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/charttest"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/sandbox"
)

// recordsVolume belongs to root, so the gateway can write there only by its pod's fsGroup.
const recordsVolume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: records}
spec:
  storageClassName: records
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: %q}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
`

const sandboxPool = `apiVersion: sandbox.allot.sh/v1alpha1
kind: SandboxPool
metadata: {name: default, namespace: ` + namespace + `}
spec:
  resources: {limits: {memory: 1Gi, nvidia.com/gpu: 1}}
`

const counterTemplate = `{name: counter, root: %q, command: [/agent, serve, "8080"], port: 8080, limits: {memory: 128Mi}, idle: {pause: 1h}}`

// sandboxWorker follows docs/sandboxes-kubernetes.md, with gVisor in the worker's pod and snapshots in S3.
func (n *node) sandboxWorker(t *testing.T) {
	n.installSandboxes(t)
	n.kubectl.Apply(t, sandboxPool)
	first := n.readyPod(t, "sandbox-worker", "")
	ada := n.sandboxTenant(t)
	ada.run(t, fmt.Sprintf(counterTemplate, built("sandbox-root")), "template", "create", "-f", "-")
	ada.run(t, "", "create", "counter", "a")
	ada.count(t, "1 1")
	wantMachinesInside(t, first)
	if gpus := n.kubectl.Run(t, "exec", "--namespace", namespace, first.Name, "--", "cat", "/run/allot-gpus/list"); len(strings.Fields(gpus)) != 1 {
		t.Errorf("a worker with one GPU was told of %q", gpus)
	}

	// The worker's end suspends the sandbox, and the next worker wakes it.
	n.restart(t, "sandbox-worker")
	second := n.readyPod(t, "sandbox-worker", first.Name)
	ada.count(t, "2 2")
	if moved := ada.get(t); moved.Worker != second.Name || moved.Losses > 0 {
		t.Errorf("the sandbox is %+v, want it on %s with no loss", moved, second.Name)
	}

	_, err := ada.try(t, "", "request", "a", "/hog")
	must(t, expect(err != nil, "a sandbox has taken all the memory that it wanted"))
	clustertest.Eventually(t, func() error {
		got := ada.get(t)
		return expect(strings.HasPrefix(got.LastLoss, `it ran out of memory (limits.memory is 128 MiB), so the process "agent"`), "the sandbox is %+v", got)
	})
	// One call tells of the loss. The command then counts afresh, and its file is kept.
	var counts string
	clustertest.Eventually(t, func() (err error) {
		counts, err = ada.try(t, "", "request", "a", "/count")
		return err
	})
	must(t, expect(strings.TrimSpace(counts) == "1 3", "after the loss the sandbox counts %q, want 1 3", counts))
	if after := n.readyPod(t, "sandbox-worker", first.Name); after.Name != second.Name || after.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Errorf("a sandbox that ran out of memory has taken its worker with it: %v", after.Status.String())
	}

	n.kubectl.Run(t, "delete", "sandboxpool", "default", "--namespace", namespace)
	n.kubectl.Run(t, "wait", "pod/"+second.Name, "--namespace", namespace, "--for=delete", "--timeout=2m")
	n.upgrade(t, "sandbox.enabled=false")
	n.wantNoLeak(t)
}

func (n *node) upgrade(t *testing.T, values ...string) {
	t.Helper()
	charttest.Helm(t, n.Kubeconfig).Run(t, append(charttest.Release("upgrade", namespace, values...), "--reuse-values")...)
}

func (n *node) installSandboxes(t *testing.T) {
	const store = "http://" + nodeIP + ":8333"
	for _, folder := range []string{"/s3", "/records"} {
		must(t, os.Mkdir(dir+folder, 0o755))
	}
	// It makes a bucket when an administrator first writes to it.
	start(t, "env", "AWS_ACCESS_KEY_ID=allot", "AWS_SECRET_ACCESS_KEY=not-a-secret", "weed", "server", "-dir="+dir+"/s3", "-ip="+nodeIP, "-s3",
		"-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.minFreeSpace=0")
	n.kubectl.Run(t, "create", "secret", "generic", "s3", "--namespace", namespace,
		"--from-literal=AWS_ACCESS_KEY_ID=allot", "--from-literal=AWS_SECRET_ACCESS_KEY=not-a-secret")
	n.kubectl.Apply(t, fmt.Sprintf(recordsVolume, dir+"/records"))
	clustertest.Eventually(t, func() error {
		_, err := fetch(t.Context(), store)
		return err
	})
	n.upgrade(t, fmt.Sprintf(`sandbox={"enabled": true, "workerImage": %q, "store": "s3://snapshots/allot?endpoint=%s",
		"storeSecret": "s3", "storageClassName": "records"}`, workerImage, store))

	// No kube-proxy runs, so the node takes the Service's address itself.
	gateway := n.readyPod(t, "sandbox", "")
	service, err := n.Client.CoreV1().Services(namespace).Get(t.Context(), "allot-sandbox", metav1.GetOptions{})
	must(t, err)
	must(t, exec.CommandContext(t.Context(), "ip", "address", "add", service.Spec.ClusterIP+"/32", "dev", "lo").Run())
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", service.Spec.ClusterIP+":8471")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go relayAll(t, listener, gateway.Status.PodIP+":8471", func(net.Conn) {})
}

// readyPod waits for a ready pod of one of the chart's components, other than the one that it replaces.
func (n *node) readyPod(t *testing.T, component, replaced string) (ready corev1.Pod) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		pods, err := n.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
		if err != nil {
			return err
		}
		for _, ready = range pods.Items {
			if c := ready.Status.ContainerStatuses; ready.Name != replaced && len(c) > 0 && c[0].Ready {
				return nil
			}
		}
		return fmt.Errorf("no pod of the component %s is ready: %v", component, ready.Status.String())
	})
	return ready
}

// wantMachinesInside checks that gVisor's processes are in the worker's container, whose limits therefore cover them.
func wantMachinesInside(t *testing.T, worker corev1.Pod) {
	t.Helper()
	container, found := strings.TrimPrefix(worker.Status.ContainerStatuses[0].ContainerID, "containerd://"), false
	paths, _ := filepath.Glob("/proc/[0-9]*/cgroup")
	for _, path := range paths {
		groups, _ := os.ReadFile(path)
		for group := range strings.Lines(string(groups)) {
			if above, _, isMachine := strings.Cut(group, "/allot-sandbox-"); isMachine {
				found = true
				must(t, expect(strings.HasSuffix(above, container), "a sandbox is in the cgroup %s, outside the container %s", group, container))
			}
		}
	}
	must(t, expect(found, "no process is in a sandbox's cgroup"))
}

// tenant runs `allot sandbox` through `kubectl port-forward`, with the token and the authority that the chart has made.
type tenant struct{ env []string }

func (n *node) sandboxTenant(t *testing.T) tenant {
	secret := func(name, key string) string {
		secret, err := n.Client.CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		return string(secret.Data[key])
	}
	write(t, dir+"/sandbox-ca.crt", secret("allot-sandbox-api", "ca.crt"))
	u := tenant{[]string{"ALLOT_SANDBOX_TOKEN=" + secret("allot-sandbox-tenants", "default"), "ALLOT_SANDBOX_CA=" + dir + "/sandbox-ca.crt"}}
	kubectl, err := localcluster.Kubectl(t.Context(), slog.Default())
	must(t, err)
	start(t, kubectl, "port-forward", "service/allot-sandbox", "8470", "--namespace", namespace, "--kubeconfig", n.Kubeconfig)
	clustertest.Eventually(t, func() error {
		_, err := u.try(t, "", "get")
		return err
	})
	return u
}

func (u tenant) try(t *testing.T, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, built("allot"), append([]string{"sandbox"}, args...)...)
	cmd.Env, cmd.Stdin = u.env, strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), expect(err == nil, "allot sandbox %v: %v: %s", args, err, output)
}

func (u tenant) run(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	output, err := u.try(t, stdin, args...)
	must(t, err)
	return output
}

func (u tenant) get(t *testing.T) sandbox.Sandbox {
	t.Helper()
	var list sandbox.List[sandbox.Sandbox]
	must(t, json.Unmarshal([]byte(u.run(t, "", "get", "a", "-o", "json")), &list))
	return list.Items[0]
}

// count checks the numbers that the sandbox keeps in its memory and in a file.
func (u tenant) count(t *testing.T, want string) {
	t.Helper()
	got := strings.TrimSpace(u.run(t, "", "request", "a", "/count"))
	must(t, expect(got == want, "the sandbox counts %q, want %q", got, want))
}
