package sharing

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"allot.sh/allot/api"
)

const (
	visibleDevices = "NVIDIA_VISIBLE_DEVICES"
	publishTimeout = 30 * time.Second
)

var oneUUID = regexp.MustCompile(`^GPU-[0-9a-fA-F-]+$`)

// Publish runs inside a reservation pod, and annotates it with the UUID of the GPU that it was given.
func Publish(ctx context.Context, pods corev1client.PodInterface, name string) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	uuid, err := findUUID(ctx)
	if err != nil {
		return err
	}
	var patch metadataPatch
	patch.Metadata.Annotations = map[string]*string{api.GPUUUIDAnnotation: &uuid}
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = pods.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("publish the GPU's UUID: %w", err)
	}
	return nil
}

// findUUID reads the device plugin's variable. That holds no UUID if the plugin
// passes devices by index, mount or CDI; then the runtime supplies nvidia-smi.
func findUUID(ctx context.Context) (string, error) {
	variable := os.Getenv(visibleDevices)
	if oneUUID.MatchString(variable) {
		return variable, nil
	}
	output, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader").Output()
	if err != nil {
		return "", fmt.Errorf("cannot tell which GPU this is: %s is %q, and nvidia-smi failed: %w", visibleDevices, variable, err)
	}
	uuid := strings.TrimSpace(string(output))
	if !oneUUID.MatchString(uuid) {
		return "", fmt.Errorf("cannot tell which GPU this is: nvidia-smi lists %.200q, not one UUID", uuid)
	}
	return uuid, nil
}
