package guest

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"allot.sh/allot/internal/sandbox/fault"
)

// userMark tells the processes that users started from the template's. It is their soft limit on resident
// memory, which no kernel enforces, and which they pass on whatever becomes of their parent, session and variables.
const userMark = 1<<62 + 1021<<10

// markChildren marks whatever the guest starts until unmark is called.
func markChildren() (unmark func()) {
	var usual unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_RSS, &usual) // neither can fail, since the hard limit is infinite
	_ = unix.Setrlimit(unix.RLIMIT_RSS, &unix.Rlimit{Cur: userMark, Max: usual.Max})
	return func() { _ = unix.Setrlimit(unix.RLIMIT_RSS, &usual) }
}

func anyIsMarked() bool {
	mark := strconv.AppendUint(nil, userMark, 10)
	return slices.ContainsFunc(allProcesses(), func(pid int) bool {
		limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
		return bytes.Contains(limits, mark)
	})
}

func (g *guest) activity(w http.ResponseWriter, _ *http.Request) {
	busy := slices.ContainsFunc(g.processes.all(), func(p *process) bool { return g.children.lives(p.child) })
	// One look can miss a process that hands over to its child just then.
	for range 2 {
		busy = busy || anyIsMarked()
	}
	if !busy {
		debug.FreeOSMemory() // the sandbox is about to be paused, and then saved
	}
	fault.WriteJSON(w, http.StatusOK, Activity{Busy: busy})
}
