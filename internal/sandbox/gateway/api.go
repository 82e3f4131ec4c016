package gateway

import (
	_ "embed"
	"maps"
	"net/http"
	"strconv"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxRequest = 32 << 10
	maxPage    = 1000
)

//go:embed openapi.yaml
var openAPI []byte

// handler serves a request of a tenant.
type handler func(w http.ResponseWriter, r *http.Request, tenant string) error

// api has every route that openapi.yaml describes.
func (g *gateway) api() map[string]handler {
	routes := map[string]handler{
		"POST /v1/templates":                g.createTemplate,
		"GET /v1/templates":                 g.listTemplates,
		"GET /v1/templates/{name}":          g.getTemplate,
		"DELETE /v1/templates/{name}":       g.deleteTemplate,
		"POST /v1/sandboxes":                g.createSandboxes,
		"GET /v1/sandboxes":                 g.listSandboxes,
		"GET /v1/sandboxes/{name}":          g.getSandbox,
		"DELETE /v1/sandboxes/{name}":       g.deleteSandbox,
		"POST /v1/sandboxes/{name}/suspend": g.suspendSandbox,
		"POST /v1/sandboxes/{name}/resume":  g.resumeSandbox,
		"POST /v1/sandboxes/{name}/restart": g.restartSandbox,
		"PUT /v1/sandboxes/{name}/expiry":   g.putExpiry,
		"/v1/sandboxes/{name}/http/":        g.toCommand,
		"GET /v1/quota":                     g.getQuota,
		"GET /v1/openapi.yaml": func(w http.ResponseWriter, _ *http.Request, _ string) error {
			w.Header().Set("Content-Type", "application/yaml")
			_, _ = w.Write(openAPI)
			return nil
		},
	}
	maps.Copy(routes, g.guestRoutes())
	return routes
}

func (g *gateway) apiRoutes() http.Handler {
	mux := http.NewServeMux()
	add := func(pattern string, serve handler) {
		mux.Handle(pattern, fault.Handler(func(w http.ResponseWriter, r *http.Request) error {
			tenant, err := g.tenants.authenticate(r)
			if err != nil {
				return err
			}
			if name := r.PathValue("name"); name != "" {
				if err := sandbox.CheckName("the name", name); err != nil {
					return err
				}
			}
			return serve(w, r, tenant)
		}))
	}
	for pattern, serve := range g.api() {
		add(pattern, serve)
	}
	add("/", func(_ http.ResponseWriter, r *http.Request, _ string) error {
		return fault.NotFound.Errorf("the API has no %.20s %.200q: see /v1/openapi.yaml", r.Method, r.URL.Path)
	})
	return mux
}

// writePage answers with as many results as the request asks for. show also returns a result's name.
func writePage[Record, Shown any](
	w http.ResponseWriter, r *http.Request, read func(after string, limit int) ([]Record, error), show func(Record) (Shown, string),
) error {
	after, limit := r.URL.Query().Get("after"), maxPage
	if after != "" {
		if err := sandbox.CheckName("after", after); err != nil {
			return err
		}
	}
	if text := r.URL.Query().Get("limit"); text != "" {
		if limit, _ = strconv.Atoi(text); limit < 1 || limit > maxPage {
			return fault.Invalid.Errorf("limit must be from 1 to %d", maxPage)
		}
	}
	found, err := read(after, limit+1)
	if err != nil {
		return err
	}
	page := sandbox.List[Shown]{Items: make([]Shown, min(len(found), limit))}
	for i := range page.Items {
		page.Items[i], after = show(found[i])
	}
	if len(found) > limit {
		page.Next = after
	}
	fault.WriteJSON(w, http.StatusOK, page)
	return nil
}
