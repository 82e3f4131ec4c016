package e2b_test

// These tests have a stand-in for the runtime. E2B's own client meets real sandboxes in TestE2BClient, in the package service.

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"allot.sh/allot/internal/database/databasetest"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/link"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

type rig struct{ *sandboxtest.Rig }

func start(t *testing.T, o sandboxtest.Options) rig {
	r := rig{sandboxtest.Start(t, o)}
	r.Worker("one", sandbox.DefaultPool, 20)
	r.Define(sandboxtest.Template("base"))
	return r
}

func (r rig) run(name string, test func(r rig)) {
	r.Run(name, func(t *testing.T) { test(rig{r.In(t)}) })
}

type answer struct {
	status int
	header http.Header
	text   string
}

// send makes a request such as "GET /path", with the names and values of headers in turn.
func (r rig) send(request, body string, headers ...string) answer {
	r.Helper()
	method, path, _ := strings.Cut(request, " ")
	out, err := http.NewRequestWithContext(r.Context(), method, r.Ada.URL+path, strings.NewReader(body))
	r.Must(err)
	for pair := range slices.Chunk(headers, 2) {
		out.Header.Set(pair[0], pair[1])
	}
	out.Host = out.Header.Get("Host")
	response, err := http.DefaultClient.Do(out)
	r.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	r.Must(err)
	return answer{response.StatusCode, response.Header, string(text)}
}

// control calls the control plane as ada.
func (r rig) control(request, body string) answer {
	r.Helper()
	return r.send(request, body, "X-API-Key", r.Ada.Token)
}

func (r rig) expect(got answer, status int, words string) answer {
	r.Helper()
	if got.status != status || !strings.Contains(got.text, words) {
		r.Fatalf("got %d %s, want %d with %q", got.status, got.text, status, words)
	}
	return got
}

type box struct {
	ID           string `json:"sandboxID"`
	Token        string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
	State        string
	EndAt        time.Time
}

func decode[T any](r rig, a answer) (value T) {
	r.Helper()
	r.Must(json.Unmarshal([]byte(a.text), &value))
	return value
}

// create takes the fields that the request has besides its template. The sandbox starts later than any before it.
func (r rig) create(template, fields string) box {
	r.Helper()
	before := time.Now().UnixMilli()
	r.Until("the clock moves", func() bool { return time.Now().UnixMilli() > before })
	return decode[box](r, r.expect(r.control("POST /v2/sandboxes", `{"templateID": "`+template+`"`+fields+`}`), 201, ""))
}

func (r rig) get(b box) box {
	r.Helper()
	return decode[box](r, r.expect(r.control("GET /sandboxes/"+b.ID, ""), 200, ""))
}

func (r rig) visit(b box, port int, path string, headers ...string) answer {
	r.Helper()
	return r.send("GET "+path, "", append(headers, "Host", fmt.Sprint(port, "-", b.ID, ".example.test:8470"))...)
}

func TestLists(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, location string) {
		r := start(t, sandboxtest.Options{Records: location})
		r.Define(sandboxtest.Template("other"))
		r.Create("base", "made-by-allot")
		a, b := r.create("base", `, "metadata": {"a b": "50% + 1"}`), r.create("other", "")
		between := time.Now().Add(time.Millisecond).Format(time.RFC3339Nano)
		c := r.create("base", "")
		r.expect(r.control("POST /sandboxes/"+b.ID+"/pause", ""), 204, "")
		list := func(path string, want ...box) (next string) {
			t.Helper()
			page := r.expect(r.control("GET "+path, ""), 200, "")
			if !slices.EqualFunc(decode[[]box](r, page), want, func(got, want box) bool { return got.ID == want.ID && got.Token == "" }) {
				t.Errorf("%s gives %s, want %v without tokens", path, page.text, want)
			}
			return page.header.Get("X-Next-Token")
		}
		if next := list("/v2/sandboxes?limit=2&nextToken="+list("/v2/sandboxes?limit=2", c, b), a); next != "" {
			t.Errorf("the last page leads to %s", next)
		}
		list("/v2/sandboxes?order=asc&nextToken="+list("/v2/sandboxes?order=asc&limit=1", a), b, c)
		list("/v2/sandboxes?state=paused", b)
		list("/v2/sandboxes?state=paused,running&template=base", c, a)
		list("/v2/sandboxes?startedAfter="+url.QueryEscape(between), c)
		list("/v2/sandboxes?metadata="+url.QueryEscape("a%2520b=50%2525%2520%252B%25201"), a)
		list("/sandboxes", c, a)
		for _, query := range []string{"limit=101", "order=up", "state=asleep", "nextToken=%00", "startedAfter=today", "metadata=a%3D%25", "template=%00"} {
			r.expect(r.control("GET /v2/sandboxes?"+query, ""), 400, strings.Split(query, "=")[0])
		}
	})
}

