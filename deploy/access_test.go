package deploy_test

import (
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/charttest"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/nodeagent/nodestatus"
	"allot.sh/allot/internal/question"
	"allot.sh/allot/internal/question/ask"
	"allot.sh/allot/internal/question/present"
	"allot.sh/allot/workloadmap"
)

func TestAccess(t *testing.T) {
	t.Parallel()
	r := newRig(t, localcluster.Options{Nodes: []*corev1.Node{localcluster.Node("big", 4), localcluster.Node("small", 1)}})
	r.refuseAsOpenShift(t)
	r.helm.Run(t, charttest.Release("install", namespace, "replicas=1", `global.image.pullSecrets=["registry"]`,
		`history.storageClassName="disks"`, `topology={"enabled": true, "provider": "nvlink"}`,
		`sandbox={"enabled": true, "workerImage": "worker", "store": "s3://bucket"}`,
		`agent={"enabled": true, "runtimeClassName": "", "nodeSelector": {"kubernetes.io/hostname": "small"}}`)...)
	r.awaitRollout(t, 1)
	r.awaitOutput(t, "get queues", api.DefaultQueue)
	t.Run("a managed cluster admits every pod", r.everyPodAdmitted)
	t.Run("a managed cluster admits a workspace", r.workspaceAdmitted)
	t.Run("every feature works", r.everyFeature)
	t.Run("a tenant is kept to its queue", r.tenantKept)
	t.Run("every built-in map can be used", r.everyMap)
	t.Run("nothing more is allowed", r.nothingMore)
	t.Run("an agent is kept to its node", r.agentKept)
}

// everyFeature has Allot make each kind of write.
func (r *rig) everyFeature(t *testing.T) {
	r.kubectl.Apply(t, read(t, "testdata", "features.yaml"))
	r.awaitOutput(t, "get pods --field-selector=status.phase=Running --output=name", "pod/claims\npod/fraction\npod/low-")
	r.awaitOutput(t, "get pods --namespace="+namespace+" --selector="+api.GPUGroupLabel+" --output=jsonpath={..imagePullSecrets[*].name}", "registry")
	r.awaitOutput(t, "get project vision --output=jsonpath={.status.conditions[*].reason}", "PodsRefused")
	r.awaitOutput(t, "get kartas --output=jsonpath={..conditions[*].type}", "Ready")
	r.awaitOutput(t, "get budget research --output=jsonpath={.status}", "{")
	r.awaitOutput(t, "get queuepolicy vision --output=jsonpath={.status.conditions[*].reason}", "Applied")
	r.kubectl.Apply(t, `{apiVersion: allot.sh/v1alpha1, kind: Reservation, metadata: {name: fans},
  spec: {maintenance: fans, force: true, nodes: [big], start: "2090-03-01T09:00:00Z", end: "2090-03-01T10:00:00Z"}}`)
	r.awaitOutput(t, "get reservation fans --output=jsonpath={.status.conditions[*].type}", "Accepted")

	r.kubectl.Apply(t, read(t, "testdata", "urgent.yaml"))
	r.awaitOutput(t, "get pod urgent", "Running")
	r.awaitOutput(t, "get job low --output=jsonpath={.metadata.generation}", "3") // suspended and resumed
	r.kubectl.Run(t, "delete", "pod", "fraction", "claims")
	clustertest.Eventually(t, func() error {
		return expect(len(r.pods(t, namespace, api.GPUGroupLabel)) == 0, "the reservation pod is still there")
	})

	r.kubectl.Run(t, "run", "wide", "--image=none", "--annotations=gpu-fraction=0.5", "--annotations=gpu-fraction-num-devices=16",
		`--overrides={"spec": {"schedulerName": "allot"}}`)
	r.awaitOutput(t, "get pods --namespace="+namespace+" --selector=app=allot-placeholder --output=jsonpath={..conditions[*].reason}", "Unschedulable")
	r.kubectl.Run(t, "delete", "pod", "wide")

	r.kubectl.Run(t, "label", "node", "small", "kind=spare")
	r.awaitOutput(t, "get nodes --selector="+api.NodePoolLabel+"=spare", "small")
	r.kubectl.Run(t, "delete", "--timeout=2m", "project/vision", "department/research", "nodepool/spare")
	r.wantNoRefusal(t)
}

