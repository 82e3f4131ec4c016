package nodeagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"allot.sh/allot/internal/nodeagent/nodestatus"
)

// containerRuntime is what the runtime calls itself.
type containerRuntime struct{ name, version string }

// dropsCDI returns an error for a runtime that silently leaves out the CDI devices that a plugin adds.
func (r containerRuntime) dropsCDI() error {
	if !nodestatus.DropsCDI(r.name, r.version) {
		return nil
	}
	return fmt.Errorf("containerd %s drops the CDI devices of NRI plugins, so where the GPU Operator uses CDI, "+
		"fractions need containerd 2.1 or 1.7.30, or runtimeClassName: nvidia", r.version)
}

// verifyDevice looks into a container on such a runtime, since NVIDIA's runtime adds the devices by itself.
func (h Host) verifyDevice(c *container, r containerRuntime) error {
	dropped := r.dropsCDI()
	if f, _ := h.fractionOf(c); dropped == nil || f == nil || len(f.CDI) == 0 {
		return nil
	}
	if _, err := os.Stat(filepath.Join(h.Proc, strconv.FormatUint(uint64(c.pid), 10), "root", "dev", "nvidiactl")); err != nil {
		return dropped
	}
	return nil
}
