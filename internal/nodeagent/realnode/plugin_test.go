//go:build node && linux

package realnode_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	plugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"allot.sh/allot/internal/localcluster/clustertest"
)

const cdiKind = "k8s.device-plugin.nvidia.com/gpu"

// uuids are those of testdata/nvml.c.
var uuids = []string{"GPU-abcdef-0", "GPU-abcdef-1"}

// devicePlugin stands in for NVIDIA's. Its GPUs are /dev/zero under other names.
type devicePlugin struct {
	plugin.UnimplementedDevicePluginServer
	// gate, while locked, keeps the kubelet from admitting a pod with a GPU.
	gate sync.Mutex
}

func startDevicePlugin(t *testing.T) *devicePlugin {
	var devices []string
	for i, uuid := range uuids {
		devices = append(devices, fmt.Sprintf(`{"name": %q, "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia%d", "hostPath": "/dev/zero"}]}}`, uuid, i))
	}
	write(t, "/run/cdi/gpus.json", fmt.Sprintf(`{"cdiVersion": "0.6.0", "kind": %q, "devices": [%s]}`, cdiKind, strings.Join(devices, ",")))

	// The kubelet empties the folder as it starts.
	clustertest.Eventually(t, func() error {
		_, err := os.Stat(plugin.KubeletSocket)
		return err
	})
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", plugin.DevicePluginPath+"gpu.sock")
	must(t, err)
	p, server := &devicePlugin{}, grpc.NewServer()
	plugin.RegisterDevicePluginServer(server, p)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	kubelet, err := grpc.NewClient("unix:"+plugin.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	_, err = plugin.NewRegistrationClient(kubelet).Register(t.Context(),
		&plugin.RegisterRequest{Version: plugin.Version, Endpoint: "gpu.sock", ResourceName: "nvidia.com/gpu"}, grpc.WaitForReady(true))
	must(t, err)
	must(t, kubelet.Close())
	return p
}

func (*devicePlugin) GetDevicePluginOptions(context.Context, *plugin.Empty) (*plugin.DevicePluginOptions, error) {
	return &plugin.DevicePluginOptions{}, nil
}

func (*devicePlugin) ListAndWatch(_ *plugin.Empty, stream plugin.DevicePlugin_ListAndWatchServer) error {
	var list plugin.ListAndWatchResponse
	for _, uuid := range uuids {
		list.Devices = append(list.Devices, &plugin.Device{ID: uuid, Health: plugin.Healthy})
	}
	err := stream.Send(&list)
	<-stream.Context().Done()
	return err
}

func (p *devicePlugin) Allocate(_ context.Context, request *plugin.AllocateRequest) (*plugin.AllocateResponse, error) {
	p.gate.Lock()
	defer p.gate.Unlock()
	var response plugin.AllocateResponse
	for _, container := range request.GetContainerRequests() {
		given := &plugin.ContainerAllocateResponse{Envs: map[string]string{"NVIDIA_VISIBLE_DEVICES": strings.Join(container.GetDevicesIds(), ",")}}
		for _, uuid := range container.GetDevicesIds() {
			given.CdiDevices = append(given.CdiDevices, &plugin.CDIDevice{Name: cdiKind + "=" + uuid})
		}
		response.ContainerResponses = append(response.ContainerResponses, given)
	}
	return &response, nil
}
