package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

const maxForks = 100

// creation asks for a sandbox. It has every field that E2B knows, since any other is refused.
type creation struct {
	Template        string            `json:"templateID"`
	Env             map[string]string `json:"envVars"`
	Metadata        map[string]string `json:"metadata"`
	Timeout         *seconds          `json:"timeout"`
	AutoPause       *bool             `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	// Secure changes nothing: envd always needs a token, which clients send whenever they are given one.
	Secure bool `json:"secure"`
	// AllowInternet, if true, opens no more than the template does. Some clients always send that.
	AllowInternet *bool `json:"allow_internet_access"`
	Network       struct {
		AllowPublicTraffic *bool                      `json:"allowPublicTraffic"`
		MaskRequestHost    string                     `json:"maskRequestHost"`
		AllowOut           []string                   `json:"allowOut"`
		DenyOut            []string                   `json:"denyOut"`
		Rules              map[string]json.RawMessage `json:"rules"`
		EgressProxy        map[string]json.RawMessage `json:"egressProxy"`
		HTTPSPorts         []int                      `json:"httpsPorts"`
	} `json:"network"`
	MCP          map[string]json.RawMessage `json:"mcp"`
	IAM          map[string]json.RawMessage `json:"iam"`
	VolumeMounts []json.RawMessage          `json:"volumeMounts"`
}

// check refuses what cannot be honoured.
func (c creation) check(t link.Template) error {
	closesEgress := isFalse(c.AllowInternet) || len(c.Network.DenyOut) > 0
	switch {
	case closesEgress && len(t.Egress) > 0:
		return unimplemented("allow_internet_access: false or network.denyOut for a template with egress, as %s is. Use one without", t.Name)
	case len(c.Network.AllowOut) > 0:
		return unimplemented("network.allowOut. List the destinations in the template's egress")
	case len(c.Network.Rules) > 0 || len(c.Network.EgressProxy) > 0 || len(c.Network.HTTPSPorts) > 0:
		return unimplemented("network.rules, network.egressProxy or network.httpsPorts")
	case c.MCP != nil || len(c.IAM) > 0 || len(c.VolumeMounts) > 0:
		return unimplemented("mcp, iam or volumeMounts")
	case isFalse(c.AutoPauseMemory):
		return errWithoutMemory
	case len(c.Network.MaskRequestHost) > 255 || !httpguts.ValidHostHeader(maskedHost(c.Network.MaskRequestHost, 1)):
		return fault.Invalid.Errorf("network.maskRequestHost must be a host, such as localhost:${PORT}")
	}
	return nil
}

// settings takes from the template what the request leaves open.
func (c creation) settings(t link.Template) records.E2B {
	autoPause := t.OnExpiry == sandbox.Suspend
	if c.AutoPause != nil {
		autoPause = *c.AutoPause
	}
	return records.E2B{
		Timeout: c.Timeout.or(cmp.Or(time.Duration(t.Lifetime), defaultTimeout)), AutoPause: autoPause, AutoResume: c.AutoResume.Enabled,
		PrivatePorts: isFalse(c.Network.AllowPublicTraffic), HostMask: c.Network.MaskRequestHost,
	}
}

func (a *api) create(w http.ResponseWriter, r *http.Request, tenant string) error {
	var c creation
	if err := fault.ReadJSON(r.Body, maxRequest, &c); err != nil {
		return err
	}
	name, err := templateName(c.Template)
	if err != nil {
		return err
	}
	t, err := a.records.Template(r.Context(), tenant, name)
	if err != nil {
		return err
	}
	if err := c.check(t); err != nil {
		return err
	}
	s, err := a.record(r.Context(), tenant, sandbox.Creation{Template: name, Env: c.Env, Metadata: c.Metadata}, c.settings(t))
	if err == nil {
		err = a.start(r.Context(), s)
	}
	if err == nil {
		fault.WriteJSON(w, http.StatusCreated, showAccess(s))
	}
	return err
}

// record makes a sandbox, asleep, with an id and a token of its own.
func (a *api) record(ctx context.Context, tenant string, c sandbox.Creation, settings records.E2B) (records.Sandbox, error) {
	if settings.Timeout == 0 {
		return records.Sandbox{}, fault.Invalid.Errorf("the timeout must be at least a second")
	}
	settings.Started, settings.Token = time.Now().UTC().Truncate(time.Millisecond), strings.ToLower(rand.Text())
	c.Name, c.Lifetime, c.OnExpiry = newID(settings.Started), sandbox.Duration(settings.Timeout), ending(settings.AutoPause)
	made, err := a.gateway.Create(ctx, tenant, c)
	if err != nil {
		return records.Sandbox{}, err
	}
	s := made[0]
	s.E2B = &settings
	return s, a.discardOn(ctx, s, a.records.SetE2B(ctx, s))
}

func (a *api) start(ctx context.Context, s records.Sandbox) error {
	_, err := a.gateway.Wake(ctx, s.Tenant, s.Name)
	return a.discardOn(ctx, s, err)
}

// discardOn deletes a new sandbox after an error, since its id will reach nobody. It returns that error.
func (a *api) discardOn(ctx context.Context, s records.Sandbox, err error) error {
	if err != nil {
		_ = a.gateway.Delete(context.WithoutCancel(ctx), s.Tenant, s.Name) // or else its lifetime ends it
	}
	return err
}

// forked has one of its fields.
type forked struct {
	Sandbox *access  `json:"sandbox,omitempty"`
	Error   *failure `json:"error,omitempty"`
}

func (a *api) fork(w http.ResponseWriter, r *http.Request, source records.Sandbox) error {
	request := struct {
		Timeout *seconds `json:"timeout"`
		Count   int      `json:"count"`
	}{Count: 1}
	if err := fault.ReadJSON(r.Body, maxRequest, &request); err != nil {
		return err
	}
	if request.Count < 1 || request.Count > maxForks {
		return fault.Invalid.Errorf("count must be from 1 to %d", maxForks)
	}
	settings := *source.E2B
	settings.Timeout = request.Timeout.or(defaultTimeout)
	copies, errs := make([]records.Sandbox, request.Count), make([]error, request.Count)
	var err error
	if copies[0], err = a.record(r.Context(), source.Tenant, sandbox.Creation{From: source.Name}, settings); err != nil {
		return err
	}
	for i := 1; i < len(copies); i++ { // of the first, which has not run, so that all are of one moment
		copies[i], errs[i] = a.record(r.Context(), source.Tenant, sandbox.Creation{From: copies[0].Name}, settings)
	}
	results := make([]forked, len(copies))
	var starts sync.WaitGroup
	for i, s := range copies {
		starts.Go(func() {
			if errs[i] == nil {
				errs[i] = a.start(r.Context(), s)
			}
			if errs[i] == nil {
				results[i].Sandbox = new(showAccess(s))
			} else {
				results[i].Error = failureOf(errs[i])
			}
		})
	}
	starts.Wait()
	fault.WriteJSON(w, http.StatusCreated, results)
	return nil
}
