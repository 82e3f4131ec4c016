package e2b

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/records"
)

// servePort passes a request to a port of a sandbox. Unless the ports are private, to know the id is enough.
func (a *api) servePort(w http.ResponseWriter, r *http.Request, id string, port int) error {
	if port < 1 || port > 65535 || port == machine.GuestPort {
		return fault.Invalid.Errorf("the port must be from 1 to 65535, and not %d", machine.GuestPort)
	}
	s, err := a.find(r.Context(), id)
	if err != nil {
		return recode(err, fault.NotFound, notRunning)
	}
	// A visitor must neither learn the cause of a loss, nor use up the one error that tells the owner.
	send := a.gateway.RoundTripAside
	if a.isOwner(r, s) {
		send = a.gateway.RoundTrip
	} else if s.E2B.PrivatePorts && !same(r.Header.Get(trafficTokenHeader), trafficToken(s)) {
		return fault.Unauthenticated.Errorf("the sandbox's ports are private: send its traffic token in the header %s", trafficTokenHeader)
	}
	if err := a.admit(r.Context(), s); err != nil {
		return err
	}
	via := roundTripper(func(out *http.Request) (*http.Response, error) { return send(out, s.Tenant, s.Name, port) })
	err = link.Forward(w, r, via, func(p *httputil.ProxyRequest) {
		p.Out.URL.RawQuery = p.In.URL.RawQuery
		a.withholdTokens(p.Out.Header, s)
		if s.E2B.HostMask != "" {
			p.Out.Host = maskedHost(s.E2B.HostMask, port)
		}
	}, func(*http.Response) error { return nil })
	return recode(err, fault.NotFound, notRunning)
}

func maskedHost(mask string, port int) string {
	return strings.ReplaceAll(mask, "${PORT}", strconv.Itoa(port))
}

// withholdTokens takes the service's tokens out of a request. A server in the sandbox may have its own in the same headers.
func (a *api) withholdTokens(header http.Header, s records.Sandbox) {
	isOurs := func(value string) bool {
		token := value[strings.LastIndexByte(value, ' ')+1:] // after any scheme
		_, known := a.gateway.Tenant(token)
		return known || same(token, s.E2B.Token) || same(token, trafficToken(s))
	}
	header.Del(trafficTokenHeader)
	for _, name := range []string{keyHeader, tokenHeader, "Authorization"} {
		if slices.ContainsFunc(header.Values(name), isOurs) {
			header.Del(name)
		}
	}
}