// tenantKept has a user with the role "edit", who may also resize pods, meet each policy that Allot has installed under its own account.
func (r *rig) tenantKept(t *testing.T) {
	r.kubectl.Apply(t, `{apiVersion: kai.resources/v1alpha1, kind: Project, metadata: {name: lab}, spec: {queues: [{nodepool: default,
  resources: {gpu: {deserved: 1, limit: 1}, cpu: {deserved: 1000, limit: 1000}, memory: {deserved: -1, limit: -1}}}]}}`)
	r.kubectl.Run(t, "delete", "job/low", "pod/urgent")
	r.awaitOutput(t, "get serviceaccounts --namespace=kai-lab", "default")
	r.kubectl.Run(t, "create", "rolebinding", "ada", "--namespace=kai-lab", "--clusterrole=edit", "--user=ada")
	r.kubectl.Run(t, "create", "role", "resize", "--namespace=kai-lab", "--verb=get,patch", "--resource=pods/resize")
	r.kubectl.Run(t, "create", "rolebinding", "resize", "--namespace=kai-lab", "--role=resize", "--user=ada")
	ada := func(stdin, command string) error {
		_, err := r.kubectl.Try(t.Context(), stdin, append(strings.Fields(command), "--as=ada", "--namespace=kai-lab")...)
		return err
	}
	job := func(submitter string) string {
		return `apiVersion: batch/v1
kind: Job
metadata: {name: train, annotations: {submitter.allot.sh/job: ` + submitter + `}}
spec: {template: {spec: {schedulerName: allot, restartPolicy: Never, terminationGracePeriodSeconds: 604800,
  containers: [{name: main, image: none, resources: {requests: {cpu: 1}, limits: {nvidia.com/gpu: 1}}}]}}}`
	}
	clustertest.Eventually(t, func() error { return ada(job("ada"), "create --filename=-") })
	r.awaitOutput(t, "get pods --namespace=kai-lab --output=jsonpath={..annotations}", `\"queue\":\"lab\",\"user\":\"ada\"`)

	clustertest.AwaitPolicies(t, r.Config)
	const create, head = "create --dry-run=server --filename=-", "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {schedulerName: allot, "
	pod := "pod/" + r.pods(t, "kai-lab", "")[0].Name
	for _, c := range []struct{ stdin, command, refusal string }{
		{job("bob"), create, "must be absent or name you, ada"},
		{"", "annotate " + pod + " allot.sh/run-", "only the scheduler"},
		{"", "annotate --overwrite " + pod + " pod-group-name=nothing", "cannot change its group"},
		{"", "patch " + pod + ` --subresource=resize --patch={"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"64"}}}]}}`, "may not grow"},
		{"", "delete --dry-run=server reservation/fans", "forbidden"},
		{"", "delete --force " + pod, "--grace-period=1"},
		{head + "nodeName: big, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}", create, "may not set spec.nodeName"},
		{head + "containers: [{name: c, image: i, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]}", create, "void or none"},
	} {
		clustertest.Eventually(t, func() error {
			err := ada(c.stdin, c.command)
			return expect(err != nil && strings.Contains(err.Error(), c.refusal), "%s gives %v, want %q", c.command, err, c.refusal)
		})
	}
	r.memberAsks(t, "ada", "kai-lab")
	r.kubectl.Run(t, "delete", "job/train", "--namespace=kai-lab")
	r.wantNoRefusal(t)
}

// memberAsks has a question go there and back, under the chart's roles at both ends.
func (r *rig) memberAsks(t *testing.T, user, namespace string) {
	config, _, err := r.AddUser(user, namespace)
	must(t, err)
	client, err := ask.New(config)
	must(t, err)
	clustertest.Eventually(t, func() error {
		_, err := ask.About(t.Context(), client, question.Topic[string, string]("weather"), namespace, "")
		return expect(question.ReasonOf(err) == question.Unknown, "a question on an unknown topic gives %v", err)
	})
	answer, err := ask.About(t.Context(), client, present.Why, namespace, present.WhyQuery{Name: "train"})
	must(t, err)
	must(t, expect(answer.Explanation.Queue == "lab" && len(answer.Explanation.Unread) == 0, "why gives %+v", answer.Explanation))
}

// may asks whether Allot may do something, written as "verb resource[/subresource] group namespace name" with "-" for none.
func (r *rig) may(t *testing.T, request string) bool {
	t.Helper()
	words := strings.Split(strings.ReplaceAll(request+" - - -", " -", " "), " ")
	resource, subresource, _ := strings.Cut(words[1], "/")
	review, err := r.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + namespace + ":allot", ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: words[0], Resource: resource, Subresource: subresource, Group: words[2], Namespace: words[3], Name: words[4],
		}},
	}, metav1.CreateOptions{})
	must(t, err)
	return review.Status.Allowed
}

