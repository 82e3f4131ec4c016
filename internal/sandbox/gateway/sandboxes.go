package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/records"
)

const (
	maxCount    = 1000
	dropTimeout = 10 * time.Second
)

func (g *gateway) show(s records.Sandbox) (sandbox.Sandbox, string) {
	m, _ := g.fleet.get(s.Worker)
	return sandbox.Sandbox{
		Name: s.Name, Template: s.Template.Name, State: s.State, Worker: m.Name, Created: s.Created, Losses: s.Losses, LastLoss: s.LastLoss,
	}, s.Name
}

// createSandboxes only writes records: a sandbox costs nothing until it is first woken.
func (g *gateway) createSandboxes(w http.ResponseWriter, r *http.Request, tenant string) error {
	var c sandbox.Creation
	if err := fault.ReadJSON(r.Body, maxRequest, &c); err != nil {
		return err
	}
	if c.Count < 0 || c.Count > maxCount {
		return fault.Invalid.Errorf("count must be from 1 to %d", maxCount)
	}
	names := []string{c.Name}
	if c.Count > 0 {
		names = make([]string, c.Count)
		for i := range names {
			names[i] = fmt.Sprint(c.Name, "-", i)
		}
	}
	if err := cmp.Or(sandbox.CheckName("the name", c.Name), sandbox.CheckName("the name", names[len(names)-1])); err != nil {
		return err
	}
	origin, err := g.origin(r.Context(), tenant, c)
	if err != nil {
		return err
	}
	made, shown := make([]records.Sandbox, len(names)), make([]sandbox.Sandbox, len(names))
	for i, name := range names {
		made[i] = origin
		made[i].ID, made[i].Name, made[i].Created = sandbox.NewID(), name, time.Now().UTC().Truncate(time.Second)
		shown[i], _ = g.show(made[i])
	}
	if err := g.Records.AddSandboxes(r.Context(), tenant, made); err != nil {
		return err
	}
	fault.WriteJSON(w, http.StatusCreated, sandbox.List[sandbox.Sandbox]{Items: shown})
	return nil
}

// origin returns what new sandboxes start from.
func (g *gateway) origin(ctx context.Context, tenant string, c sandbox.Creation) (records.Sandbox, error) {
	origin := records.Sandbox{State: sandbox.Stored}
	if (c.Template == "") == (c.From == "") {
		return origin, fault.Invalid.Errorf("give either template or from")
	}
	if err := sandbox.CheckName("the origin", c.Template+c.From); err != nil {
		return origin, err
	}
	if c.Template != "" {
		t, err := g.Records.Template(ctx, tenant, c.Template)
		origin.Template, origin.Snapshot = t, t.Snapshot
		return origin, err
	}
	source, err := g.suspend(ctx, tenant, c.From, sandbox.Local)
	origin.Template, origin.Snapshot = source.Template, source.Snapshot
	if source.State == sandbox.Local {
		origin.State, origin.Worker = source.State, source.Worker
	}
	return origin, err
}

func (g *gateway) listSandboxes(w http.ResponseWriter, r *http.Request, tenant string) error {
	return writePage(w, r, func(after string, limit int) ([]records.Sandbox, error) {
		return g.Records.Sandboxes(r.Context(), tenant, after, limit)
	}, g.show)
}

func (g *gateway) getSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := g.Records.Sandbox(r.Context(), tenant, r.PathValue("name"))
	if err == nil {
		shown, _ := g.show(s)
		fault.WriteJSON(w, http.StatusOK, shown)
	}
	return err
}

func (g *gateway) deleteSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := g.Records.DeleteSandbox(r.Context(), tenant, r.PathValue("name"))
	if err != nil {
		return err
	}
	if s.Worker != "" {
		ctx, cancel := context.WithTimeout(r.Context(), dropTimeout)
		defer cancel()
		_ = g.order(ctx, s.Worker, link.DropPath, link.Order{Sandbox: s.ID, Snapshot: s.Snapshot}) // or else its next heartbeat tells it
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (g *gateway) resumeSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := g.Records.Sandbox(r.Context(), tenant, r.PathValue("name"))
	if err != nil {
		return err
	}
	if err := g.wake(r.Context(), tenant, s); err != nil {
		return err
	}
	return g.getSandbox(w, r, tenant)
}

func (g *gateway) suspendSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	var s sandbox.Suspension
	if err := fault.ReadJSON(r.Body, maxRequest, &s); err != nil {
		return err
	}
	to := cmp.Or(s.To, sandbox.Local)
	if to != sandbox.Paused && to != sandbox.Local && to != sandbox.Stored {
		return fault.Invalid.Errorf("to must be paused, local or stored, not %.40q", to)
	}
	if _, err := g.suspend(r.Context(), tenant, r.PathValue("name"), to); err != nil {
		return err
	}
	return g.getSandbox(w, r, tenant)
}

// suspend steps a sandbox down, and returns its record. A request may already have woken it again.
func (g *gateway) suspend(ctx context.Context, tenant, name string, to sandbox.State) (records.Sandbox, error) {
	s, err := g.Records.Sandbox(ctx, tenant, name)
	if err != nil || s.State == sandbox.Stored || s.State == sandbox.Local && to != sandbox.Stored {
		return s, err
	}
	if err := g.order(ctx, s.Worker, link.SuspendPath, link.Order{Sandbox: s.ID, To: to, Snapshot: s.Snapshot}); err != nil {
		return s, err
	}
	return g.Records.Sandbox(ctx, tenant, name)
}
