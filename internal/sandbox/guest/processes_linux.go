package guest

import (
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxRunning = 512
	// Of those that have ended, so many are kept, with so much output between them. Those that a reader needs may be extra.
	maxEnded       = 256
	maxEndedOutput = 4 << 20
)

// process is one that a user started.
type process struct {
	child  *child
	input  *input
	output *output
	// started is its Status as it was then.
	started Status
}

func (p *process) status() Status {
	s := p.started
	var exit *Event
	if s.Output, exit = p.output.state(); exit != nil {
		s.ExitCode, s.Signal = exit.ExitCode, exit.Signal
	}
	return s
}

// processes are those that users started.
type processes struct {
	mu sync.Mutex
	// kept has all, in the order in which they started. ended is in the order in which they did that.
	kept, ended []*process
}

// start starts a process whose output is o, which may have a reader already.
func (t *processes) start(c *children, id string, e Exec, l launch, o *output) (*process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.kept, func(p *process) bool { return p.started.ID == id }) {
		return nil, fault.Conflict.Errorf("the process %s exists already", id)
	}
	if len(t.kept)-len(t.ended) >= maxRunning {
		return nil, fault.Conflict.Errorf("the sandbox runs %d commands already, which is the most", maxRunning)
	}
	child, err := c.start(l)
	if err != nil {
		return nil, err
	}
	p := &process{
		child: child, input: newInput(child.stdin, e), output: o,
		started: Status{ID: id, PID: child.pid, Process: e.Process, Terminal: e.Terminal, Tag: e.Tag, Started: time.Now()},
	}
	t.kept = append(t.kept, p)
	go func() {
		if e.TimeoutMillis > 0 {
			defer time.AfterFunc(time.Duration(e.TimeoutMillis)*time.Millisecond, func() { c.signal(child, syscall.SIGKILL) }).Stop()
		}
		code := child.wait(o.write)
		child.stdin.Close() // which hangs up a terminal
		t.retire(p, Event{ExitCode: &code, Signal: int(child.signal)})
	}()
	return p, nil
}

// retire notes that a process has ended, and forgets those that ended longest ago.
func (t *processes) retire(p *process, exit Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.output.finish(exit)
	t.ended = append(t.ended, p)
	var count, total int
	var gone []*process
	for _, old := range slices.Backward(t.ended) {
		size, needed := old.output.weigh()
		if total += size; total > maxEndedOutput {
			old.output.forget()
		}
		if count++; count > maxEnded && !needed || count > maxEnded+maxRunning {
			gone = append(gone, old)
		}
	}
	isGone := func(p *process) bool { return slices.Contains(gone, p) }
	t.kept, t.ended = slices.DeleteFunc(t.kept, isGone), slices.DeleteFunc(t.ended, isGone)
}

// find returns the process with an id, or the latest with a PID.
func (t *processes) find(id string) (*process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range slices.Backward(t.kept) {
		if p.started.ID == id || strconv.Itoa(p.started.PID) == id {
			return p, nil
		}
	}
	return nil, fault.NotFound.Errorf("there is no process %.80q", id)
}

func (t *processes) all() []*process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.kept)
}
