package remote

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"allot.sh/allot/internal/topology/fabrictest"
)

const netqFabric = `[{
"nodes": [
  {"compounded_nodes": [{"id": "h1", "name": "GPU1", "tier": -1}, {"id": "h2", "name": "gpu2", "tier": -1}, {"id": "h3", "tier": -1}]},
  {"compounded_nodes": [{"id": "l1", "name": "leaf1", "tier": 1}, {"id": "l2", "name": "leaf2", "tier": 1}, {"id": "x", "name": "unranked"}]},
  {"compounded_nodes": [{"id": "s1", "name": "spine1", "tier": 2}, {"id": "s2", "name": "spine2", "tier": 2}]}, {}],
"links": [{"id": "h1-*-l1"}, {"id": "l2-*-h2"}, {"id": "l1-*-s1"}, {"id": "s2-*-l1"}, {"id": "l2-*-s1"}, {"id": "l2-*-s2"}, {"id": "l2-*-gone"}]}]`

// serveNetQ has two active premises, of which the second answers with whatever the test sets.
func serveNetQ(t *testing.T) (s *standIn, second, nmx *reply) {
	s, second, nmx = newStandIn(t), &reply{200, "[]"}, &reply{200, `[{"Name": "gpu1", "DomainUUID": "nvl"}, {"Name": "gpu2"}]`}
	server := httptest.NewUnstartedServer(s.api)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.options.Endpoint = server.URL + "/"
	s.options.CAFile = s.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	t.Setenv("NETQ_USERNAME", "admin")
	t.Setenv("NETQ_PASSWORD", `p"w`)

	answer := func(pattern string, respond func(*http.Request) reply) {
		s.api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { respond(r).send(w) })
	}
	denied := reply{401, `{"message": "Unauthorized"}`}
	answer("POST /api/netq/auth/v1/login", func(r *http.Request) reply {
		var login struct{ Username, Password string }
		if json.NewDecoder(r.Body).Decode(&login) != nil || login.Username != "admin" || login.Password != `p"w` {
			return denied
		}
		return reply{200, `{"access_token": "login", "premises": [{"opid": 1, "config_key_viewed": true}, {"opid": 2, "config_key_viewed": true}, {"opid": 3}]}`}
	})
	answer("GET /api/netq/auth/v1/select/opid/{id}", func(r *http.Request) reply {
		if r.Header.Get("Authorization") != "Bearer login" {
			return denied
		}
		return reply{200, `{"access_token": "` + r.PathValue("id") + `"}`}
	})
	throttled := false
	answer("POST /api/netq/telemetry/v1/object/topologygraph/fetch-topology", func(r *http.Request) reply {
		switch token := r.Header.Get("Authorization"); {
		case !throttled:
			throttled = true
			return reply{429, ""}
		case token == "Bearer 1":
			return reply{200, netqFabric}
		case token == "Bearer 2":
			return *second
		}
		return denied
	})
	answer("GET /nmx/v1/compute-nodes", func(r *http.Request) reply {
		if _, password, _ := r.BasicAuth(); password != `p"w` {
			return denied
		}
		return *nmx
	})
	return s, second, nmx
}

func TestNetQ(t *testing.T) {
	c := cloud{discover: NetQ}
	s, second, nmx := serveNetQ(t)
	if m := c.expect(s, "((GPU1) (gpu2))"); m.Hosts[0].Domain != "nvl" || m.Hosts[1].Domain != "" {
		t.Errorf("the hosts are %v", m.Hosts)
	}
	s.warnings.Expect(t, "a name or a tier, left out: h3, x", "left out: l2-*-gone")

	*nmx = reply{404, "no\x1b[2J NMX"}
	s.warnings.Reset()
	c.expect(s, "((GPU1) (gpu2))")
	s.warnings.Expect(t, "h3", "gone", "NMX did not list its compute nodes: status 404: no [2J NMX")

	*second = reply{200, netqFabric[:100]}
	c.expectError(s, "NetQ premises 2: fetch-topology: cannot read the reply")
	t.Setenv("NETQ_PASSWORD", "wrong")
	c.expectError(s, "NetQ login: status 401: Unauthorized")
	s.options.CAFile = ""
	c.expectError(s, "--ca-file")
}

func TestEndpointsMustKeepCredentialsSecret(t *testing.T) {
	for endpoint, want := range map[string]string{"http://netq.example": "must use https", "netq.example": "must be a URL", "https://a:b@netq.example": "no password"} {
		fabrictest.ExpectError(t, checkEndpoint(endpoint), want)
	}
}

func TestRetryAfterIsHonouredUntilInterrupted(t *testing.T) {
	for _, after := range []string{"120", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		err := refusal(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {after}}}, nil)
		if passing, _ := errors.AsType[passingError](err); passing.retryAfter < 2*time.Minute {
			t.Errorf("%s gave %v", after, passing.retryAfter)
		}
	}
	s := newStandIn(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.api.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusTooManyRequests)
		time.AfterFunc(50*time.Millisecond, cancel)
	})
	c, _ := s.options.client()
	if _, err := c.call(ctx, request{method: http.MethodGet, url: s.options.Endpoint}, json.Unmarshal, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it still waiting when interrupted", err)
	}
}
