package gateway

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
)

// toCommand passes a request to the template's port.
func (g *gateway) toCommand(w http.ResponseWriter, r *http.Request, tenant string) error {
	// What follows /v1/sandboxes/NAME/http, as the client wrote it.
	path := "/" + strings.SplitN(r.URL.EscapedPath(), "/", 6)[5]
	return g.forward(w, r, tenant, path, 0)
}

// toGuest passes a request to the sandbox's guest, with what follows /v1/sandboxes/NAME as its path.
func (g *gateway) toGuest(w http.ResponseWriter, r *http.Request, tenant string) error {
	if err := g.checkContainer(r, tenant); err != nil {
		return err
	}
	return g.forward(w, r, tenant, "/"+strings.SplitN(r.URL.EscapedPath(), "/", 5)[4], machine.GuestPort)
}

// checkContainer refuses a call about a helper that does not exist. An old guest would carry it out in the main container.
func (g *gateway) checkContainer(r *http.Request, tenant string) error {
	name := r.URL.Query().Get(guest.ContainerParameter)
	if name == "" {
		return nil
	}
	s, err := g.Records.Sandbox(r.Context(), tenant, r.PathValue("name"))
	if err == nil && !slices.ContainsFunc(s.Template.Containers, func(c sandbox.Container) bool { return c.Name == name }) {
		return fault.NotFound.Errorf("the template %s has no helper container %.80q", s.Template.Name, name)
	}
	return err
}

// guestRoutes are those of the guest that tenants may call.
func (g *gateway) guestRoutes() map[string]handler {
	routes := map[string]handler{}
	add := func(serve handler, patterns ...string) {
		for _, pattern := range patterns {
			routes[strings.Replace(pattern, " ", " /v1/sandboxes/{name}", 1)] = serve
		}
	}
	add(g.withEnv(g.toGuest), "POST /exec", "POST /processes")
	add(g.toGuest,
		"GET /logs", "GET /processes", "GET /processes/{id}", "GET /processes/{id}/output", "POST /processes/{id}/receipt",
		"POST /processes/{id}/input", "POST /processes/{id}/signal", "POST /processes/{id}/resize",
		"GET /files", "PUT /files", "DELETE /files", "GET /files/stat", "GET /files/list", "POST /files/folder", "POST /files/move",
		"GET /files/tar", "PUT /files/tar", "POST /watches", "GET /watches/{id}", "POST /watches/{id}/take", "DELETE /watches/{id}")
	return routes
}

// isReceipt reports whether a request is one that clients make by themselves. A loss that it was told of would reach nobody.
func isReceipt(r *http.Request, port int) bool {
	return port == machine.GuestPort && strings.HasSuffix(r.URL.Path, "/receipt")
}

// forward passes a request to a port of a sandbox. The path is escaped.
func (g *gateway) forward(w http.ResponseWriter, r *http.Request, tenant, path string, port int) error {
	via := roundTripper(func(out *http.Request) (*http.Response, error) {
		return g.RoundTrip(out, tenant, r.PathValue("name"), port)
	})
	return link.Forward(w, r, via, func(p *httputil.ProxyRequest) {
		plain, _ := url.PathUnescape(path) // it came from EscapedPath
		p.Out.URL = &url.URL{Path: plain, RawPath: path, RawQuery: p.In.URL.RawQuery}
		p.Out.Header.Del("Authorization") // the sandbox must not learn its tenant's token
	}, func(*http.Response) error { return nil })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// offered is a body that can be sent again as long as none of it has been read.
type offered struct {
	io.Reader
	opened chan struct{} // closed by the first read
	once   sync.Once
}

func offer(body io.Reader) *offered { return &offered{Reader: body, opened: make(chan struct{})} }

func (o *offered) Read(b []byte) (int, error) {
	o.once.Do(func() { close(o.opened) })
	return o.Reader.Read(b)
}

func (*offered) Close() error { return nil }

func (o *offered) touched() bool {
	select {
	case <-o.opened:
		return true
	default:
		return false
	}
}
