// Package e2b serves E2B's API, so that programs written for E2B can use Allot's sandboxes.
//
// That API has three parts, which share the gateway's port with Allot's own:
//
//   - The control plane makes, lists, pauses and kills sandboxes. It takes a tenant's token.
//   - Envd runs commands and handles files. At E2B it is a daemon in each sandbox; here
//     its calls are translated into the guest's. It takes the sandbox's access token.
//   - Any other port of a sandbox is reached by the host name PORT-ID.DOMAIN.
package e2b

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/records"
)

const (
	keyHeader          = "X-Api-Key"
	tokenHeader        = "X-Access-Token"
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	idHeader           = "E2b-Sandbox-Id"
	portHeader         = "E2b-Sandbox-Port"

	envdPort = 49983
	// envdVersion tells clients which calls they may make. From 0.4.0 they name no user unless they are told to.
	envdVersion = "0.6.4"
)

// Gateway is what this API needs of the gateway, where the methods are described.
type Gateway interface {
	Tenant(token string) (tenant string, known bool)
	Serves(tenant string) bool
	Create(ctx context.Context, tenant string, c sandbox.Creation) ([]records.Sandbox, error)
	SetExpiry(ctx context.Context, tenant, name string, e sandbox.Expiry) (records.Sandbox, error)
	Wake(ctx context.Context, tenant, name string) (records.Sandbox, error)
	Suspend(ctx context.Context, tenant, name string, to sandbox.State) (records.Sandbox, error)
	Delete(ctx context.Context, tenant, name string) error
	RoundTrip(r *http.Request, tenant, name string, port int) (*http.Response, error)
	RoundTripAside(r *http.Request, tenant, name string, port int) (*http.Response, error)
}

type api struct {
	gateway  Gateway
	records  *records.DB
	searches *searches
}

// Handler serves the requests that are for E2B's API, and passes on the others.
func Handler(g Gateway, db *records.DB, others http.Handler) http.Handler {
	a := &api{gateway: g, records: db, searches: newSearches()}
	control, envd := a.controlRoutes(), envdRoutes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch id, port := target(r); {
		case id != "" && port != envdPort:
			if err := a.servePort(w, r, id, port); err != nil {
				writeError(w, err)
			}
		case id != "" || r.URL.Path == "/files":
			a.serveEnvd(w, r, id, envd)
		case r.Header.Get(keyHeader) != "" && !strings.HasPrefix(r.URL.Path, "/v1/"):
			control.ServeHTTP(w, r)
		default:
			others.ServeHTTP(w, r)
		}
	})
}

var hostPattern = regexp.MustCompile(`^([0-9]{1,5})-(` + idShape + `)\.`)

// target returns the sandbox and the port that a request is for, if any. A port that is no number is 0.
func target(r *http.Request) (id string, port int) {
	if parts := hostPattern.FindStringSubmatch(strings.ToLower(r.Host)); parts != nil {
		port, _ = strconv.Atoi(parts[1])
		return parts[2], port
	}
	port = envdPort
	if text := r.Header.Get(portHeader); text != "" {
		port, _ = strconv.Atoi(text)
	}
	return r.Header.Get(idHeader), port
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
