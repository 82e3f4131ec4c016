package remote

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
)

func TestMain(m *testing.M) {
	firstDelay = time.Millisecond
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"AWS_", "GOOGLE_", "GCE_", "OCI_", "NETQ_"} {
			if strings.HasPrefix(name, prefix) {
				_ = os.Unsetenv(name)
			}
		}
	}
	os.Exit(m.Run())
}

// instance is what a stand-in knows. Its path is outermost first, and may have gaps.
type instance struct{ id, outer, middle, inner, domain string }

// fleet takes three pages of two. Nothing is known of the last instance's place.
var fleet = []instance{
	{"101", "core", "s1", "l1", "d1"}, {"102", "core", "s1", "l1", "d1"},
	{"103", "core", "s1", "l2", ""}, {"104", "core", "s2", "l3", ""}, {id: "105"},
}

// standIn is a cloud on loopback, with a metadata service beside it that every library is pointed at.
type standIn struct {
	*testing.T
	api, metadata *http.ServeMux
	options       Options
	warnings      fabrictest.Warnings
	metadataCalls atomic.Int64

	instances []instance
	// fault may answer in place of a page, counted from 1.
	fault func(w http.ResponseWriter, page int) bool
	loops bool
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{T: t, api: http.NewServeMux(), metadata: http.NewServeMux(), instances: fleet}
	api := httptest.NewServer(s.api)
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.metadataCalls.Add(1)
		s.metadata.ServeHTTP(w, r)
	}))
	t.Cleanup(api.Close)
	t.Cleanup(metadata.Close)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AWS_CONFIG_FILE", s.file("[default]\ndefaults_mode = auto\n"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", s.file(""))
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("OCI_METADATA_BASE_URL", metadata.URL+"/opc/v2")
	t.Setenv("OCI_SDK_AUTH_CLIENT_REGION_URL", api.URL)
	s.options = Options{Endpoint: api.URL, Warn: s.warnings.Warn}
	return s
}

func (s *standIn) file(text string) string {
	path := filepath.Join(s.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
	return path
}

// page returns the instances at a token, unless a fault has answered. Tokens need escaping, as real ones do.
func (s *standIn) page(w http.ResponseWriter, token string) (instances []instance, next string, ok bool) {
	start, _ := strconv.Atoi(strings.TrimPrefix(token, "a+/="))
	if s.fault != nil && s.fault(w, start/2+1) {
		return nil, "", false
	}
	end := min(start+2, len(s.instances))
	switch {
	case end < len(s.instances):
		next = fmt.Sprint("a+/=", end)
	case s.loops:
		next = "a+/=2"
	}
	return s.instances[start:end], next, true
}

var testKey = sync.OnceValues(func() (*rsa.PrivateKey, string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

// cloud is one provider, and how its API words things.
type cloud struct {
	discover func(context.Context, Options) (*topology.Model, error)
	// serve adds the API and the metadata service; signIn gives credentials that need neither.
	serve, signIn func(*standIn)
	// prefix starts the names that instances have in the cloud, and providerID is that of instance 101.
	prefix, providerID string
	throttle, denial   reply
}

type reply struct {
	status int
	body   string
}

func (r reply) send(w http.ResponseWriter) bool {
	w.WriteHeader(r.status)
	fmt.Fprint(w, r.body)
	return true
}

func (c cloud) expect(s *standIn, shape string) *topology.Model {
	s.Helper()
	m, err := c.discover(s.Context(), s.options)
	if err != nil {
		s.Fatal(err)
	}
	if got := strings.ReplaceAll(fabrictest.Shape(m), c.prefix, ""); got != shape {
		s.Errorf("got %s, want %s", got, shape)
	}
	return m
}

func (c cloud) expectError(s *standIn, text string) {
	s.Helper()
	_, err := c.discover(s.Context(), s.options)
	fabrictest.ExpectError(s, err, text)
}

const fleetShape = "(((101 102) (103)) ((104))) 105"

// test is what every cloud must pass.
func (c cloud) test(t *testing.T) {
	onSecondPage := func(r reply) func(http.ResponseWriter, int) bool {
		return func(w http.ResponseWriter, page int) bool { return page == 2 && r.send(w) }
	}
	for name, check := range map[string]func(*standIn){
		"pages and missing fields": func(s *standIn) {
			if m := c.expect(s, fleetShape); m.Hosts[0].Leaf != "l1" || m.Hosts[0].Domain == "" || m.Hosts[4].Domain != "" {
				s.Errorf("the hosts are %v", m.Hosts)
			}
			s.warnings.Expect(s, "does not give in full: "+c.prefix+"105")
		},
		"an empty reply": func(s *standIn) { s.instances = nil; c.expect(s, "") },
		"throttling": func(s *standIn) {
			var calls atomic.Int64
			s.fault = func(w http.ResponseWriter, _ int) bool { return calls.Add(1)%3 != 0 && c.throttle.send(w) }
			c.expect(s, fleetShape)
		},
		"endless throttling": func(s *standIn) { s.fault = onSecondPage(c.throttle); c.expectError(s, "page 2: after 6 attempts") },
		"a refused page": func(s *standIn) {
			s.fault = onSecondPage(c.denial)
			c.expectError(s, "page 2: status 403: Denied Not allowed")
		},
		"a page with no body": func(s *standIn) { s.fault = onSecondPage(reply{200, ""}); c.expectError(s, "page 2: cannot read") },
		"a page of nothing":   func(s *standIn) { s.fault = onSecondPage(reply{200, "{}"}); c.expectError(s, "page 2: ") },
		"pages in a circle":   func(s *standIn) { s.loops = true; c.expectError(s, "page 3: it leads back") },
		"nodes name the instances and the region": func(s *standIn) {
			s.options.Regions, s.options.Nodes = nil, []Node{{"worker", c.providerID}}
			c.expect(s, "(((worker)))")
		},
		"a name map": func(s *standIn) {
			s.options.Names, _ = topology.ReadNameMap(fabrictest.Input(c.prefix + "104 worker"))
			c.expect(s, "(((101 102) (103)) ((worker))) 105")
		},
		"a region that is a host name": func(s *standIn) {
			s.options.Regions = []string{"x.example/"}
			c.expectError(s, "not the name of a region")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStandIn(t)
			c.serve(s)
			c.signIn(s)
			if check(s); s.metadataCalls.Load() > 0 {
				t.Error("the metadata service was called")
			}
		})
	}
	t.Run("instance credentials only when asked for", func(t *testing.T) {
		s := newStandIn(t)
		c.serve(s)
		if c.expectError(s, "--instance-credentials"); s.metadataCalls.Load() > 0 {
			t.Fatal("the metadata service was called")
		}
		s.options.InstanceCredentials = true
		if c.expect(s, fleetShape); s.metadataCalls.Load() == 0 {
			t.Error("the metadata service was not called")
		}
	})
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}
