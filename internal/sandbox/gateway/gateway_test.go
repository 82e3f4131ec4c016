package gateway_test

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/gateway"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

func start(t *testing.T, o sandboxtest.Options, room int64) *sandboxtest.Rig {
	r := sandboxtest.Start(t, o)
	r.Worker("one", "", room)
	r.Define(sandboxtest.Template("counter"))
	return r
}

// call sends "METHOD PATH BODY", and returns "STATUS BODY".
func call(r *sandboxtest.Rig, c client.Client, request string) string {
	parts := strings.SplitN(request+" ", " ", 3)
	response, err := c.Do(r.Context(), parts[0], parts[1], http.Header{link.TargetHeader: {"forged:1"}}, strings.NewReader(strings.TrimSpace(parts[2])))
	r.Must(err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", response.Header.Get("Retry-After"), string(body))
}

func TestRequests(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 4)
	for _, step := range [][2]string{
		{`POST /v1/sandboxes {"name":"a","template":"counter","count":3}`, `"name":"a-2"`},
		{`POST /v1/sandboxes {"name":"a","template":"counter","count":4}`, `409 {"code":"conflict"`},
		{`GET /v1/sandboxes/a-3`, "404"},
		{`GET /v1/sandboxes?limit=2`, `"next":"a-1"`},
		{`GET /v1/sandboxes?after=a-1`, `{"items":[{"name":"a-2"`},
		{`GET /v1/sandboxes?limit=0`, "400"},
		{`PUT /v1/sandboxes/a-0/http/echo/x%2Fy?q=1;2 hello`, `200 PUT /echo/x%2Fy?q=1;2 "" hello`},
		{`POST /v1/sandboxes {"name":"b","template":"counter","colour":1}`, "unknown field"},
		{`POST /v1/sandboxes {"name":"b","template":"counter","from":"a-0"}`, "either template or from"},
		{`POST /v1/sandboxes {"name":"b","template":"counter","count":1001}`, "count must be"},
		{`POST /v1/sandboxes {"name":"` + strings.Repeat("b", 70_000), "larger than 64 KiB"},
		{`POST /v1/sandboxes/a-0/suspend {"to":"running"}`, "400"},
		{`POST /v1/sandboxes/a-0/suspend`, `"state":"local"`},
		{`POST /v1/sandboxes/a-0/suspend {"to":"stored"}`, `"state":"stored"`},
		{`POST /v1/sandboxes/a-0/resume`, `"state":"running"`},
		{`POST /v1/templates {"name":"bare"}`, "either an image or root files"},
		{`POST /v1/templates {"name":"far","image":"registry.invalid/agent"}`, "may not pull from registry.invalid"},
		{`DELETE /v1/templates/counter`, "still has sandboxes"},
		{`DELETE /v1/sandboxes/a-0`, "204"},
		{`GET /v1/sandboxes/a-0/http/count`, "404"},
		{`GET /v2`, "see /v1/openapi.yaml"},
	} {
		if got := call(r, r.Ada, step[0]); !strings.Contains(got, step[1]) {
			t.Errorf("%.100s gives %s, want %s", step[0], got, step[1])
		}
	}
	huge := sandboxtest.Template("huge")
	huge.Limits.Memory = resource.MustParse("1Gi")
	_, err := r.Ada.CreateTemplate(t.Context(), huge, sandboxtest.NoFiles)
	r.Refused(err, fault.Invalid, "large enough")
	curious := sandboxtest.Template("curious")
	curious.Egress = []string{"127.0.0.1:80"}
	_, err = r.Ada.CreateTemplate(t.Context(), curious, sandboxtest.NoFiles)
	r.Refused(err, fault.Invalid, "can never open anything")
}

