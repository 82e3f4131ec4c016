package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

// worthFreeing is the least output of a process that has ended for which the guest is sent a last receipt.
const worthFreeing = 16 << 10

// Handler takes a process's events in order, each once. An error ends the call, and not the process.
type Handler func(guest.Event) error

// Print returns a Handler that writes a process's output, and says where some is missing.
func Print(stdout, stderr io.Writer) Handler {
	return func(e guest.Event) (err error) {
		switch {
		case len(e.Stdout) > 0:
			_, err = stdout.Write(e.Stdout)
		case len(e.Stderr) > 0:
			_, err = stderr.Write(e.Stderr)
		case e.Dropped > 0:
			_, err = fmt.Fprintf(stderr, "allot: %d bytes of output were dropped here, since nobody was reading\n", e.Dropped)
		}
		return err
	}
}

func processPath(id string) string { return "/processes/" + url.PathEscape(id) }

// Exec runs a command, and returns its exit code. The first event has the process, unless the guest is too old to tell.
// If the connection is cut, Exec attaches again. If the context ends, the process runs on.
func (g Guest) Exec(ctx context.Context, e guest.Exec, handle Handler) (code int, err error) {
	f := &follower{Guest: g, id: guest.NewID(), name: rand.Text(), handle: handle}
	start := func() error {
		// In the query, because an old guest refuses fields that it does not know.
		return f.read(ctx, http.MethodPost, "/exec", url.Values{"id": {f.id}, "reader": {f.name}}, encode(e))
	}
	err = start()
	if wasCut := mayHaveArrived(err) || f.attached && passing(err); !wasCut {
		return f.code, explainOldGuest(err)
	}
	if err = f.follow(ctx); fault.CodeOf(err) == fault.NotFound && !f.attached { // it never started
		if err = start(); passing(err) || fault.CodeOf(err) == fault.Conflict {
			err = f.follow(ctx)
		}
	}
	return f.code, f.explain(err)
}

// explainOldGuest rewords a guest's refusal of a field that is newer than itself.
func explainOldGuest(err error) error {
	if fault.CodeOf(err) == fault.Invalid && strings.Contains(err.Error(), "json: unknown field") {
		return fault.Unimplemented.Errorf("the sandbox's guest is too old for this: `allot sandbox restart NAME` boots it afresh, with its files")
	}
	return err
}

// Attach is Exec for a process that has been started, from an offset in its output or from guest.End.
func (g Guest) Attach(ctx context.Context, id string, offset int64, handle Handler) (code int, err error) {
	f := &follower{Guest: g, id: id, name: rand.Text(), offset: offset, handle: handle}
	if err = f.attach(ctx); f.attached && passing(err) || mayHaveArrived(err) {
		err = f.explain(f.follow(ctx))
	}
	return f.code, err
}

// follower reads a process's output, over as many connections as that takes.
type follower struct {
	Guest
	id, name string
	handle   Handler
	// offset is how far it has read, and confirmed how far the guest knows that it has.
	offset, confirmed int64
	// attached is set by the first event, which events counts with the rest.
	attached bool
	events   int
	code     int
	// refusal is the handler's error.
	refusal error
}

func (f *follower) explain(err error) error {
	if err == nil || f.refusal != nil {
		return f.refusal
	}
	return fmt.Errorf("the process %s was cut off: %w", f.id, err)
}

func (f *follower) follow(ctx context.Context) error {
	return persist(ctx, func() (bool, error) {
		if f.refusal != nil {
			return false, nil
		}
		before := f.events
		err := f.attach(ctx)
		return f.events > before, err
	})
}

func (f *follower) attach(ctx context.Context) error {
	query := url.Values{"offset": {strconv.FormatInt(f.offset, 10)}, "reader": {f.name}}
	return f.read(ctx, http.MethodGet, processPath(f.id)+"/output", query, nil)
}

