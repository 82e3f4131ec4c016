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
)

// capabilities count only inside gVisor's kernel. They are what root has in most containers.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
	// The guest keeps these to itself. It mounts the helper containers, and has OpenSSL reseed in every user's processes.
	"CAP_SYS_ADMIN", "CAP_SYS_PTRACE",
}

// driverDevices go with any GPU. The first also turns gVisor's GPU proxy on.
var driverDevices = []string{"nvidiactl", "nvidia-uvm"}

// writeBundle writes the OCI configuration of a machine. A restored one takes only its root, devices and network from it.
func (s *sandbox) writeBundle(network string, annotations map[string]string) error {
	devices, err := gpuDevices(s.config.GPUs)
	if err != nil {
		return err
	}
	text, err := json.Marshal(specs.Spec{
		Version: "1.1.0", Hostname: "sandbox", Annotations: annotations,
		Root: &specs.Root{Path: filepath.Join(s.config.Root, rootDir)},
		// runsc would put /tmp in memory, were there no mount for it. It skips one of a type that it does not know.
		Mounts: []specs.Mount{{Destination: "/tmp", Type: "part-of-root"}},
		Process: &specs.Process{
			Args: []string{filepath.Join(guestsDir, s.runtime.guest), guest.Command}, Cwd: "/", Env: []string{"GOMAXPROCS=1"},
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
	return os.WriteFile(filepath.Join(s.Dir, "config.json"), text, 0o600)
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
