package guest

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// allProcesses returns the id of every process but the guest, in rising order.
func allProcesses() []int {
	entries, _ := os.ReadDir("/proc") // what was read is all that can be had
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return processIDs(names)
}

func processIDs(words []string) (pids []int) {
	for _, word := range words {
		if pid, err := strconv.Atoi(word); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// procStat is part of /proc/PID/stat.
type procStat struct {
	name    string
	stopped bool
	// gone is whether it has given up its memory, though it may not have been waited for.
	gone bool
}

func readProcStat(pid int) procStat {
	const stateField, threadsField = 0, 17 // after the name
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(content)
	begin, end := strings.Index(text, "("), strings.LastIndex(text, ")")
	fields := strings.Fields(text[end+1:])
	if begin < 0 || end < begin || len(fields) <= threadsField {
		return procStat{gone: true}
	}
	state := fields[stateField]
	return procStat{name: text[begin+1 : end], stopped: state == "T", gone: state == "Z" && fields[threadsField] == "1"}
}

// mapping is an entry of /proc/PID/smaps.
type mapping struct {
	begin, end          int64
	permissions, path   string
	resident, anonymous int64
}

// readMappings returns nothing for a process that has gone.
func readMappings(pid int) (all []mapping) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/smaps", pid))
	if err != nil {
		return nil
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		first, rest, _ := strings.Cut(lines.Text(), " ")
		switch begin, end, isRange := strings.Cut(first, "-"); {
		case isRange:
			all = append(all, parseMapping(begin, end, strings.Fields(rest)))
		case first == "Rss:" && len(all) > 0:
			all[len(all)-1].resident = kilobytes(rest)
		case first == "Anonymous:" && len(all) > 0:
			all[len(all)-1].anonymous = kilobytes(rest)
		}
	}
	return all
}

func parseMapping(begin, end string, fields []string) (m mapping) {
	const pathField = 4
	m.begin, _ = strconv.ParseInt(begin, 16, 64) // only the kernel's own pages are out of range
	m.end, _ = strconv.ParseInt(end, 16, 64)
	if len(fields) >= pathField {
		m.permissions, m.path = fields[0], strings.Join(fields[pathField:], " ")
	}
	return m
}

func kilobytes(text string) int64 {
	number, _ := strconv.ParseInt(strings.Trim(text, " kB"), 10, 64)
	return number << 10
}

// memoryOf returns what a process holds that no file on disk could give back. Its resident
// size would not do: gVisor counts the whole of a mapped file once any of it is touched.
func memoryOf(pid int) (size int64) {
	for _, m := range readMappings(pid) {
		if m.isSharedMemory() {
			size += m.resident
		} else {
			size += m.anonymous
		}
	}
	return size
}

func (m mapping) isSharedMemory() bool {
	inMemory := func(prefix string) bool { return strings.HasPrefix(strings.TrimPrefix(m.path, "/"), prefix) }
	return strings.HasSuffix(m.permissions, "s") && (m.path == "" || slices.ContainsFunc([]string{"dev/zero", "dev/shm/", "memfd:", "SYSV"}, inMemory))
}
