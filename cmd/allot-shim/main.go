//go:build linux

// Allot-shim is the small program that a sandbox worker runs inside each sandbox, as its
// first process, and beside itself, to stop its sandboxes if it dies. Build it without cgo.
package main

import (
	"errors"
	"fmt"
	"os"

	"allot.sh/allot/internal/sandbox/cgroup"
	"allot.sh/allot/internal/sandbox/guest"
)

func main() {
	command, first := os.Args[len(os.Args)-1], os.Getpid() == 1
	var err error
	switch {
	case len(os.Args) > 3 && os.Args[1] == cgroup.MeminfoCommand:
		err = cgroup.RunWithMeminfo(os.Args[2], os.Args[3:])
	case command == guest.TempCommand:
		err = guest.ArchiveTemp()
	case command == cgroup.FenceCommand:
		err = cgroup.RunFence(os.Stdin)
	case command == guest.Command && first:
		err = guest.Run(false)
	case command == guest.VMCommand && first:
		fmt.Fprintln(os.Stderr, guest.Run(true))
		guest.Halt()
	default:
		err = errors.New("allot-shim is run by `allot sandbox`, not by hand")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
