package guest

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// children starts processes and, since the guest inherits every orphan, waits for all.
type children struct {
	mu    sync.Mutex
	exits map[int]chan syscall.WaitStatus
}

func (c *children) reap() {
	c.exits = map[int]chan syscall.WaitStatus{}
	// So that a stray kill does not end the sandbox. Were they ignored instead, children would inherit that.
	signal.Notify(make(chan os.Signal, 1))
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGCHLD)
	go func() {
		for range signals {
			c.mu.Lock()
			for {
				var status syscall.WaitStatus
				pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
				if pid <= 0 {
					break
				}
				if exit, ok := c.exits[pid]; ok {
					exit <- status
					delete(c.exits, pid)
				}
			}
			c.mu.Unlock()
		}
	}()
}

// launch is a process to start, with nothing left to take from the template.
type launch struct {
	Process
	terminal *Size
	// byUser makes it, and all that it starts, count as activity.
	byUser bool
}

// start starts the leader of a new session. The caller closes its input, and waits for it.
func (c *children) start(l launch) (*child, error) {
	who, err := lookUpUser(l.User)
	if err != nil {
		return nil, err
	}
	values := map[string]string{"PATH": defaultPath, "HOME": who.home}
	if l.terminal != nil {
		values["TERM"] = "xterm-256color"
	}
	maps.Copy(values, l.Env)
	var env []string
	for name, value := range values {
		env = append(env, name+"="+value)
	}
	ours, theirs, err := openStreams(l.terminal, who)
	if err != nil {
		return nil, err
	}
	defer theirs.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.byUser {
		defer markChildren()()
	}
	started := &child{exit: make(chan syscall.WaitStatus, 1), streams: ours}
	program, err := lookPath(l.Command[0], values["PATH"])
	if err == nil {
		started.pid, err = syscall.ForkExec(program, l.Command, &syscall.ProcAttr{
			Dir: cmp.Or(l.Dir, "/"), Env: env, Files: []uintptr{theirs.stdin.Fd(), theirs.stdout.Fd(), theirs.stderr.Fd()},
			Sys: &syscall.SysProcAttr{Setsid: true, Setctty: l.terminal != nil, Credential: &who.Credential},
		})
	}
	if err != nil {
		ours.close()
		return nil, fault.Invalid.Errorf("cannot run %.200q in %.200q: %v", l.Command[0], cmp.Or(l.Dir, "/"), err)
	}
	c.exits[started.pid] = started.exit
	return started, nil
}

// lives reports whether a child has yet to exit.
func (c *children) lives(of *child) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.exits[of.pid] == of.exit
}

// signal sends a signal to a child and its group, and reports whether it was still there.
func (c *children) signal(to *child, signal syscall.Signal) bool {
	return c.lives(to) && syscall.Kill(-to.pid, signal) == nil
}

// lookPath is exec.LookPath with the child's PATH in place of the guest's.
func lookPath(name, path string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(path) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return filepath.Join(dir, name), nil
		}
	}
	return "", errors.New("it is not on the PATH")
}
