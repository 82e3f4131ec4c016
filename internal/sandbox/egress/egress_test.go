package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func policy(t *testing.T, template, operator string) Policy {
	ofTemplate, err := Parse(strings.Fields(template))
	ofOperator, otherErr := Parse(strings.Fields(operator))
	if err != nil || otherErr != nil {
		t.Fatal(err, otherErr)
	}
	return Policy{Template: ofTemplate, Operator: ofOperator}
}

// judge dials nothing. The worker's own addresses are 127.0.0.1, 10.1.0.9 and 203.0.113.9.
func judge(p Policy, host, to string) error {
	target := netip.MustParseAddrPort(to)
	address := plain(target.Addr())
	own := slices.Contains([]string{"127.0.0.1", "10.1.0.9", "203.0.113.9"}, address.String())
	if host == "" {
		host = target.Addr().String()
	} else if err := p.checkLookup(host, target.Port()); err != nil {
		return err
	}
	return p.checkDial(destination{host: host, address: address, port: target.Port(), own: own})
}

func TestTheTemplatesRules(t *testing.T) {
	p := policy(t, "Example.com:443 *.example.org:* 10.1.0.0/16:5432 [fd00::1]:80", "*:* 10.0.0.0/8:* [fd00::/8]:*")
	for _, c := range []struct {
		host, to string
		want     bool
	}{
		{"example.com", "203.0.113.1:443", true},
		{"EXAMPLE.com.", "203.0.113.1:443", true},
		{"example.com", "[64:ff9b::203.0.113.1]:443", true},
		{"example.com", "203.0.113.1:80", false},
		{"a.b.example.org", "203.0.113.1:22", true},
		{"badexample.org", "203.0.113.1:22", false},
		{"", "[2001:db8::1%.example.org]:22", false},
		{"example.com", "203.0.113.9:443", false},
		{"example.com", "127.0.0.1:443", false},
		{"example.com", "[::ffff:10.0.0.1]:443", false},
		{"example.com", "169.254.77.1:443", false},
		{"example.com", "100.64.0.1:443", false},
		{"", "10.1.2.3:5432", true},
		{"", "10.2.2.3:5432", false},
		{"", "[fd00::1]:80", true},
	} {
		if err := judge(p, c.host, c.to); (err == nil) != c.want {
			t.Errorf("%s at %s: got %v", c.host, c.to, err)
		}
	}
}

func TestTheOperatorsRules(t *testing.T) {
	const everything = "*:* 0.0.0.0/0:* [::/0]:*"
	for _, operator := range []string{Public, everything} {
		p := policy(t, everything, operator)
		for address := range strings.FieldsSeq(`127.0.0.1 127.8.8.8 0.0.0.0 10.0.0.1 172.31.0.1 192.168.0.1 169.254.77.1 100.127.0.1
			224.0.0.1 255.255.255.255 203.0.113.9 [::1] [::] [fe80::1%eth0] [fec0::1] [fd00::1] [ff02::1] [::ffff:127.0.0.1] [::127.0.0.1]
			[::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b::203.0.113.9] [64:ff9b:1::10.0.0.1] [2002:a00:1::] [2001::1]`) {
			if err := judge(p, "", address+":80"); !errors.Is(err, errOperator) {
				t.Errorf("under %s, %s gives %v", operator, address, err)
			}
		}
		if err := errors.Join(judge(p, "", "203.0.113.1:80"), judge(p, "example.com", "[2001:db8::1]:80")); err != nil {
			t.Errorf("under %s, public addresses give %v", operator, err)
		}
	}
	p := policy(t, everything, "*.example.com:443 10.1.0.0/16:5432 10.1.0.9:80 127.0.0.0/8:81")
	for _, c := range []struct {
		host, to string
		want     bool
	}{
		{"a.example.com", "203.0.113.1:443", true},
		{"a.example.com", "10.1.0.1:443", false},
		{"example.org", "203.0.113.1:443", false},
		{"", "203.0.113.1:443", false},
		{"", "10.1.0.1:5432", true},
		{"not-looked-up.example.org", "10.1.0.1:5432", false},
		{"", "10.1.0.9:5432", false},
		{"", "10.1.0.9:80", true},
		{"", "127.0.0.1:81", true},
	} {
		if err := judge(p, c.host, c.to); (err == nil) != c.want {
			t.Errorf("%s at %s: got %v", c.host, c.to, err)
		}
	}
}

func TestARuleThatCanNeverOpenAnythingIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"example.com:443 *:80 0.0.0.0/0:* 203.0.113.1:1", Public, ""},
		{"example.com:443 127.0.0.1:80", Public, `"127.0.0.1:80" can never open anything: it is not public`},
		{"10.2.0.0/16:*", "0.0.0.0/0:*", "not public"},
		{"[::ffff:10.0.0.0/104]:*", Public, "not public"},
		{"[64:ff9b::7f00:1]:*", Public, "not public"},
		{"LocalHost:80", Public, "only public addresses"},
		{"10.2.0.0/16:* 10.0.0.0/8:5432", "10.2.3.0/24:5432", ""},
		{"10.2.0.0/16:22", "10.2.3.0/24:5432", "not public"},
		{"*:* *.com:443 a.example.com:* *.a.example.com:443", "*.example.com:443", ""},
		{"example.org:443", "*.example.com:443 10.0.0.0/8:*", "allows only [*.example.com:443, 10.0.0.0/8:*]"},
		{"*:*", "", "allows only []"},
	} {
		if err := policy(t, c[0], c[1]).Check(); (err == nil) != (c[2] == "") || err != nil && !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s under %s gives %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"*:*", "a.b:0", "*a:1", "10.0.0.0/33:1", ":1", "[::ffff:1.2.3.4/100]:1", "[64:ff9b::/64]:*"} {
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
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := Serve(listener, policy(t, allowed.Listener.Addr().String(), "127.0.0.0/8:*"))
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
