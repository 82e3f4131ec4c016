package e2b

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/records"
)

// maxRequest leaves room for the most variables and metadata.
const maxRequest = 64 << 10

type (
	tenantHandler  func(w http.ResponseWriter, r *http.Request, tenant string) error
	sandboxHandler func(w http.ResponseWriter, r *http.Request, s records.Sandbox) error
)

func (a *api) controlRoutes() http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]tenantHandler{
		"POST /sandboxes":                 a.create,
		"POST /v2/sandboxes":              a.create,
		"GET /sandboxes":                  a.listRunning,
		"GET /v2/sandboxes":               a.listPage,
		"GET /sandboxes/{id}":             a.about(get),
		"DELETE /sandboxes/{id}":          a.about(a.kill),
		"POST /sandboxes/{id}/connect":    a.about(a.connect),
		"POST /v2/sandboxes/{id}/connect": a.about(a.connect),
		"POST /sandboxes/{id}/resume":     a.about(a.postResume),
		"POST /sandboxes/{id}/pause":      a.about(a.postPause),
		"POST /sandboxes/{id}/timeout":    a.about(a.postTimeout),
		"POST /sandboxes/{id}/refreshes":  a.about(a.refresh),
		"POST /sandboxes/{id}/fork":       a.about(a.fork),
		"GET /templates/aliases/{alias}":  a.getTemplate,
		"POST /v3/templates":              refuseBuild,
		"GET /sandboxes/metrics":          refuseCall,
		"/":                               refuseCall,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if tenant, known := a.gateway.Tenant(r.Header.Get(keyHeader)); !known {
				writeError(w, fault.Unauthenticated.Errorf("the API key must be a tenant's token"))
			} else if err := serve(w, r, tenant); err != nil {
				writeError(w, err)
			}
		})
	}
	return mux
}

// about finds the sandbox that a path names. Another tenant's is as if there were none.
func (a *api) about(serve sandboxHandler) tenantHandler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		s, err := a.find(r.Context(), r.PathValue("id"))
		if err != nil {
			return err
		}
		if s.Tenant != tenant {
			return errNoSandbox(s.Name)
		}
		return serve(w, r, s)
	}
}

func refuseCall(_ http.ResponseWriter, r *http.Request, _ string) error {
	return unimplemented("%.20s %.200q", r.Method, r.URL.Path)
}

// done answers a call that has nothing to tell, unless it failed.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// seconds is a timeout as requests give it.
type seconds uint32

// or returns the timeout, or another if the request gave none.
func (s *seconds) or(usual time.Duration) time.Duration {
	if s == nil {
		return usual
	}
	return time.Duration(*s) * time.Second
}

func isFalse(option *bool) bool { return option != nil && !*option }

var errWithoutMemory = unimplemented("pausing or resuming without memory. `allot sandbox restart ID` boots a sandbox afresh, with its files")

func get(w http.ResponseWriter, _ *http.Request, s records.Sandbox) error {
	fault.WriteJSON(w, http.StatusOK, showWithTokens(s))
	return nil
}

func (a *api) kill(w http.ResponseWriter, r *http.Request, s records.Sandbox) error {
	return done(w, a.gateway.Delete(r.Context(), s.Tenant, s.Name))
}

func (a *api) connect(w http.ResponseWriter, r *http.Request, s records.Sandbox) error {
	var request struct {
		Timeout *seconds `json:"timeout"`
		Memory  *bool    `json:"memory"`
	}
	if err := fault.ReadJSON(r.Body, maxRequest, &request); err != nil {
		return err
	}
	status := http.StatusOK
	if isPaused(s) {
		if isFalse(request.Memory) {
			return errWithoutMemory
		}
		status = http.StatusCreated
	}
	return a.answerResumed(w, r, s, request.Timeout, status)
}

// postResume is what clients called before there was connect.
func (a *api) postResume(w http.ResponseWriter, r *http.Request, s records.Sandbox) error {
	var request struct {
		Timeout   *seconds `json:"timeout"`
		AutoPause *bool    `json:"autoPause"`
	}
	if err := fault.ReadJSON(r.Body, maxRequest, &request); err != nil {
		return err
	}
	if !isPaused(s) {
		return already.Errorf("the sandbox %s is running already", s.Name)
	}
	if request.AutoPause != nil {
		s.E2B.AutoPause = *request.AutoPause
		if err := a.records.SetE2B(r.Context(), s); err != nil {
			return err
		}
	}
	return a.answerResumed(w, r, s, request.Timeout, http.StatusCreated)
}

func (a *api) answerResumed(w http.ResponseWriter, r *http.Request, s records.Sandbox, timeout *seconds, status int) error {
	// A timeout of 0 would delete what the caller has just asked to use.
	err := a.resume(r.Context(), s, cmp.Or(timeout.or(0), defaultTimeout))
	if err == nil {
		fault.WriteJSON(w, status, showAccess(s))
	}
	return err
}

func (a *api) postPause(w http.ResponseWriter, r *http.Request, s records.Sandbox) error {
	var request struct {
		Memory *bool `json:"memory"`
	}
	switch err := fault.ReadJSON(r.Body, maxRequest, &request); {
	case err != nil:
		return err
	case isFalse(request.Memory):
		return errWithoutMemory
	case isPaused(s):
		return already.Errorf("the sandbox %s is paused already", s.Name)
	}
	return done(w, a.pause(r.Context(), s))
}

func (a *api) postTimeout(w http.ResponseWriter, r *http.Request, s records.Sandbox) error {
	var request struct {
		Timeout *seconds `json:"timeout"`
	}
	switch err := fault.ReadJSON(r.Body, maxRequest, &request); {
	case err != nil:
		return err
	case request.Timeout == nil:
		return fault.Invalid.Errorf("the request needs a timeout")
	case isPaused(s):
		return errPaused(fault.NotFound, s)
	}
	return done(w, a.setTimeout(r.Context(), s, request.Timeout.or(0)))
}

func (a *api) refresh(w http.ResponseWriter, r *http.Request, s records.Sandbox) error {
	var request struct {
		Duration *seconds `json:"duration"`
	}
	switch err := fault.ReadJSON(r.Body, maxRequest, &request); {
	case err != nil:
		return err
	case isPaused(s):
		return errPaused(fault.NotFound, s)
	}
	return done(w, a.extend(r.Context(), s, request.Duration.or(defaultTimeout)))
}

// templateName returns the name of the template that has an id. E2B's may have what a name may not.
func templateName(id string) (string, error) {
	name := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(id))
	return name, sandbox.CheckName("the template", name)
}

func (a *api) getTemplate(w http.ResponseWriter, r *http.Request, tenant string) error {
	name, err := templateName(r.PathValue("alias"))
	if err != nil {
		return recode(err, fault.Invalid, fault.NotFound)
	}
	if _, err := a.records.Template(r.Context(), tenant, name); err != nil {
		return err
	}
	fault.WriteJSON(w, http.StatusOK, struct {
		ID     string `json:"templateID"`
		Public bool   `json:"public"`
	}{ID: name})
	return nil
}

// refuseBuild names the template to create, since some programs make up its id.
func refuseBuild(_ http.ResponseWriter, r *http.Request, _ string) error {
	var request struct{ Name, Alias string }
	_ = json.NewDecoder(io.LimitReader(r.Body, maxRequest)).Decode(&request) // it is refused whatever it says
	name, _ := templateName(cmp.Or(request.Name, request.Alias))
	return unimplemented("E2B's builds. Create the template %.80q with `allot sandbox template create`", name)
}
