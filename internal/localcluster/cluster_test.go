package localcluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

const simulatedNode = "simulated-rack1-node1"

func TestWholeCluster(t *testing.T) {
	unattended := localcluster.Node("unattended", 0)
	delete(unattended.Labels, localcluster.SimulatedLabel)
	cluster := clustertest.Start(t, localcluster.Options{
		Controllers: true, Kubelet: true, Nodes: append(localcluster.Racks(5), unattended),
	})
	for name, test := range map[string]func(*testing.T, kubernetes.Interface, string){
		"nodes":       nodesAreReadyInRacks,
		"job":         jobCompletesAndTakesItsPodAway,
		"deployment":  deploymentKeepsToItsDisruptionBudget,
		"statefulset": statefulSetStartsInOrder,
		"unattended":  kubeletLeavesUnlabelledNodeAlone,
		"volume":      volumeIsBound,
		"claim":       claimIsMadeFromTemplate,
		"namespace":   namespaceIsDeleted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			create(t, cluster.Client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: named(name)})
			await(t, cluster.Client.CoreV1().ServiceAccounts(name), "default", func(*corev1.ServiceAccount) bool { return true })
			test(t, cluster.Client, name)
		})
	}
}

func nodesAreReadyInRacks(t *testing.T, client kubernetes.Interface, _ string) {
	await(t, client.CoreV1().Nodes(), "simulated-rack2-node1", func(node *corev1.Node) bool {
		gpus := node.Status.Allocatable["nvidia.com/gpu"]
		return node.Labels[localcluster.RackLabel] == "rack2" && gpus.Value() == 8 &&
			len(node.Spec.Taints) == 0 && node.Status.Conditions[0].Status == corev1.ConditionTrue
	})
}

func jobCompletesAndTakesItsPodAway(t *testing.T, client kubernetes.Interface, namespace string) {
	template := podTemplate(simulatedNode)
	template.Annotations = map[string]string{localcluster.RunTimeAnnotation: "2s"}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	jobs := client.BatchV1().Jobs(namespace)
	create(t, jobs, &batchv1.Job{ObjectMeta: named("a"), Spec: batchv1.JobSpec{Template: template}})
	await(t, jobs, "a", func(job *batchv1.Job) bool { return job.Status.CompletionTime != nil })

	pod := firstPod(t, client, namespace)
	must(t, jobs.Delete(t.Context(), "a", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	awaitGone(t, client.CoreV1().Pods(namespace), pod)
}

func deploymentKeepsToItsDisruptionBudget(t *testing.T, client kubernetes.Interface, namespace string) {
	template := podTemplate(simulatedNode)
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	create(t, client.AppsV1().Deployments(namespace), &appsv1.Deployment{
		ObjectMeta: named("a"),
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector, Template: template},
	})
	budgets := client.PolicyV1().PodDisruptionBudgets(namespace)
	create(t, budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: named("a"),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(1))},
	})
	allowsOne := func(b *policyv1.PodDisruptionBudget) bool { return b.Status.DisruptionsAllowed == 1 }
	await(t, budgets, "a", allowsOne)

	pod := firstPod(t, client, namespace)
	must(t, client.CoreV1().Pods(namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: named(pod)}))
	awaitGone(t, client.CoreV1().Pods(namespace), pod)
	await(t, budgets, "a", allowsOne)
}

func statefulSetStartsInOrder(t *testing.T, client kubernetes.Interface, namespace string) {
	template := podTemplate(simulatedNode)
	sets := client.AppsV1().StatefulSets(namespace)
	create(t, sets, &appsv1.StatefulSet{ObjectMeta: named("a"), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
	}})
	await(t, sets, "a", func(set *appsv1.StatefulSet) bool { return set.Status.ReadyReplicas == 2 })
}

