package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxExec    = 16 << 20
	maxMessage = 4 << 10
	maxTag     = 256
	maxName    = 64
	maxSignal  = 64

	maxTimeoutMillis int64 = 10_000_000_000
)

func (g *guest) addProcessRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET /activity", g.activity)
	mux.Handle("POST /probe", fault.Handler(g.probe))
	mux.Handle("POST /exec", fault.Handler(g.exec))
	mux.Handle("POST /processes", fault.Handler(g.startProcess))
	mux.HandleFunc("GET /processes", g.listProcesses)
	mux.Handle("GET /processes/{id}", fault.Handler(g.getProcess))
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request, *process) error{
		"GET /processes/{id}/output":   attach,
		"POST /processes/{id}/receipt": takeReceipt,
		"POST /processes/{id}/input":   takeInput,
		"POST /processes/{id}/resize":  resizeTerminal,
		"POST /processes/{id}/signal":  g.signal,
	} {
		mux.Handle(pattern, fault.Handler(func(w http.ResponseWriter, r *http.Request) error {
			p, err := g.processes.find(r.PathValue("id"))
			if err != nil {
				return err
			}
			return serve(w, r, p)
		}))
	}
}

// readExec also returns what to launch for it, with the template's defaults.
func (g *guest) readExec(r *http.Request) (e Exec, l launch, err error) {
	if err := fault.ReadJSON(r.Body, maxExec, &e); err != nil {
		return e, l, err
	}
	_, _ = io.CopyN(io.Discard, r.Body, maxMessage) // only at its end does the server notice a caller that leaves
	if len(e.Command) == 0 {
		return e, l, fault.Invalid.Errorf("command is missing")
	}
	if e.TimeoutMillis < 0 || e.TimeoutMillis > maxTimeoutMillis {
		return e, l, fault.Invalid.Errorf("timeoutMillis must be from 0 to %d", maxTimeoutMillis)
	}
	if len(e.Tag) > maxTag {
		return e, l, fault.Invalid.Errorf("tag is longer than %d bytes", maxTag)
	}
	template, env := g.template(r), map[string]string{}
	maps.Copy(env, template.Env)
	maps.Copy(env, e.Env)
	l.Process, l.terminal = Process{Command: e.Command, Env: env, Dir: cmp.Or(e.Dir, template.Dir), User: cmp.Or(e.User, template.User)}, e.Terminal
	if e.Dir != "" && !filepath.IsAbs(e.Dir) {
		var who account
		who, err = lookUpUser(l.User)
		l.Dir = who.resolve(e.Dir)
	}
	return e, l, err
}

// probe runs a command for the worker, and answers with its last event. It leaves no trace among the users' processes.
func (g *guest) probe(w http.ResponseWriter, r *http.Request) error {
	_, l, err := g.readExec(r)
	if err != nil {
		return err
	}
	child, err := g.children.start(l)
	if err != nil {
		return err
	}
	child.stdin.Close()
	defer context.AfterFunc(r.Context(), func() { _ = syscall.Kill(-child.pid, syscall.SIGKILL) })()
	fault.WriteJSON(w, http.StatusOK, Event{ExitCode: new(child.wait(func(Event) {}))})
	return nil
}

func (g *guest) startRequested(r *http.Request, o *output) (*process, error) {
	e, l, err := g.readExec(r)
	if err != nil {
		return nil, err
	}
	const letters = "abcdefghijklmnopqrstuvwxyz"
	id := cmp.Or(r.URL.Query().Get("id"), NewID())
	if len(id) > maxName || !strings.Contains(letters, id[:1]) || strings.Trim(id, letters+"0123456789-") != "" {
		return nil, fault.Invalid.Errorf("id must be at most %d small letters, digits and hyphens, and begin with a letter", maxName)
	}
	for name := range strings.SplitSeq(r.URL.Query().Get(HiddenParameter), "=") {
		delete(e.Env, name)
	}
	l.byUser = true
	return g.processes.start(&g.children, id, e, l, o)
}

func (g *guest) startProcess(w http.ResponseWriter, r *http.Request) error {
	p, err := g.startRequested(r, newOutput())
	if err == nil {
		fault.WriteJSON(w, http.StatusCreated, p.status())
	}
	return err
}

