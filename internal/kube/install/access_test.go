package install

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/localcluster/clustertest"
)

const devicesKey = "nvidia.com/container.main.gpus.devices"

func (f fixture) as(user rest.ImpersonationConfig) kubernetes.Interface {
	config := rest.CopyConfig(f.config)
	config.Impersonate = user
	return kubernetes.NewForConfigOrDie(config)
}

func newPod(meta metav1.ObjectMeta) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}}}
}

// guardsSharedGPUs has a user who may do anything in one namespace, and a scheduler that is no administrator.
func (f fixture) guardsSharedGPUs(t *testing.T) {
	ctx, admin := t.Context(), kubernetes.NewForConfigOrDie(f.config)
	binding := func(role, user string) (metav1.ObjectMeta, rbacv1.RoleRef, []rbacv1.Subject) {
		return metav1.ObjectMeta{Name: user}, rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, []rbacv1.Subject{{Kind: "User", Name: user}}
	}
	var local rbacv1.RoleBinding
	local.ObjectMeta, local.RoleRef, local.Subjects = binding("cluster-admin", "user")
	_, err := admin.RbacV1().RoleBindings("default").Create(ctx, &local, metav1.CreateOptions{})
	must(t, err)
	var global rbacv1.ClusterRoleBinding
	global.ObjectMeta, global.RoleRef, global.Subjects = binding("system:kube-scheduler", "scheduler")
	_, err = admin.RbacV1().ClusterRoleBindings().Create(ctx, &global, metav1.CreateOptions{})
	must(t, err)

	user := f.as(rest.ImpersonationConfig{UserName: "user"}).CoreV1()
	pods := user.Pods("default")
	forgeries := []metav1.ObjectMeta{
		{Name: "p", Annotations: map[string]string{devicesKey: "GPU-1"}},
		{Name: "p", Labels: map[string]string{"runai-gpu-group": "a"}},
		{Name: "p", Labels: map[string]string{"runai-gpu-group/a": "a"}},
	}
	eventuallyRefused(t, "only the scheduler", func() error {
		_, err := pods.Create(ctx, newPod(forgeries[0]), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	for _, forged := range forgeries {
		_, err := pods.Create(ctx, newPod(forged), metav1.CreateOptions{})
		wantError(t, err, "only the scheduler")
	}
	pod, err := pods.Create(ctx, newPod(metav1.ObjectMeta{Name: "p"}), metav1.CreateOptions{})
	must(t, err)
	node := corev1.ObjectReference{Kind: "Node", Name: "n"}
	for _, forged := range forgeries {
		changed := pod.DeepCopy()
		changed.Labels, changed.Annotations = forged.Labels, forged.Annotations
		_, err = pods.Update(ctx, changed, metav1.UpdateOptions{})
		wantError(t, err, "only the scheduler")
		_, err = pods.UpdateStatus(ctx, changed, metav1.UpdateOptions{})
		wantError(t, err, "only the scheduler")
		bind := &corev1.Binding{ObjectMeta: forged, Target: node}
		wantError(t, pods.Bind(ctx, bind, metav1.CreateOptions{}), "only the scheduler")
		wantError(t, user.RESTClient().Post().Namespace("default").Resource("bindings").Body(bind).Do(ctx).Error(), "only the scheduler")
	}

	patch := func(metadata string) error {
		_, err := pods.Patch(ctx, "p", types.MergePatchType, []byte(`{"metadata": `+metadata+`}`), metav1.PatchOptions{})
		return err
	}
	must(t, patch(`{"annotations": {"gpu-fraction": "0.5"}}`))
	_, err = admin.CoreV1().Pods("default").Patch(ctx, "p", types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"runai-gpu-group": "a"}}}`), metav1.PatchOptions{})
	must(t, err)
	scheduler := f.as(rest.ImpersonationConfig{UserName: "scheduler"}).CoreV1().Pods("default")
	must(t, scheduler.Bind(ctx, &corev1.Binding{ObjectMeta: forgeries[0], Target: node}, metav1.CreateOptions{}))

	wantError(t, patch(`{"labels": {"runai-gpu-group": null}}`), "only the scheduler")
	wantError(t, patch(`{"annotations": {"`+devicesKey+`": "GPU-2"}}`), "only the scheduler")
	wantError(t, patch(`{"annotations": {"gpu-fraction": "0.1"}}`), "cannot change")
	wantError(t, patch(`{"annotations": {"nvidia.com/container.main.gpu-memory.limit": "80Gi"}}`), "cannot change")
	wantError(t, patch(`{"annotations": {"required-plugins.noderesource.dev/container.main": "[]"}}`), "cannot change")
	must(t, patch(`{"labels": {"team": "a"}, "annotations": {"note": "b"}}`))
	must(t, pods.Delete(ctx, "p", metav1.DeleteOptions{}))
}

func (f fixture) confinesReservationPods(t *testing.T) {
	admin := kubernetes.NewForConfigOrDie(f.config).CoreV1().Pods(DefaultNamespace)
	own, err := admin.Create(t.Context(), newPod(metav1.ObjectMeta{Name: "own"}), metav1.CreateOptions{})
	must(t, err)
	_, err = admin.Create(t.Context(), newPod(metav1.ObjectMeta{Name: "other"}), metav1.CreateOptions{})
	must(t, err)
	pods := f.as(rest.ImpersonationConfig{
		UserName: "system:serviceaccount:" + DefaultNamespace + ":" + Reservation,
		Extra:    map[string][]string{"authentication.kubernetes.io/pod-uid": {string(own.UID)}},
	}).CoreV1().Pods(DefaultNamespace)
	patch := func(name, text string) error {
		_, err := pods.Patch(t.Context(), name, types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{})
		return err
	}
	const publish = `{"metadata": {"annotations": {"run.ai/reserve_for_gpu_index": "GPU-1"}}}`
	must(t, patch("own", publish))
	wantError(t, patch("other", publish), "its own GPU")
	wantError(t, patch("own", `{"spec": {"containers": [{"name": "main", "image": "another"}]}}`), "its own GPU")
}

// heard is the warnings that a client has been given.
type heard []string

func (h *heard) HandleWarningHeader(_ int, _, text string) { *h = append(*h, text) }

// outcomeOf returns the error or the warnings that a request draws, as text.
func (f fixture) outcomeOf(request func(dynamic.Interface) error) string {
	config, warnings := rest.CopyConfig(f.config), heard{}
	config.WarningHandler, config.WarningHandlerWithContext = &warnings, nil
	if err := request(dynamic.NewForConfigOrDie(config)); err != nil {
		return "refused: " + err.Error()
	}
	if len(warnings) > 0 {
		return "warned: " + strings.Join(warnings, "; ")
	}
	return "admitted"
}

func (f fixture) wantOutcome(t *testing.T, outcome, part string, request func(dynamic.Interface) error) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		if got := f.outcomeOf(request); !strings.HasPrefix(got, outcome) || !strings.Contains(got, part) {
			return fmt.Errorf("want it %s with %q, got it %s", outcome, part, got)
		}
		return nil
	})
}

func (f fixture) warnsOfChildQueues(t *testing.T) {
	remove := func(name string) func(dynamic.Interface) error {
		return func(client dynamic.Interface) error {
			return client.Resource(v2.Resource).Delete(t.Context(), name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
		}
	}
	_, err := f.client.Resource(v2.Resource).Patch(t.Context(), defaultParentQueue, types.MergePatchType,
		[]byte(`{"status": {"childQueues": ["default-queue"]}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	f.wantOutcome(t, "warned", "a parent again: default-queue", remove(defaultParentQueue))
	f.wantOutcome(t, "admitted", "", remove("default-queue"))
}

func (f fixture) checksSubgroups(t *testing.T) {
	var wide strings.Builder
	for i := range 128 {
		fmt.Fprintf(&wide, "{name: replica-%d, minSubGroup: 1}, {name: workers-%[1]d, parent: replica-%[1]d, minMember: 1}, ", i)
	}
	for _, c := range []struct{ spec, outcome, part string }{
		{"subGroups: [{name: a, minSubGroup: 1}]", "refused", "subgroup a has no children"},
		{"subGroups: [{name: a, minMember: 1}, {name: b}]", "refused", "subgroup b has no children"},
		{"subGroups: [{name: a, minMember: 1}, {name: b, parent: a, minMember: 1}]", "refused", "subgroup a has children"},
		{"subGroups: [{name: a, parent: z, minMember: 1}]", "refused", "the parent z, which does not exist"},
		{"minSubGroup: 2, subGroups: [{name: a, minMember: 1}]", "warned", "spec.minSubGroup is more"},
		{"subGroups: [{name: a, minSubGroup: 2}, {name: b, parent: a, minMember: 1}]", "warned", "minSubGroup of subgroup a"},
		{"minSubGroup: 128, subGroups: [" + wide.String() + "]", "admitted", ""},
	} {
		group := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte("{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: tree}, spec: {"+c.spec+"}}"), group))
		f.wantOutcome(t, c.outcome, c.part, func(client dynamic.Interface) error {
			_, err := client.Resource(v2alpha2.Resource).Namespace("default").Create(t.Context(), group, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		})
	}
}

func (f fixture) updatesOwnRule(t *testing.T) {
	policies := schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingadmissionpolicies"}
	current := f.get(t, policies, "allot-parent-queues")
	f.patch(t, policies, current.GetName(), `[{"op": "remove", "path": "/metadata/annotations"},
		{"op": "replace", "path": "/spec/validations/0/expression", "value": "true"}]`)
	must(t, Install(t.Context(), f.config, DefaultNamespace))
	f.wantSame(t, policies, current, "spec")
}

// eventuallyRefused allows for the moment that the API server takes to load a new role binding or policy.
func eventuallyRefused(t *testing.T, part string, try func() error) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		if err := try(); err == nil || !strings.Contains(err.Error(), part) {
			return fmt.Errorf("want a refusal with %q, got: %w", part, err)
		}
		return nil
	})
}