func (r *rig) everyMap(t *testing.T) {
	for _, m := range workloadmap.Builtin().Maps() {
		resource, _ := meta.UnsafeGuessKindToResource(m.Kind())
		for _, verb := range []string{"get", "list", "watch", "patch"} {
			request := verb + " " + resource.Resource + " " + resource.Group
			if want := verb != "patch" || m.CanSuspend(); want && !r.may(t, request) {
				t.Errorf("Allot may not %s", request)
			}
		}
	}
}

func (r *rig) nothingMore(t *testing.T) {
	if !r.may(t, "get secrets - "+namespace+" allot-webhooks") {
		t.Error("Allot may not read the URLs of webhooks")
	}
	for _, request := range []string{
		"get secrets - " + namespace, "get secrets - default allot-webhooks", "update secrets - " + namespace + " allot-webhooks",
		"list secrets", "create pods - default", "create pods/exec - default",
		"update configmaps - kube-system", "create configmaps - default", "delete nodes", "delete namespaces", "patch deployments apps",
		"create clusterrolebindings rbac.authorization.k8s.io", "create rolebindings rbac.authorization.k8s.io default",
		"create serviceaccounts/token - " + namespace, "update leases coordination.k8s.io kube-system kube-scheduler",
		"delete customresourcedefinitions apiextensions.k8s.io - queues.scheduling.run.ai",
		"update customresourcedefinitions apiextensions.k8s.io - certificates.cert-manager.io",
		"patch validatingadmissionpolicies admissionregistration.k8s.io - another",
	} {
		if r.may(t, request) {
			t.Errorf("Allot may %s", request)
		}
	}
}

func (r *rig) agentKept(t *testing.T) {
	ctx, config := t.Context(), rest.AnonymousClientConfig(r.Config)
	clustertest.Eventually(t, func() error {
		return expect(len(r.pods(t, namespace, "app.kubernetes.io/component=agent")) == 1, "there is no agent pod")
	})
	name := r.pods(t, namespace, "app.kubernetes.io/component=agent")[0].Name
	must(t, r.Client.CoreV1().Pods(namespace).Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: "small"}}, metav1.CreateOptions{}))
	var err error
	config.BearerToken, err = r.tokenFor(ctx, &r.pods(t, namespace, "app.kubernetes.io/component=agent")[0])
	must(t, err)
	agent := kubernetes.NewForConfigOrDie(config)

	publish := func(name string) error {
		node, err := agent.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		must(t, err)
		status := nodestatus.Status{Reason: nodestatus.Ready, Message: "Tried", Enforcement: api.EnforcedByMPS}
		return write.NodeStatus(ctx, agent.CoreV1().Nodes(), node, status.Patch)
	}
	patch := func(body string) error {
		_, err := agent.CoreV1().Nodes().Patch(ctx, "small", types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{}, "status")
		return err
	}
	lease := func(name string) error {
		_, err := agent.CoordinationV1().Leases(namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return err
	}
	must(t, publish("small"))
	must(t, lease(nodestatus.LeaseName("small")))
	must(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := agent.CoreV1().Nodes().Get(ctx, "small", metav1.GetOptions{})
		must(t, err)
		return write.NodeStatus(ctx, agent.CoreV1().Nodes(), node, func(node *corev1.Node) ([]byte, error) {
			return nodestatus.XidsPatch(node, []nodestatus.Xid{{Code: 79}})
		})
	}))
	for what, err := range map[string]error{
		"another node":      publish("big"),
		"another lease":     lease(nodestatus.LeaseName("big")),
		"another label":     patch(`{"metadata": {"labels": {"kind": "fast"}}}`),
		"a removed label":   patch(`{"metadata": {"labels": {"nvidia.com/gpu.memory": null}}}`),
		"an annotation":     patch(`{"metadata": {"annotations": {"allot.sh/drain": "mistake"}}}`),
		"another condition": patch(`{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`),
		"its node's size":   patch(`{"status": {"allocatable": {"nvidia.com/gpu": "9"}}}`),
	} {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "an agent may only write") {
			t.Errorf("writing %s gives: %v", what, err)
		}
	}
}