func (g *guest) exec(w http.ResponseWriter, r *http.Request) error {
	name, err := nameParameter(r, "reader")
	if err != nil {
		return err
	}
	o := newOutput()
	place, _ := o.attach(name, 0) // first, so that it misses nothing
	defer o.detach(place)
	p, err := g.startRequested(r, o)
	if err == nil {
		sendOutput(r.Context(), w, p, place)
	}
	return err
}

func attach(w http.ResponseWriter, r *http.Request, p *process) error {
	name, nameErr := nameParameter(r, "reader")
	offset, err := numberParameter(r, "offset", 0, End)
	if err := cmp.Or(nameErr, err); err != nil {
		return err
	}
	place, err := p.output.attach(name, offset)
	if err != nil {
		return err
	}
	defer p.output.detach(place)
	sendOutput(r.Context(), w, p, place)
	return nil
}

func sendOutput(ctx context.Context, w http.ResponseWriter, p *process, place *reader) {
	send, buffer := startLines[Event](w), make([]byte, maxEvent)
	if place.sends && !send(Event{Process: new(p.status()), Offset: place.next}) {
		return
	}
	for {
		if e, ok := p.output.read(ctx, place, buffer); !ok || !send(e) || e.ExitCode != nil {
			return
		}
	}
}

// startLines begins an answer that has one message on each line. send reports whether the caller is still there.
func startLines[T any](w http.ResponseWriter) (send func(T) bool) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	out, flusher := json.NewEncoder(w), http.NewResponseController(w)
	_ = flusher.Flush()
	return func(message T) bool { return out.Encode(message) == nil && flusher.Flush() == nil }
}

func (g *guest) listProcesses(w http.ResponseWriter, _ *http.Request) {
	list := List[Status]{Items: []Status{}}
	for _, p := range g.processes.all() {
		list.Items = append(list.Items, p.status())
	}
	fault.WriteJSON(w, http.StatusOK, list)
}

func (g *guest) getProcess(w http.ResponseWriter, r *http.Request) error {
	p, err := g.processes.find(r.PathValue("id"))
	if err == nil {
		fault.WriteJSON(w, http.StatusOK, p.status())
	}
	return err
}

func takeReceipt(w http.ResponseWriter, r *http.Request, p *process) error {
	var receipt Receipt
	err := fault.ReadJSON(r.Body, maxMessage, &receipt)
	if err == nil {
		p.output.receive(receipt)
	}
	return done(w, err)
}

func takeInput(w http.ResponseWriter, r *http.Request, p *process) error {
	name, nameErr := nameParameter(r, "piece")
	last, lastErr := flagParameter(r, "close")
	text, err := io.ReadAll(io.LimitReader(r.Body, MaxInput+1))
	if err := cmp.Or(nameErr, lastErr, err); err != nil {
		return err
	}
	if len(text) > MaxInput {
		return fault.Invalid.Errorf("a piece of input is at most %d MiB", MaxInput>>20)
	}
	return done(w, p.input.write(r.Context(), name, text, last))
}

func resizeTerminal(w http.ResponseWriter, r *http.Request, p *process) error {
	var size Size
	if err := fault.ReadJSON(r.Body, maxMessage, &size); err != nil {
		return err
	}
	if p.started.Terminal == nil {
		return fault.Invalid.Errorf("the process %s has no terminal", p.started.ID)
	}
	if resize(p.child.stdin, size) != nil {
		return fault.Conflict.Errorf("the process %s has ended", p.started.ID)
	}
	return done(w, nil)
}

func (g *guest) signal(w http.ResponseWriter, r *http.Request, p *process) error {
	kill := Kill{Signal: int(syscall.SIGTERM)}
	if err := fault.ReadJSON(r.Body, maxMessage, &kill); err != nil {
		return err
	}
	if kill.Signal < 1 || kill.Signal > maxSignal {
		return fault.Invalid.Errorf("signal must be from 1 to %d", maxSignal)
	}
	if !g.children.signal(p.child, syscall.Signal(kill.Signal)) {
		return fault.Conflict.Errorf("the process %s has ended", p.started.ID)
	}
	return done(w, nil)
}
