package pool

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"allot.sh/allot/api"
	"allot.sh/allot/api/sandbox/v1alpha1"
)

const (
	deploymentPrefix = "allot-sandbox-pool-"
	gpuResource      = "nvidia.com/gpu"
	gpusFile         = "/run/allot-gpus/list"
)

// deploymentFor fills in a pod whose first container runs `allot sandbox worker`.
func deploymentFor(pool *v1alpha1.SandboxPool, base corev1.PodTemplateSpec) (*appsv1.Deployment, error) {
	spec, pod := pool.Spec, base.DeepCopy()
	memory := spec.Resources.Limits.Memory().Value()
	if memory <= 0 {
		return nil, errors.New("spec.resources.limits.memory must be set")
	}
	selector := map[string]string{v1alpha1.PoolLabel: pool.Name}
	pod.Labels = labels.Merge(pod.Labels, selector)
	pod.Labels[api.QueueLabel] = cmp.Or(spec.Queue, api.DefaultQueue)
	pod.Spec.PriorityClassName, pod.Spec.RuntimeClassName = spec.PriorityClassName, spec.RuntimeClassName
	pod.Spec.NodeSelector, pod.Spec.Tolerations, pod.Spec.ResourceClaims = spec.NodeSelector, spec.Tolerations, spec.ResourceClaims

	worker := &pod.Spec.Containers[0]
	worker.Resources = spec.Resources
	worker.Resources.Claims = nil
	for _, claim := range spec.ResourceClaims {
		worker.Resources.Claims = append(worker.Resources.Claims, corev1.ResourceClaim{Name: claim.Name})
	}
	// The rest is for the worker itself, and for snapshots on their way in and out.
	worker.Args = append(worker.Args, "--pool="+pool.Name, fmt.Sprint("--memory=", memory/4*3))
	if _, extended := spec.Resources.Limits[gpuResource]; extended || len(spec.ResourceClaims) > 0 {
		findGPUs(&pod.Spec, worker)
	}
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: deploymentPrefix + pool.Name, Labels: selector},
		Spec:       appsv1.DeploymentSpec{Replicas: &spec.Workers, Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: *pod},
	}, nil
}

// findGPUs has an unprivileged container note the GPUs that the pod was given, since the worker, being privileged, sees all of the node's.
func findGPUs(pod *corev1.PodSpec, worker *corev1.Container) {
	mount := corev1.VolumeMount{Name: "gpus", MountPath: path.Dir(gpusFile)}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	pod.InitContainers = append(pod.InitContainers, corev1.Container{
		Name: "gpus", Image: worker.Image, ImagePullPolicy: worker.ImagePullPolicy, Args: []string{"sandbox", "list-gpus", gpusFile},
		Resources: worker.Resources, VolumeMounts: []corev1.VolumeMount{mount},
	})
	worker.Args, worker.VolumeMounts = append(worker.Args, "--gpus-file="+gpusFile), append(worker.VolumeMounts, mount)
}