func TestEveryCallIsAuthenticatedAndScoped(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 4)
	r.Create("counter", "a")
	r.Expect("a", "/count", "1")
	stranger := client.Client{URL: r.Ada.URL, Token: "the-token-of-nobody"}
	for _, request := range []string{
		"GET /v1/sandboxes/a", "DELETE /v1/sandboxes/a", "POST /v1/sandboxes/a/suspend", "POST /v1/sandboxes/a/resume", "POST /v1/sandboxes/a/exec {}",
		"GET /v1/sandboxes/a/files", "PUT /v1/sandboxes/a/files", "GET /v1/sandboxes/a/logs", "GET /v1/sandboxes/a/http/count",
		`POST /v1/sandboxes {"name":"b","from":"a"}`,
	} {
		if bob, nobody := call(r, r.Bob, request), call(r, stranger, request); bob[:3] != "404" || nobody[:3] != "401" {
			t.Errorf("%s gives bob %s and a stranger %s", request, bob, nobody)
		}
	}
	r.Expect("a", "/count", "2")

	r.Must(os.WriteFile(filepath.Join(r.Dir, "tenants", "ada"), []byte("\ufeff"+stranger.Token+"\r\n\r\nshort\r\n"), 0o600))
	r.Until("the token is replaced", func() bool { return call(r, r.Ada, "GET /v1/sandboxes")[:3] == "401" })
	if got := call(r, stranger, "GET /v1/sandboxes/a/http/count"); got != "200 3" {
		t.Errorf("the new token gets %s", got)
	}
}

func TestATenantsFileIsReadAsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ada")
	read := func(content string) ([]string, error) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return gateway.ReadTokens(path)
	}
	const fromPowerShell = "\xff\xfe#\x00\r\x00\n\x00a\x00b\x00\r\x00\n\x00"
	if tokens, err := read(fromPowerShell); err != nil || len(tokens) != 1 || tokens[0] != "ab" {
		t.Errorf("UTF-16 gave %q and %v", tokens, err)
	}
	if tokens, err := read("ab\ncaf\xe9\n"); tokens != nil || err == nil || !strings.HasPrefix(err.Error(), path+": line 2, column 4: ") {
		t.Errorf("Windows-1252 gave %q and %v", tokens, err)
	}
}

func TestGatewayAndWorkerKnowEachOther(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 1)
	workers, err := r.DB.Workers(t.Context())
	r.Must(cmp.Or(err, link.Issue(filepath.Join(r.Dir, "foreign"))))
	answers := func(address, holder string, peer link.Role, change func(*tls.Config)) bool {
		config, err := link.LoadTLS(filepath.Join(r.Dir, holder), peer)
		r.Must(err)
		change(config)
		return fault.CodeOf(link.NewClient(config).Call(t.Context(), address, "/", nil, nil)) != fault.Unavailable
	}
	ours, err := link.LoadTLS(filepath.Join(r.Dir, "tls/worker"), link.GatewayRole)
	r.Must(err)
	for _, side := range []struct {
		address, right, wrong string
		role                  link.Role
	}{{r.Link, "worker", "gateway", link.GatewayRole}, {workers[0].Address, "gateway", "worker", link.WorkerRole}} {
		same := func(*tls.Config) {}
		got := fmt.Sprint(
			answers(side.address, "tls/"+side.right, side.role, same),
			answers(side.address, "tls/"+side.wrong, side.role, same),
			answers(side.address, "tls/"+side.right, side.role, func(c *tls.Config) { c.Certificates = nil }),
			answers(side.address, "foreign/"+side.right, side.role, func(c *tls.Config) { c.RootCAs = ours.RootCAs }))
		if got != "true false false false" {
			t.Errorf("%s answers the right role, the wrong one, no certificate and a foreign one: %s", side.role, got)
		}
	}
}

// The rig fails a test whose gateway ends with an error.
func TestAGatewayMayBeStoppedAsItStarts(t *testing.T) {
	r := sandboxtest.Start(t, sandboxtest.Options{})
	for range 20 {
		r.StopGateway()
		r.StartGateway()
	}
	_, err := r.Ada.Sandbox(r.Context(), "absent")
	r.Refused(err, fault.NotFound, "there is no sandbox")
}

