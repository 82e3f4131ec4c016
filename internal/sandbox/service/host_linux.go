package service

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/kube/shutdown"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/cell"
	"allot.sh/allot/internal/sandbox/gvisor"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/microvm"
	"allot.sh/allot/internal/sandbox/worker"
)

// maxCellsPath leaves room for runsc's socket, whose whole path may have 107 bytes.
const maxCellsPath = 72

// CanWork says why this process cannot run sandboxes, if it cannot.
func CanWork() error {
	if os.Geteuid() != 0 {
		return errors.New("running sandboxes takes root, to make their namespaces and cgroups")
	}
	return nil
}

func findShim() (string, error) {
	shim, err := Program("allot-shim")
	if err != nil {
		return "", err
	}
	program, err := elf.Open(shim)
	if err != nil {
		return "", fmt.Errorf("%s: %w", shim, err)
	}
	defer func() { _ = program.Close() }()
	if program.Section(".interp") != nil {
		return "", fmt.Errorf("%s must run in any sandbox, so build it with CGO_ENABLED=0", shim)
	}
	return shim, nil
}

func workOnHost(ctx context.Context, o worker.Options, cells, kernel string) (err error) {
	if len(cells) > maxCellsPath {
		return fmt.Errorf("the path %s is too long for a socket: choose a folder that is %d characters shorter", cells, len(cells)-maxCellsPath)
	}
	shim, err := findShim()
	if err != nil {
		return err
	}
	host, err := cell.OpenHost(cells, shim)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, host.Close()) }()
	o.Fence, o.Runtimes = host, map[string]machine.Runtime{}
	if runsc, err := Program("runsc"); err == nil {
		if o.Runtimes[sandbox.GVisor], err = gvisor.New(ctx, host, runsc); err != nil {
			return shutdown.Excuse(ctx, err)
		}
	} else if kernel == "" {
		return err
	}
	if kernel != "" {
		qemu, err := Program("qemu-system-x86_64")
		if err != nil {
			return err
		}
		if o.Runtimes[sandbox.MicroVM], err = microvm.New(host, qemu, kernel); err != nil {
			return err
		}
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return err
	}
	o.Memory = cmp.Or(o.Memory, int64(system.Totalram)*int64(system.Unit)/4*3)
	return worker.Run(ctx, o)
}
