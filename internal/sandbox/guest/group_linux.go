package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ownFolder is covered with an empty file system, which hides the helpers' files from the main container, and holds the cgroups.
const ownFolder = "/.allot"

var controllers = []string{"memory", "cpuacct"}

// group is the name of a cgroup of gVisor's kernel, which counts what a container's processes use.
type group string

func mountGroups() error {
	if err := unix.Mount("allot", ownFolder, "tmpfs", 0, "mode=755,size=4k"); err != nil {
		return fmt.Errorf("mount %s: %w", ownFolder, err)
	}
	for _, controller := range controllers {
		dir := filepath.Join(ownFolder, controller)
		if err := errors.Join(os.Mkdir(dir, 0o755), unix.Mount("cgroup", dir, "cgroup", 0, controller)); err != nil {
			return fmt.Errorf("this runtime cannot count each container's use (%s): %w", controller, err)
		}
	}
	return nil
}

func (g group) path(controller, file string) string {
	return filepath.Join(ownFolder, controller, string(g), file)
}

func (g group) create() (err error) {
	for _, controller := range controllers {
		err = errors.Join(err, os.Mkdir(g.path(controller, ""), 0o755))
	}
	return err
}

// addGuest and addThread move the caller into the group. What it starts from then on is in the group from its first instruction.
func (g group) addGuest() error  { return g.add("cgroup.procs", os.Getpid()) }
func (g group) addThread() error { return g.add("tasks", unix.Gettid()) }

func (g group) add(file string, id int) (err error) {
	for _, controller := range controllers {
		err = errors.Join(err, os.WriteFile(g.path(controller, file), []byte(strconv.Itoa(id)), 0))
	}
	return err
}

// read returns "" for a group that root has taken away.
func (g group) read(controller, file string) string {
	text, _ := os.ReadFile(g.path(controller, file))
	return strings.TrimSpace(string(text))
}

func (g group) processes() []int { return processIDs(strings.Fields(g.read("memory", "cgroup.procs"))) }

func (g group) memory() int64 {
	size, _ := strconv.ParseInt(g.read("memory", "memory.usage_in_bytes"), 10, 64)
	return size
}

func (g group) cpuTime() time.Duration {
	nanoseconds, _ := strconv.ParseInt(g.read("cpuacct", "cpuacct.usage"), 10, 64)
	return time.Duration(nanoseconds)
}
