//go:build linux

// Package cell confines a runtime's processes: each machine gets a folder, a cgroup
// and a network whose only other member is a socket of the worker's.
package cell

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/cgroup"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// Host has a worker's cells, behind one fence.
type Host struct {
	*cgroup.Fence
	// Shim is a copy of allot-shim, which an upgrade in place does not change.
	Shim  string
	dir   string
	group cgroup.Group
}

// OpenHost takes over a folder, and ends whatever an earlier owner left running.
func OpenHost(dir, shim string) (*Host, error) {
	name := sha256.Sum256([]byte(dir))
	group, err := cgroup.New(fmt.Sprintf("allot-sandbox-%x", name[:6]))
	if err != nil {
		return nil, err
	}
	own := filepath.Join(dir, "shim")
	// As a subreaper, this process can wait for the processes that a runtime detaches.
	err = cmp.Or(group.Kill(), os.RemoveAll(dir), os.MkdirAll(dir, 0o700), rootfs.Copy(shim, own), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	if err != nil {
		return nil, err
	}
	fence, err := cgroup.StartFence(shim, group)
	return &Host{fence, own, dir, group}, err
}

// Clear kills every machine, frozen or not.
func (h *Host) Clear() error { return h.group.Kill() }