// read handles the events of one connection.
func (f *follower) read(ctx context.Context, method, path string, query url.Values, body io.Reader) error {
	response, err := f.open(ctx, method, path, query, nil, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for events := newLines[guest.Event](response.Body); ; {
		event, err := events.next()
		if err != nil {
			return err
		}
		f.events++
		isNews := event.Process == nil || !f.attached
		if f.attached = true; event.Process != nil {
			f.id, f.offset, f.confirmed = event.Process.ID, event.Offset, event.Offset
		}
		if f.offset = max(f.offset, event.Offset); isNews {
			if f.refusal = f.handle(event); f.refusal != nil {
				return f.refusal
			}
		}
		if event.ExitCode != nil {
			f.code = *event.ExitCode
			_, _ = io.CopyN(io.Discard, response.Body, 1) // seeing the end frees the connection
			if f.offset >= worthFreeing {
				_ = f.confirm(ctx, 1) // the guest frees it later anyway
			}
			return nil
		}
		if err := f.confirm(ctx, guest.MaxOutput/4); err != nil {
			return err
		}
	}
}

// confirm lets the guest forget what has been read, if that is enough to be worth a call.
func (f *follower) confirm(ctx context.Context, enough int64) error {
	if f.offset-f.confirmed < enough {
		return nil
	}
	f.confirmed = f.offset
	err := f.send(ctx, http.MethodPost, processPath(f.id)+"/receipt", nil, encode(guest.Receipt{Reader: f.name, Offset: f.offset}))
	if fault.CodeOf(err) == fault.NotFound { // it ended long ago, and the rest is on its way
		return nil
	}
	return err
}

// Start starts a command, and does not wait for it.
func (g Guest) Start(ctx context.Context, e guest.Exec) (guest.Status, error) {
	return ask[guest.Status](ctx, g, http.MethodPost, "/processes", nil, encode(e))
}

// Processes lists the processes that users started, oldest first, with those that have ended lately.
func (g Guest) Processes(ctx context.Context) ([]guest.Status, error) {
	all, err := ask[guest.List[guest.Status]](ctx, g, http.MethodGet, "/processes", nil, nil)
	return all.Items, err
}

// Process returns a process.
func (g Guest) Process(ctx context.Context, id string) (guest.Status, error) {
	return ask[guest.Status](ctx, g, http.MethodGet, processPath(id), nil, nil)
}

// Input gives a process input, exactly once even if the connection is cut. It waits while the process does not read.
// It is a Conflict if the input has been closed or the process has ended.
func (g Guest) Input(ctx context.Context, id string, input []byte) error {
	for len(input) > 0 {
		piece := input[:min(len(input), guest.MaxInput)]
		query := url.Values{"piece": {rand.Text()}}
		err := persist(ctx, func() (bool, error) {
			return false, g.send(ctx, http.MethodPost, processPath(id)+"/input", query, bytes.NewReader(piece))
		})
		if err != nil {
			return err
		}
		input = input[len(piece):]
	}
	return nil
}

// CloseInput ends a process's input. At a terminal, it types Ctrl-D.
func (g Guest) CloseInput(ctx context.Context, id string) error {
	query := url.Values{"piece": {rand.Text()}, "close": {"true"}}
	return persist(ctx, func() (bool, error) { return false, g.send(ctx, http.MethodPost, processPath(id)+"/input", query, nil) })
}

// Signal sends a signal, SIGTERM if it is 0, to a process and its group. It is a Conflict if the process has ended.
func (g Guest) Signal(ctx context.Context, id string, signal int) error {
	return g.send(ctx, http.MethodPost, processPath(id)+"/signal", nil, encode(guest.Kill{Signal: cmp.Or(signal, 15)}))
}

// Resize changes the size of a process's terminal.
func (g Guest) Resize(ctx context.Context, id string, size guest.Size) error {
	return g.send(ctx, http.MethodPost, processPath(id)+"/resize", nil, encode(size))
}
