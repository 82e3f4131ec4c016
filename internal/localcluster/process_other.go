//go:build !linux

package localcluster

import "os/exec"

// runAsDependent runs a command. Only Linux can promise that it ends when this
// process is killed.
func runAsDependent(cmd *exec.Cmd) error {
	return cmd.Run()
}
