package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
)

const maxExec = 16 << 20

func (g *guest) exec(w http.ResponseWriter, r *http.Request) error {
	var e Exec
	if err := fault.ReadJSON(r.Body, maxExec, &e); err != nil {
		return err
	}
	if len(e.Command) == 0 {
		return fault.Invalid.Errorf("command is missing")
	}
	template, env := g.template(r), map[string]string{}
	maps.Copy(env, template.Env)
	maps.Copy(env, e.Env)
	child, err := g.children.start(launch{Process: Process{e.Command, env, cmp.Or(e.Dir, template.Dir), cmp.Or(e.User, template.User)}})
	if err != nil {
		return err
	}
	go func() { _, _ = child.stdin.Write(e.Stdin); child.stdin.Close() }()
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a caller that leaves
	defer context.AfterFunc(r.Context(), func() { _ = syscall.Kill(-child.pid, syscall.SIGKILL) })()
	w.Header().Set("Content-Type", "application/x-ndjson")
	out, flusher := json.NewEncoder(w), http.NewResponseController(w)
	send := func(e Event) { _, _ = out.Encode(e), flusher.Flush() }
	send(Event{ExitCode: new(child.wait(send))})
	return nil
}
