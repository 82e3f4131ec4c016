//go:build linux

package cgroup

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// FenceCommand is the argument that has allot-shim call RunFence.
const FenceCommand = "fence"

// Fence lets a group run only until a deadline. It is kept by a process of its own,
// so that it holds when this one hangs or is killed.
type Fence struct {
	cmd  *exec.Cmd
	pipe io.WriteCloser
}

// StartFence starts the program that keeps a fence.
func StartFence(shim string, g Group) (*Fence, error) {
	cmd := exec.Command(shim, FenceCommand) //nolint:noctx // it must outlive everything else
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		err = json.NewEncoder(pipe).Encode(g)
	}
	return &Fence{cmd, pipe}, err
}

// Extend moves the deadline.
func (f *Fence) Extend(until time.Time) error {
	_, err := fmt.Fprintln(f.pipe, int64(uptime()+time.Until(until)))
	return err
}

// Close removes the group, with everything in it.
func (f *Fence) Close() error { return errors.Join(f.pipe.Close(), f.cmd.Wait()) }

// uptime is a clock that processes share.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// RunFence is the other end of a Fence. It keeps the group frozen while its deadline
// has passed, and removes it when the input ends.
func RunFence(input io.Reader) error {
	lines := bufio.NewScanner(input)
	lines.Scan()
	var g Group
	if err := json.Unmarshal(lines.Bytes(), &g); err != nil {
		return err
	}
	deadlines := make(chan time.Duration)
	go func() {
		defer close(deadlines)
		for lines.Scan() {
			deadline, _ := strconv.ParseInt(lines.Text(), 10, 64) // zero freezes, which is safe
			deadlines <- time.Duration(deadline)
		}
	}()
	var passed <-chan time.Time
	for {
		var err error
		select {
		case <-passed:
			err = g.SetFrozen(true)
		case deadline, open := <-deadlines:
			if !open {
				return g.Remove()
			}
			left := deadline - uptime()
			passed, err = time.After(left), g.SetFrozen(left <= 0)
		}
		if err != nil {
			return errors.Join(err, g.Remove())
		}
	}
}