func TestParking(t *testing.T) {
	r := start(t, sandboxtest.Options{MaxParked: 1}, 1)
	r.Create("counter", "a", "b", "c")
	r.Expect("a", "/count", "1")
	answers := make(chan string, 2)
	for _, name := range []string{"b", "c"} {
		go func() { answers <- call(r, r.Ada, "GET /v1/sandboxes/"+name+"/http/count") }()
	}
	if got := <-answers; !strings.HasPrefix(got, `503 1{"code":"full"`) {
		t.Fatalf("the request past the bound gets %s", got)
	}
	_, err := r.Ada.Suspend(t.Context(), "a", sandbox.Paused)
	if got := <-answers; err != nil || got != "200 1" {
		t.Fatalf("the parked request gets %s: %v", got, err)
	}
	r.Await("a", sandbox.Local)

	r.StopGateway()
	r.ParkTimeout = 50 * time.Millisecond
	r.StartGateway()
	_, err = r.Try("a", "/count")
	r.Refused(err, fault.Full, "no room")
}

// Many more sandboxes than fit are called through two gateways, while they are suspended and a worker leaves.
func TestNoRequestIsLostOrRepeated(t *testing.T) {
	r := sandboxtest.Start(t, sandboxtest.Options{})
	twin := r.Twin()
	leaving := r.Worker("one", "", 2)
	twin.Worker("two", "", 2)
	template := sandboxtest.Template("counter")
	template.Idle = sandbox.Idle{Pause: sandbox.Duration(time.Millisecond), Suspend: sandbox.Duration(100 * time.Millisecond)}
	r.Define(template)
	var callers sync.WaitGroup
	for i := range 8 {
		name := fmt.Sprint("s", i)
		r.Create("counter", name)
		callers.Go(func() {
			for n := 1; n <= 9; n++ {
				if got := call(r, []client.Client{r.Ada, twin.Ada}[n%2], "POST /v1/sandboxes/"+name+"/http/count body"); got != fmt.Sprint("200 ", n) {
					t.Errorf("request %d to %s gets %s", n, name, got)
				}
				if i == 0 && n == 4 {
					leaving.Stop()
				} else if n%3 == 0 {
					_, _ = r.Ada.Suspend(t.Context(), name, sandbox.Local) // may meet the worker as it leaves
				}
			}
		})
	}
	callers.Wait()
}

func TestGPUsAreHandedOver(t *testing.T) {
	r := sandboxtest.Start(t, sandboxtest.Options{})
	w := r.Worker("one", "", 4, "/dev/nvidia0", "/dev/nvidia1")
	template := sandboxtest.Template("gpu")
	template.Limits.GPUs = 1
	r.Define(template)
	r.Create("gpu", "a", "b", "c")
	r.Expect("a", "/count", "1")
	r.Expect("b", "/count", "1")
	ofA, _ := r.Try("a", "/gpus")
	ofB, _ := r.Try("b", "/gpus")

	r.Suspend("a", sandbox.Paused)
	r.Expect("c", "/gpus", ofA)
	r.Suspend("b", sandbox.Local)
	if held := fmt.Sprint(w.GPUs()); held != ofA || ofA == ofB {
		t.Fatalf("a had %s and b %s, and now %s is held", ofA, ofB, held)
	}
	r.Expect("a", "/gpus", ofB)
	r.Expect("a", "/count", "2")
}

func TestTemplateFromAnImage(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := server.Listener.Addr().String()
	r := start(t, sandboxtest.Options{Registries: []string{host}}, 1)
	image, err := random.Image(100, 2)
	r.Must(err)
	image, err = mutate.Config(image, v1.Config{Entrypoint: []string{"run"}, Cmd: []string{"it"}, Env: []string{"A=1", "B=2"}, User: "app"})
	r.Must(err)
	tag, err := name.NewTag(host + "/agent:1")
	r.Must(cmp.Or(err, remote.Write(tag, image)))

	template := sandboxtest.Template("pulled")
	template.Image, template.Env = tag.String(), map[string]string{"B": "3"}
	built, err := r.Ada.CreateTemplate(t.Context(), template, nil)
	digest, _ := image.Digest()
	if got, want := fmt.Sprint(built.Image, built.Command, built.Env, built.User), host+"/agent@"+digest.String()+"[run it] map[A:1 B:3]app"; got != want {
		t.Fatalf("got %s, want %s: %v", got, want, err)
	}
	template.Name, template.Image = "absent", host+"/absent"
	_, err = r.Ada.CreateTemplate(t.Context(), template, nil)
	r.Refused(err, fault.Invalid, "cannot pull")
}
