package sharing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/model"
)

// fillConfigMaps serves a pod that KAI's webhook admitted, which cannot start without them.
func (s *Sharing) fillConfigMaps(ctx context.Context, pod *corev1.Pod, g grant) error {
	if g.ConfigMap == "" {
		return nil
	}
	hundredths := max((g.Share*100+model.OneGPU/2)/model.OneGPU, 1)
	if g.MiB > 0 && g.gpuMiB > 0 {
		hundredths = (g.MiB*100 + g.gpuMiB - 1) / g.gpuMiB
	}
	portion := fmt.Sprintf("%d.%02d", hundredths/100, hundredths%100)
	for name, data := range map[string]map[string]string{
		g.ConfigMap:           {visibleDevices: g.names, "GPU_PORTION": portion, "RUNAI_NUM_OF_GPUS": portion},
		g.ConfigMap + "-evar": {visibleDevices: g.names},
	} {
		if err := s.fillConfigMap(ctx, pod, name, data); err != nil {
			return fmt.Errorf("fill the ConfigMap %s: %w", name, err)
		}
	}
	return nil
}

// fillConfigMap changes only the pod's own, since it is the user who names it.
func (s *Sharing) fillConfigMap(ctx context.Context, pod *corev1.Pod, name string, data map[string]string) error {
	configMaps := s.Cluster.Kube.CoreV1().ConfigMaps(pod.Namespace)
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	_, err := configMaps.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{owner}}, Data: data,
	}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	found, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(found.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == pod.UID }) {
		return errors.New("it exists and does not belong to the pod")
	}
	if found.Data == nil {
		found.Data = map[string]string{}
	}
	maps.Copy(found.Data, data)
	_, err = configMaps.Update(ctx, found, metav1.UpdateOptions{})
	return err
}
