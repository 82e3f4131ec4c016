//go:build linux

package gvisor

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/machine"
)

const guestPath = "/.allot-shim"

// capabilities count only inside gVisor's kernel. They are what root has in most containers.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

// driverDevices go with any GPU. The first also turns gVisor's GPU proxy on.
var driverDevices = []string{"nvidiactl", "nvidia-uvm"}

// WriteBundle writes the OCI configuration of a machine. runsc restores a snapshot only
// under the one that it was made with, so a change here strands every stored sandbox.
func WriteBundle(dir string, config machine.Config, network string) error {
	devices, err := gpuDevices(config.GPUs)
	if err != nil {
		return err
	}
	text, err := json.Marshal(specs.Spec{
		Version: "1.1.0", Hostname: "sandbox",
		Root: &specs.Root{Path: filepath.Join(config.Root, rootDir)},
		Process: &specs.Process{
			Args: []string{guestPath, guest.Command}, Cwd: "/", Env: []string{"GOMAXPROCS=1"},
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: 65536, Soft: 65536}},
		},
		Linux: &specs.Linux{Devices: devices, Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			{Type: specs.NetworkNamespace, Path: network},
		}},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600)
}

func gpuDevices(gpus []string) (devices []specs.LinuxDevice, err error) {
	if len(gpus) == 0 {
		return nil, nil
	}
	paths := slices.Clone(gpus)
	for _, name := range driverDevices {
		paths = append(paths, filepath.Join(filepath.Dir(gpus[0]), name))
	}
	for _, path := range paths {
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil {
			return nil, fmt.Errorf("the GPU device %s: %w", path, err)
		}
		devices = append(devices, specs.LinuxDevice{
			Path: "/dev/" + filepath.Base(path), Type: "c", FileMode: new(fs.FileMode(0o666)),
			Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)),
		})
	}
	return devices, nil
}
