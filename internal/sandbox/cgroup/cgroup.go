//go:build linux

// Package cgroup limits, measures, freezes and kills groups of processes, with either version of cgroups.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Group is the folder of each controller. In version 2 they are all the same.
type Group struct {
	Memory, CPU, CPUAcct, Freezer string
	V2                            bool
}

// dirs has the freezer's first. Groups and processes are found there, so that folder is the first to be made and the last to go.
func (g Group) dirs() []string {
	return slices.Compact([]string{g.Freezer, g.Memory, g.CPU, g.CPUAcct})
}

// pick chooses by version.
func (g Group) pick(v1, v2 string) string {
	if g.V2 {
		return v2
	}
	return v1
}

func write(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0)
}

func read(dir, file string) string {
	text, _ := os.ReadFile(filepath.Join(dir, file)) // a group that has gone has nothing to tell
	return strings.TrimSpace(string(text))
}

// number returns the value of a key in a file, or that of the whole file if key is empty.
func number(dir, file, key string) int64 {
	words := strings.Fields(read(dir, file))
	i := slices.Index(words, key) + 1
	if i >= len(words) || i == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseInt(words[i], 10, 64)
	return n
}

func (g Group) join(name string) Group {
	in := func(dir string) string { return filepath.Join(dir, name) }
	return Group{in(g.Memory), in(g.CPU), in(g.CPUAcct), in(g.Freezer), g.V2}
}

// Child makes a group inside this one, which in version 2 must have no process of its own.
func (g Group) Child(name string) (Group, error) {
	if g.V2 {
		if err := write(g.Memory, "cgroup.subtree_control", "+memory +cpu"); err != nil {
			return Group{}, err
		}
	}
	child := g.join(name)
	for _, dir := range child.dirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return Group{}, err
		}
	}
	return child, nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, dir := range g.dirs() {
		if err := write(dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// LimitCPU sets the share of a processor, in thousandths, that the group may use.
func (g Group) LimitCPU(milli int64) error {
	return write(g.CPU, g.pick("cpu.cfs_quota_us", "cpu.max"), strconv.FormatInt(milli*100, 10)) // of the default 100 ms
}

// FreeCPU lifts the limit that LimitCPU set.
func (g Group) FreeCPU() error {
	return write(g.CPU, g.pick("cpu.cfs_quota_us", "cpu.max"), g.pick("-1", "max"))
}

// StallAt sets the bytes of memory at which the kernel makes the group's processes wait. It kills none of them.
func (g Group) StallAt(bytes int64) error {
	// Swap would let a runaway past its limit. Not every kernel has the file.
	_ = write(g.Memory, g.pick("memory.swappiness", "memory.swap.max"), "0")
	if !g.V2 {
		if err := write(g.Memory, "memory.oom_control", "1"); err != nil {
			return err
		}
	}
	return write(g.Memory, g.pick("memory.limit_in_bytes", "memory.high"), strconv.FormatInt(bytes, 10))
}

// MemoryUsed returns all that the group is charged for: processes, page cache and the kernel's own.
func (g Group) MemoryUsed() int64 {
	return number(g.Memory, g.pick("memory.usage_in_bytes", "memory.current"), "")
}

// MemoryCached returns the part of MemoryUsed that only caches files.
func (g Group) MemoryCached() int64 {
	total := g.pick("total_", "")
	return number(g.Memory, "memory.stat", total+"active_file") + number(g.Memory, "memory.stat", total+"inactive_file")
}

// OutOfMemory reports whether the kernel has killed in the group for lack of memory.
func (g Group) OutOfMemory() bool {
	return number(g.Memory, g.pick("memory.oom_control", "memory.events"), "oom_kill") > 0
}

// CPUTime returns the processor time that the group has used.
func (g Group) CPUTime() time.Duration {
	if g.V2 {
		return time.Duration(number(g.CPU, "cpu.stat", "usage_usec")) * time.Microsecond
	}
	return time.Duration(number(g.CPUAcct, "cpuacct.usage", ""))
}

// SetFrozen stops or resumes the group and those inside it.
func (g Group) SetFrozen(frozen bool) error {
	value := g.pick("THAWED", "0")
	if frozen {
		value = g.pick("FROZEN", "1")
	}
	return write(g.Freezer, g.pick("freezer.state", "cgroup.freeze"), value)
}

// Processes returns the processes directly in the group.
func (g Group) Processes() (pids []int) {
	for word := range strings.FieldsSeq(read(g.Freezer, "cgroup.procs")) {
		if pid, err := strconv.Atoi(word); err == nil && pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// tree returns the groups inside this one, innermost first, and then itself.
func (g Group) tree() (groups []Group) {
	entries, _ := os.ReadDir(g.Freezer)
	for _, entry := range entries {
		if entry.IsDir() {
			groups = append(groups, g.join(entry.Name()).tree()...)
		}
	}
	return append(groups, g)
}

// Kill ends every process in the group and in those inside it, and waits until they have gone.
func (g Group) Kill() error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		groups, left := g.tree(), 0
		for _, group := range groups {
			for _, pid := range group.Processes() {
				_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just gone
				left++
			}
		}
		// In version 1 a frozen process cannot die. Thawed now, it runs nothing more of its own.
		for _, group := range groups {
			_ = group.SetFrozen(false)
		}
		if left == 0 {
			return nil
		}
	}
	return fmt.Errorf("the processes in %s do not end", g.Freezer)
}

// Remove kills and removes the group and those inside it.
func (g Group) Remove() error {
	err := g.Kill()
	for _, group := range g.tree() {
		for _, dir := range slices.Backward(group.dirs()) {
			err = cmp.Or(err, removeDir(dir))
		}
	}
	return err
}

// removeDir is patient because a process leaves its controllers one by one.
func removeDir(dir string) (err error) {
	for range 1000 {
		if err = syscall.Rmdir(dir); !errors.Is(err, syscall.EBUSY) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("remove %s: %w", dir, err)
}
