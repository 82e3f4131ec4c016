package nodeagent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"allot.sh/allot/internal/nodeagent/gpu"
)

var (
	errNoGPU = errors.New("the node has no GPU outside MIG mode")
	errGone  = errors.New("its process has ended")
)

// ProbeDriver returns nil only if every GPU takes memory limits for a cgroup, and gives the same ones back.
func (h Host) ProbeDriver() error {
	if len(h.Driver.Devices()) == 0 {
		return errNoGPU
	}
	for _, device := range h.Driver.Devices() {
		if err := h.probe(device); err != nil {
			return err
		}
	}
	return nil
}

var probeLimits = gpu.Limits{Request: 64 * gpu.MiB, Limit: 128 * gpu.MiB}

func (h Host) probe(device gpu.Device) error {
	if _, err := os.Stat(filepath.Join(h.Cgroups, "cgroup.controllers")); err != nil {
		return fmt.Errorf("the driver's limits need cgroup v2, which is not at %s", h.Cgroups)
	}
	cgroup, err := os.MkdirTemp(h.Cgroups, "allot-probe-")
	if err != nil {
		return fmt.Errorf("cannot make a cgroup to try the driver's limits on: %w", err)
	}
	defer os.Remove(cgroup)
	defer h.clearLimits(device.UUID, cgroup)
	return h.setLimits(device.UUID, cgroup, probeLimits)
}

// setLimits trusts only what it reads back.
func (h Host) setLimits(uuid, cgroup string, want gpu.Limits) error {
	if err := h.Driver.SetLimits(uuid, cgroup, want); err != nil {
		return err
	}
	return h.verifyLimits(uuid, cgroup, want)
}

func (h Host) verifyLimits(uuid, cgroup string, want gpu.Limits) error {
	got, err := h.Driver.Limits(uuid, cgroup)
	if err == nil && got != want {
		err = fmt.Errorf("%s should have %s, but %s came back", uuid, describeLimits(want), describeLimits(got))
	}
	return err
}

// clearLimits comes before a cgroup is removed, or the kernel may go on counting its request in its ancestors.
func (h Host) clearLimits(uuid, cgroup string) {
	_ = h.Driver.SetLimits(uuid, cgroup, gpu.NoLimits) // it may have gone, or never have had any
}

func describeLimits(l gpu.Limits) string {
	if l == gpu.NoLimits {
		return "no limit"
	}
	return fmt.Sprintf("a request of %g MiB and a limit of %g MiB", float64(l.Request)/gpu.MiB, float64(l.Limit)/gpu.MiB)
}

// membership returns the lines that name a process's cgroups.
func (h Host) membership(pid uint32) string {
	text, _ := os.ReadFile(filepath.Join(h.Proc, strconv.FormatUint(uint64(pid), 10), "cgroup"))
	return string(text)
}

// runs reports whether a container's process is still the container's, since ids are used again.
func (h Host) runs(c *container) bool { return strings.Contains(h.membership(c.pid), c.id) }

// cgroupOf returns the folder of a container's own cgroup, even if its process has moved to one below.
func (h Host) cgroupOf(c *container) (string, error) {
	if !h.runs(c) {
		return "", errGone
	}
	for line := range strings.Lines(h.membership(c.pid)) {
		path, unified := strings.CutPrefix(strings.TrimSpace(line), "0::")
		if parent, rest, found := strings.Cut(path, c.id); unified && found && !strings.Contains(parent, "/..") {
			suffix, _, _ := strings.Cut(rest, "/")
			return filepath.Join(h.Cgroups, parent+c.id+suffix), nil
		}
	}
	return "", errors.New("cannot find its cgroup: the agent must be in the node's cgroup namespace")
}
