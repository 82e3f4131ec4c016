package gateway

import (
	"net/http"

	"allot.sh/allot/internal/sandbox/e2b"
)

// routes serves both APIs on one port.
func (g *gateway) routes() http.Handler { return e2b.Handler(g, g.Records, g.apiRoutes()) }

// Serves reports whether a tenant still has a token.
func (g *gateway) Serves(tenant string) bool {
	for _, owner := range *g.tenants.byToken.Load() {
		if owner == tenant {
			return true
		}
	}
	return false
}
