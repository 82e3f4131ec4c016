package inventory

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

const (
	// rootCA is mounted by nearly every pod, and the cluster puts it in every namespace.
	rootCA = "kube-root-ca.crt"
	// sharedGPUPrefixAnnotation starts the names of the ConfigMaps that are filled as a fraction is bound.
	sharedGPUPrefixAnnotation = "runai/shared-gpu-configmap"
)

// configMaps keeps a pod from taking GPUs while it lacks a ConfigMap that it cannot start without.
type configMaps struct {
	tracker *stock.Tracker
	names   stock.Source[*metav1.PartialObjectMetadata]
}

// maxConfigMaps is how many a pod may need.
const maxConfigMaps = 1024

func configMapTopic(key string) stock.Topic { return stock.Topic{Kind: "ConfigMap", Name: key} }

func newConfigMaps(tracker *stock.Tracker, names stock.Source[*metav1.PartialObjectMetadata]) configMaps {
	names.OnChange(func(before, after *metav1.PartialObjectMetadata) {
		if either := cmp.Or(before, after); before == nil || after == nil {
			tracker.Do(func() { tracker.Changed(configMapTopic(stock.Key(either.Namespace, either.Name))) })
		}
	})
	return configMaps{tracker, names}
}

func (c configMaps) describePod(pod *corev1.Pod, fact *model.Pod) {
	if !stock.Waits(fact) {
		return
	}
	needed := map[string]bool{}
	filled := pod.Annotations[sharedGPUPrefixAnnotation]
	eachConfigMap(&pod.Spec, func(name string, optional *bool) {
		if !ptr.Deref(optional, false) && name != rootCA && (filled == "" || !strings.HasPrefix(name, filled)) {
			needed[name] = true
		}
	})
	if len(needed) > maxConfigMaps {
		stock.Refuse(fact, "ConfigMap", "it needs %d ConfigMaps; the limit is %d", len(needed), maxConfigMaps)
		return
	}
	var missing []string
	for name := range needed {
		key := stock.Key(pod.Namespace, name)
		if c.tracker.Depend(pod.UID, configMapTopic(key)); c.names.ByKey(key) == nil {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		slices.Sort(missing)
		stock.Refuse(fact, "ConfigMap", "Missing required configmaps: %v", missing)
	}
}

// eachConfigMap visits the ConfigMaps that the kubelet reads for a pod. It skips volumes that no container mounts.
func eachConfigMap(spec *corev1.PodSpec, visit func(name string, optional *bool)) {
	mounted := map[string]bool{}
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			container := &containers[i]
			for _, from := range container.EnvFrom {
				if ref := from.ConfigMapRef; ref != nil {
					visit(ref.Name, ref.Optional)
				}
			}
			for _, variable := range container.Env {
				if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
					visit(from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
				}
			}
			for _, mount := range container.VolumeMounts {
				mounted[mount.Name] = true
			}
		}
	}
	eachMountedConfigMap(spec, mounted, visit)
}

func eachMountedConfigMap(spec *corev1.PodSpec, mounted map[string]bool, visit func(name string, optional *bool)) {
	for i := range spec.Volumes {
		switch volume := &spec.Volumes[i]; {
		case !mounted[volume.Name]:
		case volume.ConfigMap != nil:
			visit(volume.ConfigMap.Name, volume.ConfigMap.Optional)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if ref := source.ConfigMap; ref != nil {
					visit(ref.Name, ref.Optional)
				}
			}
		}
	}
}
