package web

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// policy lets the page load nothing but its own files, and makes the browser refuse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Guard wraps everything that is served at an address. On loopback, a request
// must name a loopback host: otherwise any web site could point a name of its own
// at this machine and read the metrics, which need no token.
func Guard(address net.Addr, next http.Handler) http.Handler {
	local := isLoopback(address.String())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		if local && !isLoopback(r.Host) {
			http.Error(w, "This address answers only to localhost, 127.0.0.1 and [::1].", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// isLoopback takes a host, with or without a port.
func isLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	ip, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
