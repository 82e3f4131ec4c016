package egress

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"
)

// Nothing here is dialled.
func TestRules(t *testing.T) {
	rules, err := Parse([]string{"Example.com:443", "*.example.org:*", "10.1.0.0/16:5432", "[fd00::1]:80"})
	if err != nil {
		t.Fatal(err)
	}
	own := func(a netip.Addr) bool { return a.String() == "203.0.113.9" }
	for _, c := range []struct {
		host, to string
		want     bool
	}{
		{"example.com", "203.0.113.1:443", true},
		{"EXAMPLE.com.", "203.0.113.1:443", true},
		{"example.com", "203.0.113.1:80", false},
		{"a.b.example.org", "203.0.113.1:22", true},
		{"badexample.org", "203.0.113.1:22", false},
		{"example.com", "203.0.113.9:443", false},
		{"example.com", "127.0.0.1:443", false},
		{"example.com", "[::ffff:10.0.0.1]:443", false},
		{"example.com", "169.254.77.1:443", false},
		{"example.com", "100.64.0.1:443", false},
		{"10.1.2.3", "10.1.2.3:5432", true},
		{"10.2.2.3", "10.2.2.3:5432", false},
		{"fd00::1", "[fd00::1]:80", true},
	} {
		if got := rules.allows(c.host, netip.MustParseAddrPort(c.to), own); got != c.want {
			t.Errorf("%s at %s: got %v", c.host, c.to, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"*:*", "a.b:0", "*a:1", "10.0.0.0/33:1", ":1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, ok := parseRule(text); ok && (r.host == "") != r.network.IsValid() {
			t.Fatalf("%q gives %+v", text, r)
		}
	})
}

func TestTunnel(t *testing.T) {
	nothing := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	allowed, other := httptest.NewTLSServer(nothing), httptest.NewTLSServer(nothing)
	defer allowed.Close()
	defer other.Close()
	rules, _ := Parse([]string{allowed.Listener.Addr().String()})
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := Serve(listener, rules)
	defer proxy.Close()
	transport := allowed.Client().Transport.(*http.Transport)
	transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()})
	reaches := func(server *httptest.Server) bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		response, err := transport.RoundTrip(request)
		return err == nil && response.Body.Close() == nil
	}
	if !reaches(allowed) || !proxy.Busy() || reaches(other) {
		t.Fatal("the proxy must tunnel to the one server, and count that as activity")
	}
}
