package gateway

import (
	"cmp"
	"net/http"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/records"
)

// maxCreation leaves room for the most variables and metadata.
const maxCreation = 64 << 10

func (g *gateway) show(s records.Sandbox) (sandbox.Sandbox, string) {
	m, _ := g.fleet.get(s.Worker)
	return sandbox.Sandbox{
		Name: s.Name, Template: s.Template.Name, State: s.State, Worker: m.Name, Created: s.Created, Losses: s.Losses, LastLoss: s.LastLoss,
		Metadata: s.Metadata, Expires: s.Expires, OnExpiry: s.OnExpiry, MaxUnused: sandbox.Duration(s.MaxUnused), Deadline: s.Deadline,
	}, s.Name
}

// writeSandbox answers with the result of an operation, unless that failed.
func (g *gateway) writeSandbox(w http.ResponseWriter, s records.Sandbox, err error) error {
	if err == nil {
		shown, _ := g.show(s)
		fault.WriteJSON(w, http.StatusOK, shown)
	}
	return err
}

func (g *gateway) createSandboxes(w http.ResponseWriter, r *http.Request, tenant string) error {
	var c sandbox.Creation
	if err := fault.ReadJSON(r.Body, maxCreation, &c); err != nil {
		return err
	}
	made, err := g.Create(r.Context(), tenant, c)
	if err != nil {
		return err
	}
	shown := make([]sandbox.Sandbox, len(made))
	for i, s := range made {
		shown[i], _ = g.show(s)
	}
	fault.WriteJSON(w, http.StatusCreated, sandbox.List[sandbox.Sandbox]{Items: shown})
	return nil
}

func (g *gateway) listSandboxes(w http.ResponseWriter, r *http.Request, tenant string) error {
	metadata, err := sandbox.ParsePairs("metadata", r.URL.Query()["metadata"])
	if err != nil {
		return err
	}
	return writePage(w, r, func(after string, limit int) ([]records.Sandbox, error) {
		return g.List(r.Context(), tenant, metadata, after, limit)
	}, g.show)
}

func (g *gateway) getSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := g.Sandbox(r.Context(), tenant, r.PathValue("name"))
	return g.writeSandbox(w, s, err)
}

func (g *gateway) deleteSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	err := g.Delete(r.Context(), tenant, r.PathValue("name"))
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (g *gateway) resumeSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := g.Wake(r.Context(), tenant, r.PathValue("name"))
	return g.writeSandbox(w, s, err)
}

func (g *gateway) restartSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := g.Restart(r.Context(), tenant, r.PathValue("name"))
	return g.writeSandbox(w, s, err)
}

func (g *gateway) suspendSandbox(w http.ResponseWriter, r *http.Request, tenant string) error {
	var suspension sandbox.Suspension
	if err := fault.ReadJSON(r.Body, maxRequest, &suspension); err != nil {
		return err
	}
	s, err := g.Suspend(r.Context(), tenant, r.PathValue("name"), cmp.Or(suspension.To, sandbox.Local))
	return g.writeSandbox(w, s, err)
}

func (g *gateway) putExpiry(w http.ResponseWriter, r *http.Request, tenant string) error {
	var expiry sandbox.Expiry
	if err := fault.ReadJSON(r.Body, maxRequest, &expiry); err != nil {
		return err
	}
	s, err := g.SetExpiry(r.Context(), tenant, r.PathValue("name"), expiry)
	return g.writeSandbox(w, s, err)
}
