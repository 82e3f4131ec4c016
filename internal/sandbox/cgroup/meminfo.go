//go:build linux

package cgroup

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// MeminfoCommand is the first argument that has allot-shim call RunWithMeminfo with the rest.
const MeminfoCommand = "meminfo"

// ShowMemory changes a command so that it takes the machine to have so many bytes of memory. It writes a file at path.
func ShowMemory(cmd *exec.Cmd, shim, path string, bytes int64) error {
	cmd.Path, cmd.Args = shim, append([]string{shim, MeminfoCommand, path}, cmd.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return os.WriteFile(path, fmt.Appendf(nil, "MemTotal: %d kB\n", bytes>>10), 0o600)
}

// RunWithMeminfo is the other end of ShowMemory. It returns only if it cannot become the command.
func RunWithMeminfo(path string, command []string) error {
	if err := syscall.Mount(path, "/proc/meminfo", "", syscall.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s: %w", path, err)
	}
	return syscall.Exec(command[0], command, os.Environ())
}