func kubeletLeavesUnlabelledNodeAlone(t *testing.T, client kubernetes.Interface, namespace string) {
	pods := client.CoreV1().Pods(namespace)
	isRunning := func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
	create(t, pods, &corev1.Pod{ObjectMeta: named("first"), Spec: podTemplate("unattended").Spec})
	create(t, pods, &corev1.Pod{ObjectMeta: named("second"), Spec: podTemplate(simulatedNode).Spec})
	await(t, pods, "second", isRunning)
	first, err := pods.Get(t.Context(), "first", metav1.GetOptions{})
	must(t, err)
	if first.Status.Phase != corev1.PodPending {
		t.Fatalf("a pod on a node without the label is %s", first.Status.Phase)
	}

	node, err := client.CoreV1().Nodes().Get(t.Context(), "unattended", metav1.GetOptions{})
	must(t, err)
	node.Labels[localcluster.SimulatedLabel] = "true"
	_, err = client.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
	must(t, err)
	await(t, pods, "first", isRunning)
}

func volumeIsBound(t *testing.T, client kubernetes.Interface, namespace string) {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	create(t, client.CoreV1().PersistentVolumes(), &corev1.PersistentVolume{ObjectMeta: named("a"), Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/unused"}},
	}})
	claims := client.CoreV1().PersistentVolumeClaims(namespace)
	create(t, claims, &corev1.PersistentVolumeClaim{ObjectMeta: named("a"), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}})
	await(t, claims, "a", func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimBound })
}

func claimIsMadeFromTemplate(t *testing.T, client kubernetes.Interface, namespace string) {
	create(t, client.ResourceV1().ResourceClaimTemplates(namespace), &resourcev1.ResourceClaimTemplate{ObjectMeta: named("a")})
	spec := podTemplate("").Spec
	spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("a")}}
	pods := client.CoreV1().Pods(namespace)
	create(t, pods, &corev1.Pod{ObjectMeta: named("a"), Spec: spec})
	await(t, pods, "a", func(pod *corev1.Pod) bool { return len(pod.Status.ResourceClaimStatuses) == 1 })
}

func namespaceIsDeleted(t *testing.T, client kubernetes.Interface, namespace string) {
	must(t, client.CoreV1().Namespaces().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
	awaitGone(t, client.CoreV1().Namespaces(), namespace)
}

func TestAPIServerAlone(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{})

	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig)
	must(t, err)
	pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(metav1.NamespaceDefault)
	create(t, pods, &corev1.Pod{ObjectMeta: named("a"), Spec: podTemplate("").Spec})

	stranger := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(config))
	if _, err := stranger.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a client without credentials got %v, want Forbidden", err)
	}

	cluster.Stop()
	if err := cluster.Wait(t.Context()); err == nil {
		t.Error("Wait gave no cause for a stopped cluster")
	}
	if _, err := os.Stat(filepath.Dir(cluster.Kubeconfig)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the cluster's folder outlived it: %v", err)
	}
}

func TestStartNamesTheProgramThatFailed(t *testing.T) {
	assets := t.TempDir()
	for _, name := range []string{"etcd", "kube-apiserver"} {
		must(t, os.WriteFile(filepath.Join(assets, name), []byte("#!/bin/sh\necho starting; echo disk full; exit 3\n"), 0o700))
	}
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	_, err := localcluster.Start(t.Context(), localcluster.Options{})
	if err == nil || !strings.HasSuffix(err.Error(), "/etcd: exit status 3: disk full") {
		t.Errorf("got error %v", err)
	}
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name}
}

func podTemplate(node string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "a"}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
}

func firstPod(t *testing.T, client kubernetes.Interface, namespace string) string {
	t.Helper()
	pods, err := client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	return pods.Items[0].Name
}

type objects[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

func create[T any](t *testing.T, client objects[T], object T) {
	t.Helper()
	_, err := client.Create(t.Context(), object, metav1.CreateOptions{})
	must(t, err)
}

func await[T any](t *testing.T, client objects[T], name string, holds func(T) bool) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		object, err := client.Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && !holds(object) {
			return fmt.Errorf("%s is %+v", name, object)
		}
		return err
	})
}

func awaitGone[T any](t *testing.T, client objects[T], name string) {
	t.Helper()
	clustertest.Eventually(t, func() error {
		if _, err := client.Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("%s exists", name), err)
		}
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
