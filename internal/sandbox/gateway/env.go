package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

// maxCommand is the most that a guest reads of a request to run a command.
const maxCommand = 16 << 20

// withEnv adds the sandbox's variables to the field "env" of a request's JSON. The request's own win.
func (g *gateway) withEnv(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		s, err := g.Sandbox(r.Context(), tenant, r.PathValue("name"))
		if err != nil {
			return err
		}
		if len(s.Env) == 0 {
			return next(w, r, tenant)
		}
		var fields map[string]json.RawMessage
		if err := fault.ReadJSON(r.Body, maxCommand, &fields); err != nil {
			return err
		}
		if fields == nil {
			return fault.Invalid.Errorf("the request must name a command")
		}
		var own map[string]string
		if text, given := fields["env"]; given {
			if err := json.Unmarshal(text, &own); err != nil {
				return fault.Invalid.Errorf("cannot read env: %v", err)
			}
		}
		hidden := slices.DeleteFunc(slices.Collect(maps.Keys(s.Env)), func(name string) bool { _, given := own[name]; return given })
		maps.Copy(s.Env, own)
		fields["env"], _ = json.Marshal(s.Env) // texts always encode
		text, _ := json.Marshal(fields)        // as does what has been decoded
		r = r.Clone(r.Context())
		query := r.URL.Query()
		query.Set(guest.HiddenParameter, strings.Join(hidden, "="))
		r.URL.RawQuery = query.Encode()
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(text)), int64(len(text)), nil
		return next(w, r, tenant)
	}
}