func TestAPI(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	r.run("options are honoured or refused", testOptions)
	r.run("timeouts", testTimeouts)
	r.run("ports", testPorts)
	r.run("signatures", testSignatures)
	r.run("a tenant that has gone", func(r rig) {
		b := decode[box](r, r.send("POST /sandboxes", `{"templateID": "base"}`, "X-API-Key", r.Bob.Token))
		r.expect(r.visit(b, 8080, "/echo"), 200, "")
		r.Must(os.Remove(filepath.Join(r.Dir, "tenants", "bob")))
		r.Until("its ports close", func() bool { return r.visit(b, 8080, "/echo").status == http.StatusBadGateway })
	})
}

func testOptions(r rig) {
	open := sandboxtest.Template("task--1")
	open.Egress = []string{"example.com:443"}
	r.Define(open)
	for fields, words := range map[string]string{
		`"allow_internet_access": false`:            "egress",
		`"network": {"denyOut": ["0.0.0.0/0"]}`:     "egress",
		`"network": {"allowOut": ["example.com"]}`:  "allowOut",
		`"network": {"rules": {"example.com": []}}`: "rules",
		`"mcp": {}`:                                   "mcp",
		`"volumeMounts": [{"name": "a"}]`:             "volumeMounts",
		`"autoPause": true, "autoPauseMemory": false`: "memory",
	} {
		r.expect(r.control("POST /sandboxes", `{"templateID": "Task__1", `+fields+`}`), 501, words)
	}
	for _, fields := range []string{`"timeout": -1`, `"timeout": 0`, `"unheard": true`, `"envVars": {"a=b": ""}`, `"network": {"maskRequestHost": "a/b"}`} {
		r.expect(r.control("POST /sandboxes", `{"templateID": "base", `+fields+`}`), 400, `"code":400`)
	}
	// As Python's client asks.
	r.create("Task__1", `, "allow_internet_access": true, "secure": true, "metadata": {}, "envVars": {}, "mcp": null, "timeout": 300`)
	r.create("base", `, "allow_internet_access": false`)
	r.expect(r.control("POST /v3/templates", `{"name": "Task__2"}`), 501, "task--2")
}

func testTimeouts(r rig) {
	b := r.create("base", `, "timeout": 7200`)
	hoursLeft := func(want float64) {
		r.Helper()
		if s := r.get(b); s.State != "running" || time.Until(s.EndAt).Round(time.Hour).Hours() != want {
			r.Fatalf("it is %s until %s, want %g hours more", s.State, s.EndAt, want)
		}
	}
	post := func(verb, body string, status int) {
		r.Helper()
		r.expect(r.control("POST /sandboxes/"+b.ID+"/"+verb, body), status, "")
	}
	post("connect", `{"timeout": 3600}`, 200)
	hoursLeft(2)
	post("timeout", `{"timeout": 3600}`, 204)
	hoursLeft(1)
	post("refreshes", `{"duration": 10800}`, 204)
	r.Suspend(b.ID, sandbox.Stored)
	hoursLeft(3)
	post("resume", `{}`, 409)
	post("pause", ``, 204)
	if s := r.Get(b.ID); !s.Expires.IsZero() {
		r.Fatalf("a paused sandbox expires at %s", s.Expires)
	}
	post("timeout", `{"timeout": 60}`, 404)
	r.expect(r.visit(b, 8080, "/count"), 502, "paused")
	post("resume", `{"timeout": 3600, "autoPause": true}`, 201)
	hoursLeft(1)
	post("timeout", `{"timeout": 0}`, 204)
	r.Until("it is paused", func() bool { return r.get(b).State == "paused" })

	careful := sandboxtest.Template("careful")
	careful.Expiry = sandbox.Expiry{Lifetime: sandbox.Duration(4 * time.Hour), OnExpiry: sandbox.Suspend}
	r.Define(careful)
	b = r.create("careful", "")
	hoursLeft(4)
	r.expect(r.control("GET /sandboxes/"+b.ID, ""), 200, `"onTimeout":"pause"`)
}

