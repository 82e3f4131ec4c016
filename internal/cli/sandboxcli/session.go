package sandboxcli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

const (
	// leaveKeys are Ctrl-P Ctrl-Q.
	leaveKeys = "\x10\x11"
	// timeToEnd is how long a process is followed after SIGTERM.
	timeToEnd = 5 * time.Second
)

// departure is why a session ends before its process does. Its value is the exit status.
type departure int

func (departure) Error() string { return "interrupted" }

// session joins this program's streams, terminal and signals to a process in a sandbox.
type session struct {
	cmd     *cobra.Command
	guest   client.Guest
	sandbox string
	// typing is whether it passes on input, and signalling whether it passes on Ctrl-C.
	typing, signalling bool

	// process is set before known is closed. An old guest never says what it is.
	process *guest.Status
	known   chan struct{}
	end     context.CancelCauseFunc
	// restore takes the terminal out of raw mode.
	restore func()
}

// run follows a process until it ends, or the user leaves it.
func (s *session) run(follow func(context.Context, client.Handler) (int, error)) error {
	// The command's context ends with the first signal, which here may be meant for the process.
	ctx, end := context.WithCancelCause(context.WithoutCancel(s.cmd.Context()))
	defer end(nil)
	s.known, s.end, s.restore = make(chan struct{}), end, func() {}
	stops := make(chan os.Signal, 2)
	signal.Notify(stops, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(stops)
	go s.passSignals(ctx, stops)
	broken := make(chan os.Signal, 1) // so that a write to a closed pipe fails, and does not end this program
	signal.Notify(broken, syscall.SIGPIPE)
	defer signal.Stop(broken)

	show := client.Print(s.cmd.OutOrStdout(), s.cmd.ErrOrStderr())
	code, err := follow(ctx, func(e guest.Event) error {
		if e.Process != nil && s.process == nil {
			return s.join(ctx, e.Process)
		}
		err := show(e)
		if errors.Is(err, syscall.EPIPE) {
			if s.signalling && s.process != nil {
				_ = s.guest.Signal(ctx, s.process.ID, int(syscall.SIGPIPE)) // it may have ended
			}
			return exitError(128 + syscall.SIGPIPE)
		}
		return err
	})
	s.restore()
	return s.outcome(code, err, context.Cause(ctx))
}

func (s *session) outcome(code int, err, cause error) error {
	status, left := errors.AsType[departure](cause)
	switch {
	case err == nil:
	case left && s.process != nil:
		fmt.Fprintf(s.cmd.ErrOrStderr(), "\nallot: left the process %s: see `allot sandbox ps %s`\n", inert.Line(s.process.ID), s.sandbox)
		code = int(status)
	case cause != nil:
		return cause
	default:
		return err
	}
	if code == 0 {
		return nil
	}
	return exitError(code)
}

// keyboard returns standard input, if that is a terminal.
func (s *session) keyboard() (fd int, ok bool) { return terminalOf(s.cmd.InOrStdin()) }

func terminalOf(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// size is that of this program's terminal, or zero if it has none.
func (s *session) size() guest.Size {
	fd, ok := terminalOf(s.cmd.OutOrStdout())
	if !ok {
		fd, ok = s.keyboard()
	}
	if columns, rows, err := term.GetSize(fd); ok && err == nil {
		return guest.Size{Rows: uint16(rows), Columns: uint16(columns)}
	}
	return guest.Size{}
}

func (s *session) join(ctx context.Context, p *guest.Status) error {
	s.process = p
	close(s.known)
	fd, hasKeyboard := s.keyboard()
	raw := s.typing && p.Terminal != nil && hasKeyboard
	if raw {
		usual, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		s.restore = func() { _ = term.Restore(fd, usual) } // it may have hung up
	}
	if s.signalling && p.Terminal != nil {
		go s.passSizes(ctx)
	}
	if s.typing {
		go func() {
			if err := s.passInput(ctx, raw); err != nil && fault.CodeOf(err) != fault.Conflict { // a process need not read it all
				s.end(err)
			}
		}()
	}
	return nil
}

// despiteLoss makes a call again if it only told of a loss, which it shows.
func (s *session) despiteLoss(call func() error) error {
	for {
		err := call()
		if fault.CodeOf(err) != fault.Lost {
			return err
		}
		fmt.Fprintf(s.cmd.ErrOrStderr(), "allot: %s\r\n", inert.Line(err.Error()))
	}
}

func (s *session) passInput(ctx context.Context, raw bool) error {
	buffer := make([]byte, guest.MaxInput)
	var previous byte
	for {
		n, err := s.cmd.InOrStdin().Read(buffer)
		if raw && n > 0 {
			if bytes.Contains(append([]byte{previous}, buffer[:n]...), []byte(leaveKeys)) {
				return departure(0)
			}
			previous = buffer[n-1]
		}
		if err := s.despiteLoss(func() error { return s.guest.Input(ctx, s.process.ID, buffer[:n]) }); err != nil {
			return err
		}
		switch {
		case err == nil:
		case raw: // the terminal has hung up
			return departure(128 + syscall.SIGHUP)
		case errors.Is(err, io.EOF):
			return s.despiteLoss(func() error { return s.guest.CloseInput(ctx, s.process.ID) })
		default:
			return fmt.Errorf("read standard input: %w", err)
		}
	}
}

func (s *session) passSizes(ctx context.Context) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		if size := s.size(); size != (guest.Size{}) {
			_ = s.despiteLoss(func() error { return s.guest.Resize(ctx, s.process.ID, size) }) // the next change tries again
		}
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}

// passSignals passes on the first, unless it is a hangup. Any other leaves the process.
func (s *session) passSignals(ctx context.Context, stops <-chan os.Signal) {
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return
		case received := <-stops:
			number := received.(syscall.Signal)
			if !first || !s.signalling || number == syscall.SIGHUP || !s.awaitProcess() {
				s.end(departure(128 + number))
				return
			}
			if number == syscall.SIGTERM { // unlike a person, its sender may never send another
				time.AfterFunc(timeToEnd, func() { s.end(departure(128 + number)) })
			}
			go func() {
				err := s.despiteLoss(func() error { return s.guest.Signal(ctx, s.process.ID, int(number)) })
				if err != nil && fault.CodeOf(err) != fault.Conflict {
					s.end(fmt.Errorf("cannot signal the process %s: %w", s.process.ID, err))
				}
			}()
		}
	}
}

// awaitProcess gives a process that may just have started a moment to be heard of.
func (s *session) awaitProcess() bool {
	select {
	case <-s.known:
		return true
	case <-time.After(time.Second):
		return false
	}
}
