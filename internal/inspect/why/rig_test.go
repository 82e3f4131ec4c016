package why_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/cli"
	"allot.sh/allot/internal/inspect/why"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/server"
)

// rig is one test's corner of a shared cluster: a namespace and a node pool of
// the same name, for which $ stands in manifests, arguments and expected text.
type rig struct {
	*testing.T
	*localcluster.Cluster
	name, kubeconfig string
}

func newRig(t *testing.T, cluster *localcluster.Cluster, name string) *rig {
	r := &rig{T: t, Cluster: cluster, name: name, kubeconfig: cluster.Kubeconfig}
	r.namespace("$")
	return r
}

func serve(t *testing.T, cluster *localcluster.Cluster) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := server.Run(ctx, server.Options{Config: cluster.Config, Log: slog.New(slog.DiscardHandler)}); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { stop(); running.Wait() })
}

func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "$", r.name) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) namespace(name string) {
	r.apply("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
	r.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %s}}", name)
}

func (r *rig) apply(manifest string, args ...any) {
	r.Helper()
	object := &unstructured.Unstructured{}
	r.must(yaml.Unmarshal([]byte(r.expand(fmt.Sprintf(manifest, args...))), object))
	kind, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	_, err := dynamic.NewForConfigOrDie(r.Config).Resource(kind).Namespace(object.GetNamespace()).
		Apply(r.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
	r.must(err)
}

// node adds a node of 8 GPUs called $-name.
func (r *rig) node(name string, edits ...func(*corev1.Node)) {
	r.Helper()
	node := localcluster.Node(r.name+"-"+name, 8)
	node.Labels[api.NodePoolLabel] = r.name
	for _, edit := range edits {
		edit(node)
	}
	r.must(r.AddNodes(r.Context(), node))
}

// queue adds a queue called $-name.
func (r *rig) queue(name string, quota, limit int, more string) {
	r.Helper()
	r.apply(`{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: $-%s, labels: {kai.scheduler/node-pool: $}}, spec: {
		resources: {gpu: {quota: %d, limit: %d, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}, %s}}`, name, quota, limit, more)
}

// job is a Job whose pods form a gang. Its texts are further fields, in YAML.
type job struct {
	name, namespace, queue                   string
	pods, gpus                               int
	labels, annotations, spec, pod, podNotes string
}

func (j job) manifest() string {
	or := func(text, otherwise string) string { return map[bool]string{true: otherwise, false: text}[text == ""] }
	if !strings.Contains(j.annotations, api.BatchMinMemberAnnotation) {
		j.annotations = fmt.Sprintf(`%s: "%d", %s`, api.BatchMinMemberAnnotation, max(j.pods, 1), j.annotations)
	}
	if !strings.Contains(j.pod, "schedulerName") {
		j.pod = "schedulerName: allot, " + j.pod
	}
	limits := map[bool]string{true: fmt.Sprint("nvidia.com/gpu: ", j.gpus)}[j.gpus > 0]
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job,
		metadata: {name: %s, namespace: %s, labels: {kai.scheduler/queue: $-%s, kai.scheduler/node-pool: $, %s}, annotations: {%s}},
		spec: {parallelism: %d, template: {metadata: {annotations: {%s}},
			spec: {restartPolicy: Never, containers: [{name: main, image: none, resources: {limits: {%s}}}], %s}}, %s}}`,
		or(j.name, "it"), or(j.namespace, "$"), or(j.queue, "a"), j.labels, j.annotations, max(j.pods, 1), j.podNotes, limits, j.pod, j.spec)
}

func (r *rig) submit(j job) { r.Helper(); r.apply("%s", j.manifest()) }

// run submits a job and waits until it runs.
func (r *rig) run(j job) {
	r.Helper()
	r.submit(j)
	r.expect(strings.TrimSpace("job/"+j.name+" "+map[bool]string{true: "-n " + j.namespace}[j.namespace != ""]), "state=Running")
}

// allot runs a command in the rig's namespace, and returns all that it wrote.
func (r *rig) allot(stdin, line string) (stdout, stderr string, status int) {
	args := strings.Fields(r.expand(line))
	args = append([]string{args[0], "--kubeconfig", r.kubeconfig, "-n", r.name}, args[1:]...)
	var out, errs bytes.Buffer
	status = cli.Main(args, strings.NewReader(r.expand(stdin)), &out, &errs)
	return out.String(), errs.String(), status
}

// digest spells out an explanation's fields for tests to look through.
func digest(e *why.Explanation) string {
	var text strings.Builder
	fmt.Fprintf(&text, "state=%s outlook=%s place=%d/%d expected=%t latest=%t notes=%v unread=%v\n",
		e.State, e.Outlook, e.Place, e.InLine, !e.ExpectedStart.IsZero(), !e.LatestStart.IsZero(), e.Notes, e.Unread)
	for _, b := range e.Blockers {
		fmt.Fprintf(&text, "%s %v %v %s\n", b.Reason, b.Figures, b.Nodes, b.Message)
	}
	for _, h := range e.Holders {
		fmt.Fprintf(&text, "holder %q %v %s\n", h.Name, h.GPUs, h.Reason)
	}
	for _, remedy := range e.Remedies {
		for _, c := range remedy.Changes {
			fmt.Fprintf(&text, "%s=%s ", c.Action, c.Value)
		}
		fmt.Fprintf(&text, "evictions=%d\n", remedy.Evictions)
	}
	for _, eviction := range e.Evictions {
		fmt.Fprintf(&text, "evicted %s %d %q\n", eviction.Rule, eviction.Pods, eviction.By)
	}
	return strings.ReplaceAll(text.String(), "map[", "[")
}

// has checks that a text has all the parts, and none of those that start with "!".
func (r *rig) has(text string, parts ...string) error {
	for _, part := range parts {
		if unwanted, negated := strings.CutPrefix(r.expand(part), "!"); strings.Contains(text, unwanted) == negated {
			return fmt.Errorf("want %q in:\n%s", r.expand(part), text)
		}
	}
	return nil
}

// expect waits until the digest of `allot why` has all the parts.
func (r *rig) expect(args string, parts ...string) *why.Explanation {
	r.Helper()
	return r.expectOf("", args, parts...)
}

func (r *rig) expectOf(stdin, args string, parts ...string) (e *why.Explanation) {
	r.Helper()
	clustertest.Eventually(r, func() error {
		out, errs, _ := r.allot(stdin, "why -o json "+args)
		if e = new(why.Explanation); json.Unmarshal([]byte(out), e) != nil {
			return fmt.Errorf("allot why %s: %s%s", args, out, errs)
		}
		return r.has(digest(e), parts...)
	})
	return e
}

// expectOutput waits until what a command writes, with each run of spaces made one, has all the parts.
func (r *rig) expectOutput(line string, parts ...string) {
	r.Helper()
	clustertest.Eventually(r, func() error {
		out, errs, status := r.allot("", line)
		return r.has(fmt.Sprint(strings.Join(strings.Fields(out+errs), " "), " exit=", status), parts...)
	})
}

// shell runs a line with kubectl on its path.
func (r *rig) shell(line string) string {
	r.Helper()
	kubectl, err := localcluster.Kubectl(r.Context(), slog.New(slog.DiscardHandler))
	r.must(err)
	cmd := exec.CommandContext(r.Context(), "sh", "-c", line)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+r.Kubeconfig, "HOME="+r.TempDir(), "PATH="+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v: %s", line, err, out)
	}
	return string(out)
}

// follow runs the command of the remedy that is just this action, and sees the job start.
func (r *rig) follow(e *why.Explanation, action why.Action) {
	r.Helper()
	for _, remedy := range e.Remedies {
		if c := remedy.Changes[0]; len(remedy.Changes) == 1 && c.Action == action && c.Command != "" {
			r.shell(c.Command)
			r.expect(e.Name, "state=Running")
			return
		}
	}
	r.Fatalf("no command for %s in:\n%s", action, digest(e))
}

// asTenant returns the rig as a user who may read only its namespace.
func (r *rig) asTenant() *rig {
	r.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: read, namespace: $}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}]}`)
	r.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: read, namespace: $},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read}, subjects: [{kind: User, name: $}]}`)
	config, err := clientcmd.LoadFromFile(r.Kubeconfig)
	r.must(err)
	for _, user := range config.AuthInfos {
		user.Impersonate = r.name
	}
	tenant := *r
	tenant.kubeconfig = filepath.Join(r.TempDir(), "kubeconfig")
	r.must(clientcmd.WriteToFile(*config, tenant.kubeconfig))
	return &tenant
}
