package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"allot.sh/allot/internal/scheduler/translate"
)

// kubelet knows which GPUs the device plugin has given to which containers.
type kubelet struct {
	connection *grpc.ClientConn
	failure    atomic.Pointer[error] // of the last request
}

type containerName struct{ namespace, pod, container string }

// allocations has the UUIDs of each container's whole GPUs.
type allocations map[containerName][]string

func dialKubelet(socket string) (*kubelet, error) {
	retry := backoff.DefaultConfig
	retry.MaxDelay = 2 * time.Second // the kubelet restarts in seconds
	connection, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: requestTimeout}))
	k := &kubelet{connection: connection}
	k.failure.Store(new(errors.New("has not yet heard from the kubelet")))
	return k, err
}

func (k *kubelet) close()           { _ = k.connection.Close() }
func (k *kubelet) lastError() error { return *k.failure.Load() }

func (k *kubelet) allocations(ctx context.Context) (allocations, error) {
	list, err := podresources.NewPodResourcesListerClient(k.connection).List(ctx, &podresources.ListPodResourcesRequest{})
	if err != nil {
		err = fmt.Errorf("cannot ask the kubelet which pods have which GPUs: %w", err)
	}
	k.failure.Store(&err)
	found := allocations{}
	for _, pod := range list.GetPodResources() {
		for _, c := range pod.GetContainers() {
			name := containerName{pod.GetNamespace(), pod.GetName(), c.GetName()}
			for _, devices := range c.GetDevices() {
				if devices.GetResourceName() != string(translate.NvidiaGPU) {
					continue
				}
				for _, id := range devices.GetDeviceIds() {
					uuid, _, _ := strings.Cut(id, "::") // a replica's number may follow
					found[name] = append(found[name], uuid)
				}
			}
		}
	}
	return found, err
}

// reserves returns the id of the shared GPU that a pod holds, or "" if it is no reservation pod.
func (a *agent) reserves(p *pod) string {
	return translate.Reserves(&corev1.Pod{ObjectMeta: p.ObjectMeta, Spec: corev1.PodSpec{NodeName: a.Node}}, a.Namespace)
}

// verifyGrant believes the kubelet, and not the annotations, about which GPUs a pod may share.
func (a *agent) verifyGrant(ctx context.Context, f *fraction) error {
	ctx, cancel := context.WithTimeout(ctx, kubeletPatience)
	defer cancel()
	allocated, err := a.kubelet.allocations(ctx)
	if err != nil {
		return err
	}
	var granted []string
	pods, _ := a.containers.snapshot()
	for _, p := range pods {
		if id := a.reserves(p); id == "" || !slices.Contains(f.Groups, id) {
			continue
		}
		for name, uuids := range allocated {
			if name.namespace == p.Namespace && name.pod == p.Name {
				granted = append(granted, uuids...)
			}
		}
	}
	for _, uuid := range f.UUIDs {
		if !slices.Contains(granted, uuid) {
			return fmt.Errorf("it names %s, which it was not granted: no reservation pod of its shared GPUs holds that device", uuid)
		}
	}
	return nil
}