func testPorts(r rig) {
	public, private := r.create("base", ""), r.create("base", `, "network": {"allowPublicTraffic": false, "maskRequestHost": "localhost:${PORT}"}`)
	r.expect(r.visit(public, 8080, "/echo/a%2Fb?c;d"), 200, "GET /echo/a%2Fb?c;d")
	for _, port := range []int{0, 1021, 65536} {
		r.expect(r.visit(public, port, "/logs"), 400, "port")
		r.expect(r.send("GET /logs", "", "E2b-Sandbox-Id", public.ID, "E2b-Sandbox-Port", fmt.Sprint(port)), 400, "port")
	}
	r.expect(r.visit(public, 49983, "/health"), 401, "access token")
	r.expect(r.visit(public, 49983, "/health", "X-Access-Token", private.Token), 401, "access token")
	r.expect(r.visit(public, 49983, "/health", "X-API-Key", r.Bob.Token), 401, "access token")
	r.expect(r.visit(public, 49983, "/health", "X-API-Key", r.Ada.Token), 204, "")
	r.expect(r.visit(private, 49983, "/health", "X-Access-Token", private.TrafficToken), 401, "access token")

	r.expect(r.visit(private, 8080, "/headers"), 401, "private")
	r.expect(r.visit(private, 8080, "/headers", "X-API-Key", r.Bob.Token), 401, "private")
	r.expect(r.visit(private, 8080, "/headers", "E2b-Traffic-Access-Token", private.TrafficToken), 200, "localhost:8080")
	seen := r.expect(r.visit(private, 8080, "/headers", "E2b-Traffic-Access-Token", private.TrafficToken,
		"X-Access-Token", private.Token, "X-API-Key", r.Ada.Token, "Authorization", "Bearer "+r.Ada.Token), 200, "")
	for _, token := range []string{private.Token, private.TrafficToken, r.Ada.Token} {
		if strings.Contains(seen.text, token) {
			r.Errorf("the sandbox sees a token: %s", seen.text)
		}
	}
	r.expect(r.visit(public, 8080, "/headers", "Authorization", "Bearer its-own"), 200, "Bearer its-own")

	// An id opens only a sandbox that was made through this API.
	namesake := box{ID: strings.Repeat("a", len(public.ID))}
	r.Create("base", namesake.ID)
	r.expect(r.visit(namesake, 8080, "/count"), 502, "no sandbox")
}

func testSignatures(r rig) {
	b := r.create("base", "")
	sign := func(text string) string {
		hash := sha256.Sum256([]byte(text + ":" + b.Token))
		return "&signature=" + url.QueryEscape("v1_"+base64.RawStdEncoding.EncodeToString(hash[:]))
	}
	signature := sign("/a:write:root:read:")
	if got := r.send("GET /files?path=/a:write:root"+signature, ""); got.status == http.StatusUnauthorized {
		r.Errorf("a good signature is refused: %s", got.text)
	}
	r.expect(r.send("POST /files?path=/a&username=root:read:"+signature, ""), 401, "signature")
	r.expect(r.visit(b, 49983, "/health?path=/a:write:root"+signature), 401, "signature")
	r.expect(r.send("GET /files?path=/a", ""), 401, "signature")
}

func TestALossReachesTheOwnerOnly(t *testing.T) {
	r := start(t, sandboxtest.Options{})
	b := r.create("base", "")
	r.Suspend(b.ID, sandbox.Stored)
	s, err := r.DB.Sandbox(t.Context(), "ada", b.ID)
	r.Must(err)
	// A worker takes the sandbox, and is lost.
	r.Must(r.DB.Join(t.Context(), link.Worker{ID: "doomed", Name: "doomed", Pool: "other"}, time.Hour))
	_, err = r.DB.Claim(t.Context(), link.Write{Sandbox: s.ID, Worker: "doomed", Serial: 1}, func(string) sandbox.Quota {
		return sandbox.Quota{Limits: sandbox.Amounts{AwakeMemory: sandbox.Unlimited}}
	})
	r.Must(err)
	r.Must(r.DB.Reap(t.Context(), "doomed"))

	r.expect(r.visit(b, 8080, "/count"), 200, "1")
	r.expect(r.visit(b, 49983, "/health", "X-Access-Token", b.Token), 204, "")
	stat := r.send("POST /filesystem.Filesystem/Stat", `{"path": "/"}`, "Content-Type", "application/json", "E2b-Sandbox-Id", b.ID, "X-Access-Token", b.Token)
	r.expect(stat, 500, `{"code":"data_loss","message":"the sandbox has had a loss: its worker was lost`)
}
