package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxExec     = 16 << 20
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

func (g *guest) exec(w http.ResponseWriter, r *http.Request) error {
	var e Exec
	if err := fault.ReadJSON(r.Body, maxExec, &e); err != nil {
		return err
	}
	if len(e.Command) == 0 {
		return fault.Invalid.Errorf("command is missing")
	}
	template, env := g.template.Load(), map[string]string{}
	maps.Copy(env, template.Env)
	maps.Copy(env, e.Env)
	child, err := g.children.start(Process{e.Command, env, cmp.Or(e.Dir, template.Dir), cmp.Or(e.User, template.User)}, e.Stdin)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a caller that leaves
	defer context.AfterFunc(r.Context(), func() { _ = syscall.Kill(-child.pid, syscall.SIGKILL) })()
	w.Header().Set("Content-Type", "application/x-ndjson")
	out, flusher := json.NewEncoder(w), http.NewResponseController(w)
	send := func(e Event) { _, _ = out.Encode(e), flusher.Flush() }
	send(Event{ExitCode: new(child.wait(send))})
	return nil
}

// children starts processes and, since the guest inherits every orphan, waits for all.
type children struct {
	mu    sync.Mutex
	exits map[int]chan int
}

func (c *children) reap() {
	c.exits = map[int]chan int{}
	signals := make(chan os.Signal, 1)
	// The others are caught so that a stray kill does not end the sandbox.
	signal.Notify(signals, syscall.SIGCHLD, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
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
					exit <- exitCode(status)
					delete(c.exits, pid)
				}
			}
			c.mu.Unlock()
		}
	}()
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

type child struct {
	pid            int
	exit           chan int
	stdout, stderr *os.File
}

func (c *children) start(p Process, stdin []byte) (*child, error) {
	who, err := lookUpUser(p.User)
	if err != nil {
		return nil, err
	}
	values := map[string]string{"PATH": defaultPath, "HOME": who.home}
	maps.Copy(values, p.Env)
	var env []string
	for name, value := range values {
		env = append(env, name+"="+value)
	}
	inFrom, inTo, inErr := os.Pipe()
	outFrom, outTo, outErr := os.Pipe()
	errFrom, errTo, errErr := os.Pipe()
	defer closeAll(inFrom, outTo, errTo)
	c.mu.Lock()
	defer c.mu.Unlock()
	started := &child{exit: make(chan int, 1), stdout: outFrom, stderr: errFrom}
	program, err := lookPath(p.Command[0], values["PATH"])
	if err = cmp.Or(inErr, outErr, errErr, err); err == nil {
		started.pid, err = syscall.ForkExec(program, p.Command, &syscall.ProcAttr{
			Dir: cmp.Or(p.Dir, "/"), Env: env, Files: []uintptr{inFrom.Fd(), outTo.Fd(), errTo.Fd()},
			Sys: &syscall.SysProcAttr{Setsid: true, Credential: &who.Credential},
		})
	}
	if err != nil {
		closeAll(inTo, outFrom, errFrom)
		return nil, fault.Invalid.Errorf("cannot run %.200q in %.200q: %v", p.Command[0], cmp.Or(p.Dir, "/"), err)
	}
	c.exits[started.pid] = started.exit
	go func() {
		defer inTo.Close()
		_, _ = inTo.Write(stdin) // a command need not read it
	}()
	return started, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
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

// wait passes on the child's output, one event at a time, and returns its exit code.
func (c *child) wait(send func(Event)) int {
	var mu sync.Mutex
	var relays sync.WaitGroup
	relays.Go(func() { relay(c.stdout, func(b []byte) { mu.Lock(); defer mu.Unlock(); send(Event{Stdout: b}) }) })
	relays.Go(func() { relay(c.stderr, func(b []byte) { mu.Lock(); defer mu.Unlock(); send(Event{Stderr: b}) }) })
	code := <-c.exit
	_, _ = c.stdout.SetReadDeadline(time.Now()), c.stderr.SetReadDeadline(time.Now())
	relays.Wait()
	return code
}

// relay reads a pipe to its end or, after its deadline, as far as it is filled. A process
// left in the background may hold it open, and must not be killed for writing to it.
func relay(pipe *os.File, send func([]byte)) {
	buffer := make([]byte, 64<<10) // all that a pipe holds
	for {
		n, err := pipe.Read(buffer)
		if err != nil {
			break
		}
		send(buffer[:n])
	}
	_ = pipe.SetReadDeadline(time.Time{})
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if n, _ := syscall.Read(int(fd), buffer); n > 0 {
				send(buffer[:n])
			}
		})
	}
	go func() {
		defer pipe.Close()
		_, _ = io.Copy(io.Discard, pipe)
	}()
}

type account struct {
	syscall.Credential
	home string
}

// lookUpUser reads USER[:GROUP], by name or by number, as images give it.
func lookUpUser(text string) (account, error) {
	name, group, _ := strings.Cut(text, ":")
	name = cmp.Or(name, "0")
	found, err := user.LookupId(name)
	if err != nil {
		found, err = user.Lookup(name)
	}
	if err != nil {
		found = &user.User{Uid: name, Gid: "0", HomeDir: "/"}
	}
	if named, err := user.LookupGroup(group); group != "" && err == nil {
		group = named.Gid
	}
	uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(cmp.Or(group, found.Gid), 10, 32)
	if uidErr != nil || gidErr != nil {
		return account{}, fault.Invalid.Errorf("the sandbox has no user %.80q", text)
	}
	return account{syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, found.HomeDir}, nil
}
