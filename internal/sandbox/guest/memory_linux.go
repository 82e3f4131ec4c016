package guest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

// aftermath is how long after a kill for memory its effects may still show: an exit, or a total that has not yet fallen.
const aftermath = 2 * time.Second

// relieve kills one process, since the worker has found the whole sandbox past its memory.
func (k *keeper) relieve(w http.ResponseWriter, _ *http.Request) error {
	cause, spared := k.killToBlame()
	if spared {
		time.Sleep(aftermath / 2) // the worker looks again at once, and must find the memory given back
		cause, _ = k.killToBlame()
	}
	fault.WriteJSON(w, http.StatusOK, Loss{cause})
	return nil
}

// killToBlame kills the largest process of the container that is furthest past its limit, or nearest to it.
// It spares all if they are within their limits, and what the worker saw may be an excess that has just been ended.
func (k *keeper) killToBlame() (cause string, spared bool) {
	k.killing.Lock()
	defer k.killing.Unlock()
	containers, excess := slices.Clone(k.all()), map[*container]int64{}
	if len(containers) > 1 {
		for _, c := range containers {
			excess[c] = c.memory() - c.Memory
		}
	}
	slices.SortStableFunc(containers, func(a, b *container) int { return cmp.Compare(excess[b], excess[a]) })
	if excess[containers[0]] <= 0 && time.Since(k.enforced) < aftermath {
		return "", true
	}
	for _, c := range containers {
		if cause := c.killLargest(); cause != "" {
			return cause, false
		}
	}
	return "", false
}

// memory returns what a container that has a group uses. Both measures are too high: the group's counts
// mapped files, and the processes' counts twice what they share, and some that was never touched.
func (c *container) memory() int64 {
	var files syscall.Statfs_t
	_ = syscall.Fstatfs(int(c.sharedMemory.Fd()), &files) // cannot fail
	held := int64(files.Blocks-files.Bfree) * files.Bsize
	for _, pid := range c.processes() {
		held += memoryOf(pid)
	}
	return min(held, c.group.memory())
}

// killLargest returns the cause of the loss once the process has gone, or "" if the container has none.
func (c *container) killLargest() string {
	var victim int
	var largest int64
	for _, pid := range c.processes() {
		if size := memoryOf(pid); size > largest {
			victim, largest = pid, size
		}
	}
	if victim == 0 {
		return ""
	}
	name := readProcStat(victim).name
	c.killed.Store(new(time.Now()))
	_ = syscall.Kill(victim, syscall.SIGKILL) // if it has just ended, so much the better
	for deadline := time.Now().Add(10 * time.Second); !readProcStat(victim).gone && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	c.killed.Store(new(time.Now()))
	who, again := "it", ""
	if c.Name != "" {
		who = "the container " + c.Name
	}
	if int64(victim) == c.pid.Load() {
		again = " That was its command, which starts again."
	}
	return fmt.Sprintf("%s ran out of memory (limits.memory is %d MiB), so the process %q (pid %d, %d MiB) was killed.%s %s",
		who, c.Memory>>20, name, victim, largest>>20, again, whatIsKept)
}

// justKilled reports whether the container has just lost a process for memory.
func (c *container) justKilled() bool {
	at := c.killed.Load()
	return at != nil && time.Since(*at) < aftermath
}
