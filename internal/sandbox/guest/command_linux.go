package guest

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// steadyAfter is how long a command must run for its exit not to count as one of a series.
	steadyAfter = 10 * time.Second
	// reportedExits is how many exits of a series are losses. Were all, a broken command would keep failing the calls that mend it.
	reportedExits = 3
	firstDelay    = 100 * time.Millisecond
	longestDelay  = 30 * time.Second
	// lastWords is how much of a log goes with a cause.
	lastWords  = 1024
	whatIsKept = "Files and other processes are kept"
)

// exit is how one run of a command ended.
type exit struct {
	code   int
	signal syscall.Signal
	err    error  // if it could not be started
	output string // the end of it
}

func (e exit) succeeded() bool { return e.code == 0 && e.err == nil }

// describe says what became of a command. The note goes before its output.
func (e exit) describe(command, note string) string {
	what := fmt.Sprint("exited with status ", e.code)
	switch {
	case e.err != nil:
		what = "did not start: " + e.err.Error()
	case e.signal != 0:
		what = fmt.Sprintf("was ended by signal %d (%v)", e.signal, e.signal)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s%s\n%s", command, what, note, e.output))
}

// whose words something of a container's, for a message about the sandbox.
func (c *container) whose(thing string) string {
	if c.Name == "" {
		return "its " + thing
	}
	return fmt.Sprintf("the %s of the container %s", thing, c.Name)
}

func (k *keeper) spawn(c *container, command []string) (started *child, err error) {
	err = c.inside(func() error {
		started, err = k.children.start(launch{Process: Process{Command: command, Env: c.Env, Dir: c.Dir, User: c.User}})
		return err
	})
	return started, err
}

// keep starts a container's command, and does so again whenever it ends. The channel tells of the first end, once any loss is queued.
func (k *keeper) keep(c *container) (<-chan exit, error) {
	first := make(chan exit, 1)
	running, err := k.spawn(c, c.Command)
	go func(running *child, err error) {
		series := 1
		if err != nil { // which the caller tells of
			series += reportedExits
		}
		for ; ; series++ {
			began, e := time.Now(), exit{err: err}
			if err == nil {
				e = k.follow(c, running)
			}
			if time.Since(began) > steadyAfter {
				series = 1
			}
			done := e.succeeded() && c.Port == 0
			if !done {
				k.report(c, e, series)
			}
			select {
			case first <- e:
			default:
			}
			if done {
				return
			}
			time.Sleep(min(firstDelay<<min(series-1, 10), longestDelay))
			running, err = k.spawn(c, c.Command)
		}
	}(running, err)
	if err != nil && c.Name != "" {
		err = fmt.Errorf("the container %s: %w", c.Name, err)
	}
	return first, err
}

// follow logs a command's output until it ends. Its input stays open, or a shell would end at once.
func (k *keeper) follow(c *container, running *child) exit {
	defer running.stdin.Close()
	c.pid.Store(int64(running.pid))
	defer c.pid.Store(0)
	kills, output := kernelKills(k.vm), NewTail(lastWords)
	code := running.wait(func(e Event) {
		text := slices.Concat(e.Stdout, e.Stderr)
		_, _ = c.log.Write(text)
		_, _ = output.Write(text)
	})
	if running.signal == unix.SIGKILL && kernelKills(k.vm) != kills {
		_, _ = output.Write([]byte("\nThe sandbox ran out of memory."))
	}
	return exit{code: code, signal: running.signal, output: output.String()}
}

// kernelKills changes when a virtual machine's kernel kills a process for memory.
func kernelKills(vm bool) string {
	if !vm {
		return ""
	}
	text, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(text), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	return count
}

func (k *keeper) report(c *container, e exit, series int) {
	note := ", and starts again. " + whatIsKept
	switch {
	case e.code == 128+int(unix.SIGKILL) && c.justKilled(): // that loss has been told. A shell passes on its child's status
		return
	case series > reportedExits:
		e.output = ""
		fmt.Fprintln(c.log, e.describe("allot: the command", ", and starts again"))
		return
	case series == reportedExits:
		note += ". It keeps ending, so until it stays up only its log will tell of that"
	case !k.greeted.Load():
		note = ""
	}
	k.losses.add(e.describe(c.whose("command"), note))
}

// runBeside runs another command in a container, and kills it if the context ends first.
func (k *keeper) runBeside(ctx context.Context, c *container, command []string) exit {
	running, err := k.spawn(c, command)
	if err != nil {
		return exit{err: err}
	}
	running.stdin.Close()
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(-running.pid, syscall.SIGKILL) })()
	output := NewTail(lastWords)
	code := running.wait(func(e Event) { _, _ = output.Write(append(e.Stdout, e.Stderr...)) })
	return exit{code: code, signal: running.signal, output: output.String()}
}
