package localcluster

import (
	"os/exec"
	"runtime"
	"syscall"
)

// runAsDependent runs a command that cannot outlive this process. It gets a
// process group of its own, so that Ctrl-C reaches it only through its context.
func runAsDependent(cmd *exec.Cmd) error {
	// The kernel sends Pdeathsig when the starting thread ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
