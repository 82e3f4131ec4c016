//go:build linux

package cell

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/cgroup"
	"allot.sh/allot/internal/sandbox/guest"
)

// The host's kernel could enforce a memory limit only by killing the whole machine, and its files with it.
// So the worker watches the limit, and the kernel only holds back a machine that outruns the worker.
const (
	// slack is how far past its limit a machine gets before it is made to wait.
	slack = 256 << 20
	// minHeadroom is the least that WithHeadroom adds.
	minHeadroom = 512 << 20
)

// Cell is the part of a machine.Machine that does not depend on the runtime.
type Cell struct {
	Name, Dir string
	network

	group            cgroup.Group
	memory, milliCPU int64
	output           *guest.Tail
	drained          chan struct{} // closed when the last writer of the output has gone
	done             chan struct{}
	end              sync.Once
	err              error
}

// NewCell makes a cell with these limits.
func (h *Host) NewCell(milliCPU, memory int64) (*Cell, error) {
	name := sandbox.NewID()[:10]
	c := &Cell{
		Name: name, Dir: filepath.Join(h.dir, name), memory: memory, milliCPU: milliCPU,
		output: guest.NewTail(2 << 10), drained: make(chan struct{}), done: make(chan struct{}),
	}
	var err error
	if c.group, err = h.group.Child(name); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.group.LimitCPU(milliCPU), c.group.StallAt(memory+slack)); err != nil {
		c.Stop()
		return nil, fmt.Errorf("this worker cannot enforce the template's limits: %w", err)
	}
	if err := os.Mkdir(c.Dir, 0o700); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Launch starts the cell's one command. The machine lasts until that, or any process
// that it leaves behind if it detaches, ends.
func (c *Cell) Launch(cmd *exec.Cmd, detaches bool) error {
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		defer close(c.drained)
		defer from.Close()
		_, _ = io.Copy(c.output, from)
	}()
	cmd.Stdout, cmd.Stderr = to, to
	err = c.group.Start(cmd)
	to.Close()
	if err != nil {
		return err
	}
	if !detaches {
		go func() { _ = cmd.Wait(); c.ended() }()
		return nil
	}
	err = cmd.Wait()
	for _, pid := range c.group.Processes() {
		process, _ := os.FindProcess(pid) // always succeeds on Linux
		go func() {
			if _, err := process.Wait(); err == nil { // or else it is another's child
				c.ended()
			}
		}()
	}
	if err != nil {
		c.ended()
		return fmt.Errorf("%s: %w: %w", filepath.Base(cmd.Path), err, c.err)
	}
	return nil
}

func (c *Cell) ended() {
	c.end.Do(func() {
		select {
		case <-c.drained:
		case <-time.After(500 * time.Millisecond):
		}
		c.err = errors.New(cmp.Or(strings.TrimSpace(c.output.String()), "its runtime was killed"))
		if c.group.OutOfMemory() {
			c.err = errors.New("its worker ran out of memory")
		}
		close(c.done)
	})
}

// Beside starts a command that ends with the cell, and is no part of its machine.
func (c *Cell) Beside(cmd *exec.Cmd) error { return c.group.Start(cmd) }

// Unthrottled lifts the processor limit for work that is the runtime's and not the sandbox's.
func (c *Cell) Unthrottled(work func() error) error {
	return cmp.Or(c.group.FreeCPU(), work(), c.group.LimitCPU(c.milliCPU))
}

// WithHeadroom implements machine.Machine.
func (c *Cell) WithHeadroom(work func() error) error {
	if err := c.group.StallAt(max(c.memory+slack, c.Memory()) + max(c.memory, minHeadroom)); err != nil {
		return err
	}
	// This fails while the machine holds more. It is then overfull, and so comes here again.
	defer func() { _ = c.group.StallAt(c.memory + slack) }()
	return c.Unthrottled(work)
}

// Memory implements machine.Machine.
func (c *Cell) Memory() int64 { return max(0, c.group.MemoryUsed()-c.group.MemoryCached()) }

// Overfull implements machine.Machine. The first figure is the cheaper to read.
func (c *Cell) Overfull() bool { return c.group.MemoryUsed() > c.memory && c.Memory() > c.memory }

// SetPaused implements machine.Machine.
func (c *Cell) SetPaused(paused bool) error { return c.group.SetFrozen(paused) }

// CPUTime implements machine.Machine.
func (c *Cell) CPUTime() time.Duration { return c.group.CPUTime() }

// Done implements machine.Machine.
func (c *Cell) Done() <-chan struct{} { return c.done }

// Err implements machine.Machine.
func (c *Cell) Err() error { return c.err }

// Stop implements machine.Machine. What it fails to remove goes with the host.
func (c *Cell) Stop() {
	_ = c.group.Remove()
	c.close()
	_ = os.RemoveAll(c.Dir)
}
