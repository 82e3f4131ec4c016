package guest

import (
	"errors"
	"fmt"
	"io"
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

// group is a cgroup of gVisor's kernel, which counts what a container's processes use.
type group struct {
	name string
	// These stay open, since they are read several times a second.
	memoryCounter, cpuCounter *os.File
}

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

func (g *group) path(controller, file string) string {
	return filepath.Join(ownFolder, controller, g.name, file)
}

func newGroup(name string) (*group, error) {
	g := &group{name: name}
	for _, controller := range controllers {
		if err := os.Mkdir(g.path(controller, ""), 0o755); err != nil {
			return nil, err
		}
	}
	var memoryErr, cpuErr error
	g.memoryCounter, memoryErr = os.Open(g.path("memory", "memory.usage_in_bytes"))
	g.cpuCounter, cpuErr = os.Open(g.path("cpuacct", "cpuacct.usage"))
	return g, errors.Join(memoryErr, cpuErr)
}

// addGuest and addThread move the caller into the group. What it starts from then on is in the group from its first instruction.
func (g *group) addGuest() error  { return g.add("cgroup.procs", os.Getpid()) }
func (g *group) addThread() error { return g.add("tasks", unix.Gettid()) }

func (g *group) add(file string, id int) (err error) {
	for _, controller := range controllers {
		err = errors.Join(err, os.WriteFile(g.path(controller, file), []byte(strconv.Itoa(id)), 0))
	}
	return err
}

func (g *group) processes() []int {
	text, _ := os.ReadFile(g.path("memory", "cgroup.procs")) // root can take away a group that has none
	return processIDs(strings.Fields(string(text)))
}

func (g *group) memory() int64          { return readCounter(g.memoryCounter) }
func (g *group) cpuTime() time.Duration { return time.Duration(readCounter(g.cpuCounter)) }

func readCounter(file *os.File) int64 {
	var text [32]byte
	_, _ = file.Seek(0, io.SeekStart) // which has the kernel count anew
	n, _ := file.Read(text[:])
	number, _ := strconv.ParseInt(strings.TrimSpace(string(text[:n])), 10, 64)
	return number
}
