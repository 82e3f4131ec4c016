package guest

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxPipe is the most that a process can make a pipe hold.
const maxPipe = 1 << 20

// child is a process that the guest has started.
type child struct {
	streams
	pid  int
	exit chan syscall.WaitStatus
	// signal is what killed it, if anything did. wait sets it.
	signal syscall.Signal
}

// wait passes on the child's output, one event at a time, and returns its exit code.
func (c *child) wait(send func(Event)) int {
	var mu sync.Mutex
	var relays sync.WaitGroup
	relays.Go(func() { relay(c.stdout, func(b []byte) { mu.Lock(); defer mu.Unlock(); send(Event{Stdout: b}) }) })
	if c.stderr != c.stdout {
		relays.Go(func() { relay(c.stderr, func(b []byte) { mu.Lock(); defer mu.Unlock(); send(Event{Stderr: b}) }) })
	}
	status := <-c.exit
	_, _ = c.stdout.SetReadDeadline(time.Now()), c.stderr.SetReadDeadline(time.Now())
	relays.Wait()
	go discard(c.stdout)
	go discard(c.stderr)
	if status.Signaled() {
		c.signal = status.Signal()
		return 128 + int(c.signal)
	}
	return status.ExitStatus()
}

// relay reads a pipe to its end or, after its deadline, as far as it is filled.
func relay(pipe *os.File, send func([]byte)) {
	buffer := make([]byte, maxEvent)
	for {
		n, err := pipe.Read(buffer)
		if err != nil {
			break
		}
		send(buffer[:n])
	}
	_ = control(pipe, func(fd int) error {
		for left := maxPipe; left > 0; {
			n, err := syscall.Read(fd, buffer)
			if n <= 0 {
				return err
			}
			send(buffer[:n])
			left -= n
		}
		return nil
	})
}

// discard reads a pipe that a process left in the background may hold open. It must not be killed for writing to it.
func discard(pipe *os.File) {
	defer pipe.Close()
	_ = pipe.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, pipe)
}

// control is File.Fd for a file whose deadlines must go on working.
func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(closed, err)
}

// streams are one end of a child's three pipes, or three times one end of its terminal.
type streams struct{ stdin, stdout, stderr *os.File }

func (s streams) close() { _, _, _ = s.stdin.Close(), s.stdout.Close(), s.stderr.Close() }

func openStreams(terminal *Size, owner account) (ours, theirs streams, err error) {
	if terminal != nil {
		master, slave, err := openTerminal(*terminal, owner)
		return streams{master, master, master}, streams{slave, slave, slave}, err
	}
	var inErr, outErr, errErr error
	theirs.stdin, ours.stdin, inErr = os.Pipe()
	ours.stdout, theirs.stdout, outErr = os.Pipe()
	ours.stderr, theirs.stderr, errErr = os.Pipe()
	if err = cmp.Or(inErr, outErr, errErr); err != nil {
		ours.close()
		theirs.close()
	}
	return ours, theirs, err
}

func openTerminal(size Size, owner account) (master, slave *os.File, err error) {
	if master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	err = control(master, func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		if err = cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), resize(master, size)); err == nil {
			slave, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
		}
		return err
	})
	if err != nil {
		master.Close()
		return nil, nil, fmt.Errorf("open a terminal: %w", err)
	}
	_ = slave.Chown(int(owner.Uid), int(owner.Gid)) // only programs that open it by name need this
	return master, slave, nil
}

func resize(terminal *os.File, size Size) error {
	return control(terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: cmp.Or(size.Rows, 24), Col: cmp.Or(size.Columns, 80)})
	})
}
